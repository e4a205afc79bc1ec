package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/errand/errand/store"
)

const (
	// tickGrace is how late a tick may fire and not count as missed.
	tickGrace = 30 * time.Second
	// skipsKept is how many skipped ticks a schedule remembers.
	skipsKept = 20
	// AlarmingSkips is how many skipped ticks in a row need attention.
	AlarmingSkips = 3
	// MaxCatchUp bounds a back-fill.
	MaxCatchUp = 1000
	// Triggered begins the first entry in the history of a run that no tick started.
	Triggered = "triggered"
)

// RunID is a job's ID as text in a JSON record.
type RunID = uuid.UUID

// tickAll fires the schedules of the given records.
func (tx *txn) tickAll(keys []string) {
	schedules := make([]Schedule, len(keys))
	var runs []store.ID
	for i, key := range keys {
		schedules[i], _ = readJSON[Schedule](tx, key)
		if schedulePrefix+schedules[i].Name != key {
			tx.fail(fmt.Errorf("record %q: %w", key, errDamaged)) // it would stay due, and fire without end
		}
		for _, run := range schedules[i].Runs {
			runs = append(runs, store.ID(run))
		}
	}
	tx.loadJobs(runs...)
	tx.loadKindsOf(schedules)
	tx.loadMarksOf(schedules)
	for i := range schedules {
		if tx.err == nil && len(tx.added) < page {
			tx.tick(&schedules[i])
		}
	}
}

func (tx *txn) tick(s *Schedule) {
	ticks, err := ParseTiming(s.Timing)
	if err != nil {
		// This machine may lack the zone; another server may yet fire the tick.
		tx.fail(fmt.Errorf("schedule %q: %w: %w", s.Name, errDamaged, err))
		return
	}
	if tx.putTickBack(s, ticks) {
		return
	}
	due := ticks.latest(s.Next, tx.now, max(1, s.CatchUp))
	if len(due) == 0 {
		due = []store.Time{s.Next}
	}
	last := due[len(due)-1]
	if s.CatchUp == 0 && tx.now.Sub(last) > tickGrace {
		s.recordSkip(last, "missed, as no server was running")
		due = nil
	} else if due[0] != s.Next {
		s.recordSkip(s.Next, fmt.Sprintf("missed, with any others before %s", due[0].Std().Format(time.RFC3339)))
	}
	s.Next = ticks.After(last)

	if unfinished := tx.unfinishedRuns(s); len(due) > 0 && tx.makeWay(s, unfinished) {
		s.SkipsInARow = 0
		for _, tick := range due {
			id := NewID()
			if run := tx.startRun(s, id, tick, ""); run != id {
				s.recordSkip(tick, fmt.Sprintf("job %s holds its key", Show(run)))
			} else {
				s.LastTick = tick
			}
		}
	} else if len(due) > 0 {
		reason := fmt.Sprintf("run %s had not finished", Show(unfinished[0].ID))
		s.recordSkip(last, reason)
		s.SkipsInARow++
		if s.SkipsInARow == AlarmingSkips {
			tx.alertSkips(s, unfinished[0], reason)
		}
	}
	tx.saveSchedule(s)
}

func (s *Schedule) recordSkip(tick store.Time, reason string) {
	s.Skips = append(s.Skips[max(0, len(s.Skips)-skipsKept+1):], SkippedTick{tick, reason})
}

// unfinishedRuns returns the runs that a new one could overlap, and forgets the
// others. A run ends far more often than it comes back, so this guards nothing.
func (tx *txn) unfinishedRuns(s *Schedule) []*Job {
	var unfinished []*Job
	s.Runs = slices.DeleteFunc(s.Runs, func(id RunID) bool {
		j := tx.peek(store.ID(id))
		if j == nil || j.State.Ended() {
			return true
		}
		unfinished = append(unfinished, j)
		return false
	})
	return unfinished
}

// makeWay applies the overlap policy, and reports whether the tick may run.
func (tx *txn) makeWay(s *Schedule, unfinished []*Job) bool {
	switch {
	case len(unfinished) == 0 || s.Overlap == OverlapAllow:
	case s.Overlap == OverlapReplace:
		for _, j := range slices.Backward(unfinished) {
			tx.cancel(j, "replaced by a later tick")
		}
	case len(unfinished) == 1 && unfinished[0].State == Retrying:
		j := unfinished[0]
		tx.failJob(j, "the next tick came before its retry; its last error: "+j.Error, "")
	default:
		return s.Overlap == OverlapQueue && len(unfinished) == 1
	}
	return true
}

// startRun enqueues a run, behind any unfinished one unless they may overlap.
func (tx *txn) startRun(s *Schedule, id store.ID, tick store.Time, reason string) store.ID {
	j, _, err := tx.runOf(s)
	tx.fail(err)
	if err != nil {
		return none
	}
	j.ID, j.Schedule, j.Tick = id, s.Name, tick
	unfinished := tx.unfinishedRuns(s)
	if len(unfinished) > 0 && s.Overlap != OverlapAllow {
		j.Parents = append(j.Parents, Parent{ID: unfinished[len(unfinished)-1].ID, When: OnTurn})
	}
	// An owner's unique key only has a tick give way to a job from elsewhere.
	if s.Owner != "" && (reason != "" || len(unfinished) > 0) {
		j.UniqueKey = ""
	}
	if reason != "" {
		j.history.add(Event{Time: tx.now, State: Awaiting, Reason: reason})
	}
	if holder := tx.admit(j, false); holder != id {
		return holder
	}
	s.LastRun = RunID(id)
	if s.Overlap != OverlapAllow {
		s.Runs = append(s.Runs, s.LastRun)
	}
	return id
}

// Trigger runs a schedule now, paused or not, and leaves its next tick alone.
// The run waits for an unfinished one, or is that which already waits.
func (e *Engine) Trigger(ctx context.Context, name string, by Actor) (run store.ID, err error) {
	id, reason := NewID(), by.did(Triggered)
	err = e.changeSchedule(ctx, name, func(tx *txn, s *Schedule) error {
		if tx.unsure && tx.job(id) != nil {
			return nil
		}
		if err := by.checkSchedule(s); err != nil {
			return err
		}
		unfinished := tx.unfinishedRuns(s)
		if !tx.makeWay(s, unfinished) && len(unfinished) > 1 {
			run = unfinished[len(unfinished)-1].ID
			return nil
		}
		run = tx.startRun(s, id, tx.now, reason)
		s.recordChange(tx.now, reason)
		tx.saveSchedule(s)
		return nil
	})
	return run, err
}
