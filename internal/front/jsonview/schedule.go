package jsonview

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/cron"
)

// Schedule is a stored schedule and its state.
type Schedule struct {
	Name          string          `json:"name"`
	Spec          string          `json:"spec"`
	Zone          string          `json:"zone"`
	Kind          string          `json:"kind"`
	Args          json.RawMessage `json:"args,omitempty" doc:"With secrets masked."`
	Start         time.Time       `json:"start,omitzero"`
	End           time.Time       `json:"end,omitzero"`
	Missed        int             `json:"missed"`
	Overlap       string          `json:"overlap" enum:"skip,queue,replace,allow"`
	Paused        bool            `json:"paused"`
	Programs      []string        `json:"programs,omitempty" doc:"Those that declare it. Such a schedule is changed in their code."`
	Owner         string          `json:"owner,omitempty" doc:"What it is derived from, such as a script's settings.job."`
	Next          []time.Time     `json:"next,omitempty" doc:"The next five ticks, in its zone."`
	LastTick      time.Time       `json:"last_tick,omitzero"`
	LastRun       errand.ID       `json:"last_run,omitzero"`
	Skipped       []SkippedTick   `json:"skipped,omitempty" doc:"The last 20 ticks that made no job."`
	SkippedInARow int             `json:"skipped_in_a_row"`
	ChangedBy     string          `json:"changed_by,omitempty"`
	Version       string          `json:"version" doc:"Send it with a change, which is then refused if the schedule was set, paused, resumed or triggered."`
	Warning       string          `json:"warning,omitempty" doc:"Present if its cron text names no date that exists."`
}

// SkippedTick is a tick that made no job.
type SkippedTick struct {
	Tick   time.Time `json:"tick"`
	Reason string    `json:"reason"`
}

// NewSchedule names the zone in which the ticks are computed, wherever that comes from.
func NewSchedule(s errand.ScheduleInfo) Schedule {
	zone, warning := cmp.Or(s.Zone, "UTC"), ""
	if spec, err := cron.Parse(s.Spec); err == nil {
		if own := spec.Location(); own != nil {
			zone = own.String()
		}
		if len(s.Next) == 0 {
			if _, ticks := spec.Next(time.Now().UTC()); !ticks {
				warning = "its cron text names no date that exists, so it runs only when triggered"
			}
		}
	}
	return Schedule{
		Name: s.Name, Spec: s.Spec, Zone: zone, Version: s.Version, Warning: warning, Kind: s.Request.Kind(), Args: s.MaskedArgs(),
		Start: s.Start, End: s.End, Missed: int(s.Missed), Overlap: s.Overlap.String(), Paused: s.Paused, Programs: s.Programs, Owner: s.Owner,
		Next: s.Next, LastTick: s.LastTick, LastRun: s.LastRun, SkippedInARow: s.SkippedInARow, ChangedBy: s.ChangedBy,
		Skipped: List(s.Skipped, func(t errand.SkippedTick) SkippedTick { return SkippedTick(t) }),
	}
}
