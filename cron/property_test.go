package cron_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// These tests draw each field's text together with its meaning, and find the
// firings by trying every day or every second.

const day = 24 * time.Hour

func TestMain(m *testing.M) {
	// A default only: -rapid.seed on the command line is parsed later.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// drawList returns the text of a list over low..high and the values that it stands for.
func drawList(t *rapid.T, low, high int) (string, []int) {
	value := rapid.IntRange(low, high)
	var items []string
	var values []int
	for range rapid.IntRange(1, 2).Draw(t, "items") {
		first, last := value.Draw(t, "first"), value.Draw(t, "last")
		step := rapid.IntRange(1, high).Draw(t, "step")
		if rapid.Bool().Draw(t, "single") {
			items, values = append(items, strconv.Itoa(first)), append(values, first)
			continue
		}
		items = append(items, fmt.Sprintf("%d-%d/%d", first, last, step))
		for v, walked := first, 0; ; v, walked = v+1, walked+1 {
			if v > high {
				v = low
			}
			if walked%step == 0 {
				values = append(values, v)
			}
			if v == last {
				break
			}
		}
	}
	return strings.Join(items, ","), values
}

type matcher func(time.Time) bool

func drawField(t *rapid.T, low, high int, read func(time.Time) int) (string, matcher) {
	if rapid.IntRange(0, 3).Draw(t, "wildcard") == 3 {
		return "*", func(time.Time) bool { return true }
	}
	text, values := drawList(t, low, high)
	return text, func(at time.Time) bool { return slices.Contains(values, read(at)) }
}

func drawMonthDays(t *rapid.T) (string, matcher) {
	if rapid.Bool().Draw(t, "list") {
		return drawField(t, 1, 31, time.Time.Day)
	}
	n := rapid.IntRange(0, 30).Draw(t, "day")
	text, isTarget := strconv.Itoa(n+1), func(at time.Time) bool { return at.Day() == n+1 }
	if rapid.Bool().Draw(t, "from end") {
		text, isTarget = fmt.Sprintf("L-%d", n), func(at time.Time) bool {
			return at.AddDate(0, 0, n+1).Day() == 1 && at.AddDate(0, 0, n).Month() == at.Month()
		}
	}
	if rapid.Bool().Draw(t, "exact") {
		return text, isTarget
	}
	return text + "W", func(at time.Time) bool {
		targetAt := func(days int) bool {
			other := at.AddDate(0, 0, days)
			return other.Month() == at.Month() && isTarget(other)
		}
		switch at.Weekday() {
		case time.Saturday, time.Sunday:
			return false
		case time.Friday:
			return targetAt(0) || targetAt(1) || targetAt(2) && at.AddDate(0, 0, 3).Day() == 1
		case time.Monday:
			return targetAt(0) || targetAt(-1) || targetAt(-2) && at.Day() == 3
		default:
			return targetAt(0)
		}
	}
}

func drawWeekdays(t *rapid.T) (string, matcher) {
	read := func(at time.Time) int { return int(at.Weekday()) }
	if rapid.Bool().Draw(t, "list") {
		return drawField(t, 0, 6, read)
	}
	weekday, nth := rapid.IntRange(0, 7).Draw(t, "weekday"), rapid.IntRange(0, 5).Draw(t, "nth")
	if nth == 0 {
		return fmt.Sprintf("%dL", weekday), func(at time.Time) bool {
			return read(at) == weekday%7 && at.AddDate(0, 0, 7).Month() != at.Month()
		}
	}
	return fmt.Sprintf("%d#%d", weekday, nth), func(at time.Time) bool {
		return read(at) == weekday%7 && (at.Day()+6)/7 == nth
	}
}

func TestDatesAgreeWithBruteForce(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		monthDays, onMonthDay := drawMonthDays(rt)
		months, inMonth := drawField(rt, 1, 12, func(at time.Time) int { return int(at.Month()) })
		weekdays, onWeekday := drawWeekdays(rt)
		spec := fmt.Sprintf("hangfire:0 0 %s %s %s", monthDays, months, weekdays)
		from := time.Date(rapid.IntRange(1960, 2110).Draw(rt, "year"), 1, rapid.IntRange(1, 366).Draw(rt, "day"), 0, 0, 0, 0, time.UTC)

		var want time.Time
		// No month waits more than 40 years to start on the same weekday with the same length.
		for at, end := from.Add(day), from.AddDate(41, 0, 0); want.IsZero() && at.Before(end); at = at.Add(day) {
			if inMonth(at) && onWeekday(at) && onMonthDay(at) {
				want = at
			}
		}
		if got, ok := mustParse(t, spec).Next(from); !got.Equal(want) || ok == want.IsZero() {
			rt.Fatalf("%q after %v: got %v, %t; want %v", spec, from, got, ok, want)
		}
	})
}

