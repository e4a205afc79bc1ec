// Package cron turns schedule text into times.
//
// The text is five fields (minute, hour, day of month, month, day of week), six
// with seconds first, a macro such as "@daily", or an interval such as
// "@every 90s". "CRON_TZ=Zone" in front fixes its time zone.
//
// Tools disagree about an expression that restricts both day fields, so it is
// refused until a prefix names the dialect: under "hangfire:" and "azure:" both
// fields must match, and under "unix:" either may.
//
// When clocks go forward, all matches in the skipped span become one firing at
// the first valid instant. When they go back, an expression with a wildcard, a
// range or a step in its second, minute or hour field fires in both passes, and
// any other in the first pass only.
package cron

import "time"

// A Schedule is parsed cron text. It is immutable and safe for concurrent use.
type Schedule struct {
	text     string
	location *time.Location
	interval time.Duration // set for "@every", which has no pattern
	pattern  pattern
}

// Next returns the first firing strictly after t, in t's location, or false if
// there is none before the year 10000. The fields are read in the CRON_TZ zone
// if the text has one, and otherwise in t's location. For "@every d" it returns
// t+d.
func (s *Schedule) Next(t time.Time) (time.Time, bool) {
	if s.interval > 0 {
		return t.Add(s.interval), true
	}
	zone := s.location
	if zone == nil {
		zone = t.Location()
	}
	instant, ok := s.pattern.nextInstant(t.Unix(), zone)
	if !ok {
		return time.Time{}, false
	}
	return time.Unix(instant, 0).In(t.Location()), true
}

// Interval returns d for "@every d", and false for any other schedule.
func (s *Schedule) Interval() (time.Duration, bool) { return s.interval, s.interval > 0 }

// Location returns the zone that CRON_TZ names, or nil if the text has none.
func (s *Schedule) Location() *time.Location { return s.location }

// String returns the text as it was given to [Parse].
func (s *Schedule) String() string { return s.text }
