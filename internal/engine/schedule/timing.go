package schedule

import (
	"sync"
	"time"

	"github.com/errand/errand/cron"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/store"
)

// Ticks computes the times of a schedule.
type Ticks struct {
	Timing
	cron *cron.Schedule
	zone *time.Location
}

// zones caches locations by name, since loading one reads a file.
var zones sync.Map

func loadZone(name string) (*time.Location, error) {
	if zone, ok := zones.Load(name); ok {
		return zone.(*time.Location), nil
	}
	zone, err := time.LoadLocation(name)
	if err == nil {
		zones.Store(name, zone)
	}
	return zone, err
}

// ParseTiming checks a timing and returns its ticks.
func ParseTiming(t Timing) (*Ticks, error) {
	parsed, err := cron.Parse(t.Spec)
	if err != nil {
		return nil, refusal.Invalid("%w", err)
	}
	zone, err := loadZone(t.Zone)
	switch own := parsed.Location(); {
	case t.Zone == "Local":
		return nil, refusal.Invalid(`the zone "Local" may differ from server to server; name one, such as Europe/Paris`)
	case err != nil:
		return nil, refusal.Invalid("zone %q is not an IANA name that this machine knows, such as Europe/Paris: %w", t.Zone, err)
	case own != nil && t.Zone != "" && own.String() != t.Zone:
		return nil, refusal.Invalid("the schedule names two zones, %s and %s", own, t.Zone)
	case t.End != 0 && t.End < t.Start:
		return nil, refusal.Invalid("the schedule ends before it starts")
	case own != nil:
		zone = own
	}
	return &Ticks{Timing: t, cron: parsed, zone: zone}, nil
}

// Location returns the zone in which the ticks are computed.
func (t *Ticks) Location() *time.Location { return t.zone }

// After returns the tick that follows another, or zero.
func (t *Ticks) After(tick store.Time) store.Time {
	next, ok := t.cron.Next(time.UnixMicro(int64(tick)).In(t.zone))
	if at := store.TimeOf(next); ok && at < store.EndOfTime && (t.End == 0 || at <= t.End) {
		return at
	}
	return 0
}

// first returns the first tick after now. An interval counts from the start if
// there is one, and otherwise from now.
func (t *Ticks) first(now store.Time) store.Time {
	every, isInterval := t.cron.Interval()
	switch {
	case t.Start > now && isInterval:
		return t.Start
	case t.Start > now:
		return t.After(t.Start - 1)
	case t.Start != 0 && isInterval:
		return t.After(now - (now-t.Start)%store.Time(every.Microseconds()))
	}
	return t.After(now)
}

// latest returns the last n ticks from the tick from up to now, oldest first.
func (t *Ticks) latest(from, now store.Time, n int) []store.Time {
	if t.End != 0 {
		now = max(from, min(now, t.End))
	}
	every, isInterval := t.cron.Interval()
	// Looking back ever further spares a walk through weeks of missed ticks.
	for back := store.Time(1000); ; back *= 4 {
		tick := from
		if since := now - back; since > from && isInterval {
			tick = t.After(since - (since-from)%store.Time(every.Microseconds()))
		} else if since > from {
			tick = t.After(since)
		}
		var ticks []store.Time
		for ; tick != 0 && tick <= now; tick = t.After(tick) {
			ticks = append(ticks, tick)
			if len(ticks) > n {
				ticks = ticks[1:]
			}
		}
		if len(ticks) == n || now-back <= from {
			return ticks
		}
	}
}