var clockChanges = []struct{ zone, at string }{
	{"America/New_York", "2026-03-08T07"},
	{"America/New_York", "2026-11-01T06"},
	{"America/New_York", "2044-11-06T06"},
	{"Australia/Lord_Howe", "2026-04-04T15"},
	{"Australia/Lord_Howe", "2026-10-03T15:30"},
	{"America/Sao_Paulo", "2017-10-15T03"},
	{"America/Sao_Paulo", "2018-02-18T02"},
	{"America/St_Johns", "2010-11-07T02:31"}, // back across midnight
	{"Antarctica/Troll", "2026-10-25T01"},    // back two hours
	{"Africa/Monrovia", "1972-01-07T00:44:30"},
	{"Pacific/Apia", "2011-12-30T10"},      // a skipped day
	{"Pacific/Kwajalein", "1969-09-30T13"}, // back 23 hours
}

// clockReadings returns what a clock in start's zone shows at each of the following seconds.
func clockReadings(start time.Time, span time.Duration) []time.Time {
	readings := make([]time.Time, span/time.Second)
	for i := range readings {
		at := start.Add(time.Duration(i) * time.Second)
		_, offset := at.Zone()
		readings[i] = at.UTC().Add(time.Duration(offset) * time.Second)
	}
	return readings
}

// firingSeconds returns the indexes of the readings at which a schedule fires.
func firingSeconds(readings []time.Time, matches matcher, bothPasses bool) []int {
	var firings []int
	latest := readings[0]
	for i, reading := range readings {
		fires := bothPasses && !reading.After(latest) && matches(reading)
		for latest.Before(reading) {
			latest = latest.Add(time.Second)
			fires = fires || matches(latest)
		}
		if fires {
			firings = append(firings, i)
		}
	}
	return firings
}

func TestClockChangesAgreeWithBruteForce(t *testing.T) {
	for _, change := range clockChanges {
		t.Run(change.zone+"/"+change.at, func(t *testing.T) {
			const before, after = 3 * time.Hour, 3 * time.Hour
			start := mustTime(t, change.at).Add(-before).In(mustZone(t, change.zone))
			readings := clockReadings(start, before+after)
			if readings[len(readings)-1].Sub(readings[0]) == before+after-time.Second {
				t.Fatal("the clock does not change here")
			}
			instant := func(second int) time.Time { return start.Add(time.Duration(second) * time.Second) }

			rapid.Check(t, func(rt *rapid.T) {
				seconds, onSecond := drawField(rt, 0, 59, time.Time.Second)
				minutes, onMinute := drawField(rt, 0, 59, time.Time.Minute)
				hours, onHour := drawField(rt, 0, 23, time.Time.Hour)
				clock := seconds + " " + minutes + " " + hours
				matches := func(at time.Time) bool { return onSecond(at) && onMinute(at) && onHour(at) }
				firings := firingSeconds(readings, matches, strings.ContainsAny(clock, "*-"))

				s := mustParse(t, clock+" * * *")
				for from := rapid.IntRange(0, 599).Draw(rt, "from"); from < len(readings); from += 600 {
					got, _ := s.Next(instant(from))
					i, _ := slices.BinarySearch(firings, from+1)
					if i == len(firings) && got.Before(instant(len(readings))) {
						rt.Fatalf("%q after %v: got %v, which is too early", s, instant(from), got)
					}
					if i < len(firings) && !got.Equal(instant(firings[i])) {
						rt.Fatalf("%q after %v: got %v, want %v", s, instant(from), got, instant(firings[i]))
					}
				}
			})
		})
	}
}
