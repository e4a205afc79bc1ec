package cron

import (
	"iter"
	"math/bits"
	"time"
)

const (
	secondsPerMinute = 60
	secondsPerHour   = 60 * secondsPerMinute
	secondsPerDay    = 24 * secondsPerHour
)

// A pattern is the six parsed fields. It matches wall times: readings of a clock
// in no particular zone, held as the Unix time at which a UTC clock reads the same.
type pattern struct {
	seconds, minutes, hours, months set
	monthDays, weekdays             dayRule

	eitherDay  bool // A date need match only one of the day fields.
	bothPasses bool // A wall time that occurs twice fires twice.
	possible   bool // Some date matches.
}

// days returns the days that match in one month.
func (p *pattern) days(year int, month time.Month) set {
	if !p.months.has(int(month)) {
		return 0
	}
	shape := shapeOf(year, month)
	if p.eitherDay {
		return p.monthDays(shape) | p.weekdays(shape)
	}
	return p.monthDays(shape) & p.weekdays(shape)
}

// matchesSomeDate tries 28 years, in which every month takes every shape that it can.
func (p *pattern) matchesSomeDate() bool {
	for year := 2000; year < 2028; year++ {
		for month := range p.months.from(1) {
			if p.days(year, time.Month(month)) != 0 {
				return true
			}
		}
	}
	return false
}

// firstWall returns the first matching wall time in [from, until).
func (p *pattern) firstWall(from, until int64) (int64, bool) {
	start := time.Unix(from, 0).UTC()
	year, month, firstDay := start.Date()
	for ; ; month, firstDay = month+1, 1 {
		if month > time.December {
			year, month = year+1, time.January
		}
		monthStart := time.Date(year, month, 1, 0, 0, 0, 0, time.UTC).Unix()
		if monthStart >= until {
			return 0, false
		}
		for day := range p.days(year, month).from(firstDay) {
			midnight := monthStart + int64(day-1)*secondsPerDay
			if second, ok := p.firstSecondOfDay(int(max(from-midnight, 0))); ok {
				wall := midnight + int64(second)
				return wall, wall < until
			}
		}
	}
}

// firstSecondOfDay returns the first match at or after from; both count seconds since midnight.
func (p *pattern) firstSecondOfDay(from int) (int, bool) {
	for hour := range p.hours.from(from / secondsPerHour) {
		hourStart := hour * secondsPerHour
		for minute := range p.minutes.from(max(from-hourStart, 0) / secondsPerMinute) {
			minuteStart := hourStart + minute*secondsPerMinute
			for second := range p.seconds.from(max(from-minuteStart, 0)) {
				return minuteStart + second, true
			}
		}
	}
	return 0, false
}

// A set holds numbers from 0 to 63, one bit each.
type set uint64

func only(n int) set { return 1 << n }

func (s set) has(n int) bool { return s&only(n) != 0 }

// from yields the members that are at least n, in ascending order.
func (s set) from(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for rest := s >> n << n; rest != 0; rest &= rest - 1 {
			if !yield(bits.TrailingZeros64(uint64(rest))) {
				return
			}
		}
	}
}
