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
