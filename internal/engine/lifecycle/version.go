package lifecycle

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/errand/errand/store"
)

// A job, a queue and a schedule each have a version: text that people are shown
// with it and hand back with an action. The rule that acts compares it in the same
// commit, so of two actions with one version, only the first takes effect.
//
// The store's own versions would not do, since every log line and tick moves them.

// An Actor is who asks for a change.
type Actor struct {
	Name string // empty if unknown
	Saw  string // the version that the target must have; empty for any
	// Owner is set for one that derives schedules from records of its own, and names those.
	Owner string
}

// did words a deed for a history, such as "cancelled by ada".
func (a Actor) did(deed string) string {
	if a.Name == "" {
		return deed
	}
	return deed + " by " + Clip(a.Name, MaxName)
}

func (a Actor) accepts(version string) bool { return a.Saw == "" || a.Saw == version }

func refuseStale(what, news string) error {
	return Refuse(ErrState, "%s has changed since it was shown: %s", what, news)
}

// ShownVersion returns j's state and the length of its history.
func (j *Job) ShownVersion() string { return StateName(j.State) + "." + strconv.Itoa(j.history.total) }

// eventsSince returns the entries of j's history that came after a version of it.
func (j *Job) eventsSince(version string) (events []Event, known bool) {
	_, number, _ := strings.Cut(version, ".")
	total, err := strconv.Atoi(number)
	if err != nil || total < 0 || total > j.history.total {
		return nil, false
	}
	events = j.history.decode()
	return events[max(0, len(events)-(j.history.total-total)):], true
}

func (a Actor) checkJob(j *Job, action Action) error {
	if a.accepts(j.ShownVersion()) {
		return nil
	}
	events, known := j.eventsSince(a.Saw)
	// A job that retries quickly is never as it was shown, yet must be stoppable.
	// So a cancel is stale only if the job has ended and been brought back.
	cameBack := !j.State.Ended() && slices.ContainsFunc(events, func(e Event) bool { return e.State.Ended() })
	if action == Cancel && known && !cameBack {
		return nil
	}
	news := "it is now " + StateName(j.State)
	if i := slices.IndexFunc(events, func(e Event) bool { return e.Reason != "" }); i >= 0 {
		news += " (" + Clip(events[i].Reason, 200) + ")"
	}
	return refuseStale("job "+Show(j.ID), news)
}

// Version returns the version of a queue with this pause, or with the zero Pause, of one that runs.
func (p Pause) Version() string { return strconv.FormatInt(int64(p.Since), 36) + p.Mark }

func (a Actor) checkQueue(queue string, p Pause) error {
	what := fmt.Sprintf("the queue %q", queue)
	switch {
	case a.accepts(p.Version()):
		return nil
	case p.Since == 0:
		return refuseStale(what, "it was resumed")
	}
	return refuseStale(what, Change{p.Since, Actor{Name: p.By}.did("paused")}.String())
}

// A Change is the last thing that a person or a program did to a schedule. A tick is none.
type Change struct {
	Time store.Time
	Deed string
}

func (c Change) String() string {
	return fmt.Sprintf("it was %s at %s", c.Deed, c.Time.Std().Format(time.RFC3339))
}

// Version returns the schedule's version.
func (s *Schedule) Version() string { return strconv.FormatInt(int64(s.Change.Time), 36) }

// recordChange gives s a new version, also if the clock has not moved on.
func (s *Schedule) recordChange(now store.Time, deed string) {
	s.Change = Change{max(now, s.Change.Time+1), deed}
}

func (a Actor) checkSchedule(s *Schedule) error {
	what := fmt.Sprintf("the schedule %q", s.Name)
	switch {
	case a.accepts(s.Version()):
		return nil
	case s.Change.Time == 0:
		return refuseStale(what, "it has another version")
	}
	return refuseStale(what, s.Change.String())
}
