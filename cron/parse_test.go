package cron_test

import (
	"strings"
	"testing"
	"time"

	"github.com/errand/errand/cron"
)

var refusals = []struct{ spec, want string }{
	{"", "want 5 fields, or 6 with seconds first, found 0"},
	{"hangfire:", "found 0"},
	{"* * * * * * *", "found 7"},
	{"60 * * * * *", "second field: value 60 is not between 0 and 59"},
	{"60 * * * *", "minute field: value 60 is not between 0 and 59"},
	{"* 24 * * *", "hour field: value 24 is not between 0 and 23"},
	{"* * 0 * *", "day of month field: value 0 is not between 1 and 31"},
	{"* * * 13 *", "month field: value 13 is not between 1 and 12"},
	{"* * * * 8", "day of week field: value 8 is not between 0 and 7"},
	{"99999999999999999999 * * * *", "is not between 0 and 59"},
	{"+5 * * * *", `minute field: value "+5" is not a number`},
	{"8:30 * * * *", `minute field: value "8:30" is not a number`},
	{"1, * * * *", "minute field: value is missing"},
	{"1- * * * *", "minute field: value is missing"},
	{"*/ * * * *", "minute field: step is missing"},
	{"*/0 * * * *", "minute field: step 0 is not between 1 and 59"},
	{"* */24 * * *", "hour field: step 24 is not between 1 and 23"},
	{"1,*/2 * * * *", "minute field: * cannot be in a list"},
	{"?,1 * * * *", "minute field: ? cannot be in a list"},
	{"* * * Sept *", `month field: "Sept" is neither a number nor a name such as Jan`},
	{"* * L-31 * *", "day of month field: offset 31 is not between 0 and 30"},
	{"* * 32W * *", "day of month field: value 32"},
	{"* * 1,L * *", "day of month field: a form with L, W or # cannot be combined"},
	{"* * * * 1#2,3", "day of week field: a form with L, W or # cannot be combined"},
	{"* * * * 1#6", "day of week field: occurrence 6 is not between 1 and 5"},
	{"* * * * L", "day of week field: value is missing"},

	{"0 0 13 * FRI", `"hangfire:" or "azure:" in front if both must match, or "unix:" if either may`},
	{"0 0 1-31 * FRI", "both restricted"},
	{"0 0 */2 * FRI", "both restricted"},
	{"quartz:* * * * *", `unknown dialect "quartz": want one of azure, hangfire, unix`},
	{"azure:* * * * 7", "day of week field: value 7 is not between 0 and 6"},
	{"azure:* * ? * *", "day of month field: this dialect has no ?"},
	{"azure:* * L * *", "day of month field: this dialect has no L, W or #"},
	{"azure:* * * * 1#2", "day of week field: this dialect has no L, W or #"},
	{"azure:* * * Junes *", `month field: "Junes"`},
	{"unix:* * * * * *", "want 5 fields in this dialect, found 6"},
	{"unix:* 22-2 * * *", "hour field: range 22-2 is reversed"},

	{"@reboot", `unknown macro "@reboot"`},
	{"@daily 5", `unexpected "5" after @daily`},
	{"@every", "@every: want one duration"},
	{"@every 1h 30m", "@every: want one duration"},
	{"@every 1d", `@every: time: unknown unit "d"`},
	{"00:05:00", `a time span is written "@every 5m"`},
	{"@every 00:05:00", `"@every 5m"`},
	{"azure:1.02:00:30", `"@every 26h30s"`},
	{"00:00:00", "want 5 fields"},
	{"@every 999us", "@every: 999us is less than 1ms"},
	{"@every -1h", "@every: -1h is less than 1ms"},
	{"CRON_TZ=Mars/Olympus @daily", "CRON_TZ: unknown time zone Mars/Olympus"},
	{"unix:CRON_TZ= @daily", "CRON_TZ: want an IANA zone name"},
	{"CRON_TZ=Local @daily", "CRON_TZ: want an IANA zone name"},
	{"CRON_TZ=UTC CRON_TZ=UTC @daily", "CRON_TZ: given twice"},
}

func checkRefused(t *testing.T, spec, want string) {
	t.Helper()
	if _, err := cron.Parse(spec); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("Parse(%q): got error %v, want one with %q", spec, err, want)
	}
}

func TestParseRefuses(t *testing.T) {
	for _, tt := range refusals {
		checkRefused(t, tt.spec, tt.want)
	}
}

func FuzzParse(f *testing.F) {
	for _, tt := range refusals {
		f.Add(tt.spec, int32(0))
	}
	for _, spec := range []string{
		"45-15/2 ? * JAN,march-5 *", "0 0 0 L-3W * ?", "hangfire:0 0 LW * FRIL", "0 0 * 2 7#5", "0 0 30 2 *",
		"azure:*,1/99 22-2 1-7 Ju M", "unix:0 0 13 * 5", "CRON_TZ=Pacific/Apia @daily", "@every 1h30m",
	} {
		f.Add(spec, int32(1325235600))
	}
	zone := mustZone(f, "Australia/Lord_Howe")
	f.Fuzz(func(t *testing.T, spec string, unix int32) {
		s, err := cron.Parse(spec)
		if (s == nil) == (err == nil) {
			t.Fatalf("Parse(%q) = %v, %v; want one of the two", spec, s, err)
		}
		if err != nil {
			return
		}
		from := time.Unix(int64(unix), 0).In(zone)
		next, ok := s.Next(from)
		if !ok {
			return
		}
		if !next.After(from) || next.Location() != zone {
			t.Fatalf("%q after %v: got %v", spec, from, next)
		}
		if _, isInterval := s.Interval(); isInterval {
			return
		}
		if again, _ := s.Next(next.Add(-time.Nanosecond)); !again.Equal(next) {
			t.Fatalf("%q fires at %v, but asked just before that it answers %v", spec, next, again)
		}
	})
}
