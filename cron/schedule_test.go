package cron_test

import (
	"math"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/errand/errand/cron"
)

const never = "never"

func mustParse(t testing.TB, spec string) *cron.Schedule {
	t.Helper()
	s, err := cron.Parse(spec)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func mustZone(t testing.TB, name string) *time.Location {
	t.Helper()
	zone, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return zone
}

// mustTime reads RFC 3339, or a prefix of it in UTC such as 2026-03 or 2026-03-08T02:30.
func mustTime(t testing.TB, text string) time.Time {
	t.Helper()
	const filler = "0000-01-01T00:00:00Z"
	parsed, err := time.Parse(time.RFC3339, text+filler[min(len(text), len(filler)):])
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

// checkFirings checks that want, whose last item may be "never", are the firings that follow from.
func checkFirings(t *testing.T, spec string, from time.Time, want ...string) {
	t.Helper()
	s := mustParse(t, spec)
	for _, text := range want {
		got, ok := s.Next(from)
		if ok != (text != never) || ok && !got.Equal(mustTime(t, text)) {
			t.Fatalf("%q after %v: got %v, %t; want %s", spec, from, got, ok, text)
		}
		if ok && got.Location() != from.Location() {
			t.Fatalf("%q after %v: got location %v", spec, from, got.Location())
		}
		from = got
	}
}

func TestNext(t *testing.T) {
	// 2026 starts on a Thursday.
	for _, tt := range []struct{ spec, from, want string }{
		{"* * * * *", "2026-01-01T10:00", "2026-01-01T10:01 2026-01-01T10:02"},
		{"* * * * * *", "2026-12-31T23:59:58.999999999Z", "2026-12-31T23:59:59 2027"},
		{"* * * * * *", "1969-12-31T23:59:58.5Z", "1969-12-31T23:59:59 1970"},
		{" 5\t4  ? * ? ", "2026", "2026-01-01T04:05 2026-01-02T04:05"},
		{"10,20-21,50/5 0 0 * * *", "2026-01-01T00:00:20", "2026-01-01T00:00:21 2026-01-01T00:00:50 2026-01-01T00:00:55 2026-01-02T00:00:10"},
		{"?/25 0 * * *", "2026", "2026-01-01T00:25 2026-01-01T00:50 2026-01-02"},
		{"0 0 1 feb,September-OCT *", "2026", "2026-02 2026-09 2026-10 2027-02"},
		{"0 0 * * 7", "2026", "2026-01-04 2026-01-11"},
		{"0 0 * * wednesday/2", "2026", "2026-01-02 2026-01-04 2026-01-07"},
		{"0 0 */1 * MON", "2026", "2026-01-05"},

		{"55-5/4 0 * * *", "2026", "2026-01-01T00:03 2026-01-01T00:55 2026-01-01T00:59"},
		{"0 0 28-5/3 * *", "2026-02-20", "2026-02-28 2026-03-03 2026-03-28 2026-03-31"},
		{"0 0 1 NOV-MAR/2 *", "2026", "2026-03 2026-11 2027-01"},
		{"0 0 * * FRI-TUE/2", "2026", "2026-01-02 2026-01-04 2026-01-06 2026-01-09"},

		{"0 0 31 * *", "2026-02", "2026-03-31 2026-05-31"},
		{"0 0 L * *", "2028", "2028-01-31 2028-02-29"},
		{"0 0 l-30 * *", "2026", "2026-03-01 2026-05-01"},
		{"0 0 15W * *", "2026-02", "2026-02-16 2026-03-16 2026-04-15"},
		{"0 0 1W 8 *", "2026", "2026-08-03"},
		{"0 0 31W * *", "2026", "2026-01-30 2026-03-31 2026-05-29"},
		{"0 0 LW * *", "2026", "2026-01-30 2026-02-27 2026-03-31"},
		{"0 0 L-6W * *", "2026", "2026-01-26 2026-02-23"},
		{"0 0 * * FridayL", "2026", "2026-01-30 2026-02-27"},
		{"0 0 * * 7#5", "2026", "2026-03-29 2026-05-31"},

		{"0 0 29 2 *", "2096-03", "2104-02-29"},
		{"0 0 * 2 SUN#5", "2088-03", "2128-02-29"},
		{"0 0 30 2 *", "2026", never},
		{"hangfire:0 0 LW * SAT", "2026", never},
		{"@yearly", "9998-06", "9999 never"},

		{"@every_second", "2026", "2026-01-01T00:00:01"},
		{"@every_minute", "2026", "2026-01-01T00:01"},
		{"@HOURLY", "2026", "2026-01-01T01"},
		{"@daily", "2026", "2026-01-02"},
		{"@midnight", "2026", "2026-01-02"},
		{"@weekly", "2026", "2026-01-04"},
		{"unix:@monthly", "2026", "2026-02"},
		{"azure:@annually", "2026", "2027"},
		{"@every 90s", "2026-01-01T00:00:00.25Z", "2026-01-01T00:01:30.25Z 2026-01-01T00:03:00.25Z"},

		{"hangfire:0 0 13 * FRI", "2026", "2026-02-13 2026-03-13 2026-11-13"},
		{"Hangfire: 0 0 15W * MON", "2026", "2026-02-16 2026-03-16 2026-06-15"},
		{"azure:0 0 9 1-7 * Mon", "2026", "2026-01-05T09 2026-02-02T09"},
		{"azure:0 22-2/10 * * *", "2026", "2026-01-01T02 2026-01-01T12 2026-01-01T22"},
		{"azure:0 0 * Ju T", "2026", "2026-06-02 2026-06-09"},
		{"azure:0 0 * * 3/2", "2026", "2026-01-02 2026-01-07"},
		{"azure:7,*/90 0 * * *", "2026", "2026-01-01T00:07 2026-01-02"},
		{"azure:*/0 * * * *", "2026", "2026-01-01T00:01"},
		{"unix:0 0 13 * FRI", "2026", "2026-01-02 2026-01-09 2026-01-13 2026-01-16"},
		{"unix:0 0 1-31 * MON", "2026", "2026-01-02 2026-01-03"},
		{"unix:0 0 */2 * MON", "2026", "2026-01-05 2026-01-19 2026-02-09"},
		{"unix:0 0 30 2 MON", "2026", "2026-02-02"},

		{"CRON_TZ=Asia/Tokyo 0 9 * * *", "2026", "2026-01-02"},
		{"CRON_TZ=Asia/Tokyo unix:0 9 13 * FRI", "2026", "2026-01-02"},
		{"unix:CRON_TZ=Asia/Tokyo 0 9 13 * FRI", "2026", "2026-01-02"},
		{"unix: CRON_TZ=Asia/Tokyo @daily", "2026", "2026-01-01T15"},
	} {
		t.Run(tt.spec, func(t *testing.T) {
			checkFirings(t, tt.spec, mustTime(t, tt.from), strings.Fields(tt.want)...)
		})
	}
}

func TestNextAcrossClockChanges(t *testing.T) {
	const newYork, lordHowe, saoPaulo = "America/New_York", "Australia/Lord_Howe", "America/Sao_Paulo"
	for _, tt := range []struct{ name, zone, spec, from, want string }{
		{"daily in a gap", newYork, "30 2 * * *", "2026-03-07",
			"2026-03-07T02:30:00-05:00 2026-03-08T03:00:00-04:00 2026-03-09T02:30:00-04:00"},
		{"matches in a gap merge with its end", newYork, "*/30 2,3 * * *", "2026-03-08",
			"2026-03-08T03:00:00-04:00 2026-03-08T03:30:00-04:00"},
		{"monthly in a gap", newYork, "30 2 8 * *", "2026-02-09",
			"2026-03-08T03:00:00-04:00 2026-04-08T02:30:00-04:00"},
		{"daily in an overlap", newYork, "30 1 * * *", "2026-10-31",
			"2026-10-31T01:30:00-04:00 2026-11-01T01:30:00-04:00 2026-11-02T01:30:00-05:00"},
		{"asked during the second pass", newYork, "30 1 * * *", "2026-11-01T01:10:00-05:00",
			"2026-11-02T01:30:00-05:00"},
		{"list in an overlap", newYork, "30 1,2 * * *", "2026-11-01",
			"2026-11-01T01:30:00-04:00 2026-11-01T02:30:00-05:00"},
		{"range in an overlap", newYork, "30 1-2 * * *", "2026-11-01",
			"2026-11-01T01:30:00-04:00 2026-11-01T01:30:00-05:00 2026-11-01T02:30:00-05:00"},
		{"hourly in an overlap", newYork, "@hourly", "2026-11-01T00:30:00-04:00",
			"2026-11-01T01:00:00-04:00 2026-11-01T01:00:00-05:00 2026-11-01T02:00:00-05:00"},
		{"interval ignores the clock", newYork, "@every 24h", "2026-03-07T12:00:00-05:00",
			"2026-03-08T13:00:00-04:00"},
		{"half-hour gap", lordHowe, "15 2 * * *", "2026-10-03",
			"2026-10-04T02:30:00+11:00 2026-10-05T02:15:00+11:00"},
		{"half-hour overlap", lordHowe, "45 * * * *", "2026-04-05T01:00:00+11:00",
			"2026-04-05T01:45:00+11:00 2026-04-05T01:45:00+10:30 2026-04-05T02:45:00+10:30"},
		{"skipped midnight", saoPaulo, "@daily", "2017-10-14T12",
			"2017-10-15T01:00:00-02:00 2017-10-16T00:00:00-02:00"},
		{"overlap before midnight", saoPaulo, "30 23-23 17 2 *", "2018-02-17",
			"2018-02-17T23:30:00-02:00 2018-02-17T23:30:00-03:00 2019-02-17T23:30:00-03:00"},
		{"skipped day", "Pacific/Apia", "0 12 * * *", "2011-12-29T12",
			"2011-12-29T12:00:00-10:00 2011-12-31T00:00:00+14:00 2011-12-31T12:00:00+14:00"},
		{"last day of a leap year beyond the zone's table", newYork, "0 12 * * *", "2040-12-30",
			"2040-12-30T12:00:00-05:00 2040-12-31T12:00:00-05:00 2041-01-01T12:00:00-05:00"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			from, want := mustTime(t, tt.from), strings.Fields(tt.want)
			checkFirings(t, tt.spec, from.In(mustZone(t, tt.zone)), want...)
			checkFirings(t, "CRON_TZ="+tt.zone+" "+tt.spec, from, want...)
		})
	}
}

func TestNextFromExtremeTimes(t *testing.T) {
	checkFirings(t, "@daily", time.Time{}, "0001-01-02")
	checkFirings(t, "@daily", time.Unix(math.MinInt64, 0).UTC(), "0000")
	checkFirings(t, "@daily", time.Unix(math.MaxInt64, 0).UTC(), never)
}

func TestAccessors(t *testing.T) {
	const spec = " CRON_TZ=Europe/Paris  @EVERY 1ms"
	s := mustParse(t, spec)
	if interval, ok := s.Interval(); !ok || interval != time.Millisecond {
		t.Errorf("Interval() = %v, %t; want 1ms, true", interval, ok)
	}
	if s.Location().String() != "Europe/Paris" || s.String() != spec {
		t.Errorf("Location() = %v and String() = %q for %q", s.Location(), s, spec)
	}

	s = mustParse(t, "@every_second")
	if _, ok := s.Interval(); ok || s.Location() != nil {
		t.Errorf("%q has an interval or a location", s)
	}
}

func BenchmarkNext(b *testing.B) {
	from := mustTime(b, "2026-06-15T12:34:56").In(mustZone(b, "America/New_York"))
	for _, spec := range []string{"*/5 * * * *", "0 8 * * MON", "0 0 * 2 MON#5", "0 0 30 2 *"} {
		s := mustParse(b, spec)
		b.Run(spec, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				s.Next(from)
			}
		})
	}
}
