package cron

import (
	"math"
	"time"
)

// No clock has gone back by this much, so an earlier change cannot matter.
const lookBack = 2 * secondsPerDay

// The search keeps to these bounds, so that its arithmetic holds for any time.Time.
var (
	beginningOfTime = time.Date(0, time.January, 1, 0, 0, 0, 0, time.UTC).Unix()
	endOfTime       = time.Date(10000, time.January, 1, 0, 0, 0, 0, time.UTC).Unix()
)

// nextInstant returns the Unix time of the first firing in zone that is later than after.
//
// It walks the zone's periods of constant offset. Within one, wall times and
// instants correspond one to one; gaps and overlaps lie between them.
func (p *pattern) nextInstant(after int64, zone *time.Location) (int64, bool) {
	if !p.possible || after >= endOfTime {
		return 0, false
	}
	earliest := max(after+1, beginningOfTime)
	unseen := int64(math.MinInt64) // It is the first wall time that the clock has not shown yet.
	for start := earliest - lookBack; start < endOfTime; {
		offset, end := periodAt(start, zone)
		if end > earliest {
			from := max(start, earliest) + offset
			if start >= earliest {
				from = min(from, unseen) // This includes a gap before the period.
			}
			if !p.bothPasses {
				from = max(from, unseen) // This leaves out the second pass of an overlap.
			}
			if wall, ok := p.firstWall(from, end+offset); ok {
				return max(wall-offset, start), true // A match in the gap fires as the period starts.
			}
		}
		start, unseen = end, max(unseen, end+offset)
	}
	return 0, false
}

// periodAt returns the zone's offset at an instant, and a later instant until which it holds.
func periodAt(instant int64, zone *time.Location) (offset, end int64) {
	t := time.Unix(instant, 0).In(zone)
	_, seconds := t.Zone()
	_, bound := t.ZoneBounds()
	switch {
	case bound.IsZero():
		end = endOfTime
	case bound.After(t):
		end = min(bound.Unix(), endOfTime)
	default:
		// Where a rule extends the zone's table, ZoneBounds ends every year after
		// 365 days, so on the last day of a leap year its bound has passed.
		end = t.Truncate(24*time.Hour).Unix() + secondsPerDay
	}
	return int64(seconds), end
}
