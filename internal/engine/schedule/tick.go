package schedule

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/internal/engine/txn"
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

// A ticker is a change that starts runs of schedules.
type ticker struct {
	*lifecycle.Tx
	kinds cluster.KindReader
}

// Tick fires the schedules whose records are due.
func Tick(change *lifecycle.Tx, keys []string) {
	tx := change.Tx
	schedules := make([]Schedule, len(keys))
	var runs []store.ID
	for i, key := range keys {
		schedules[i], _ = txn.ReadJSON[Schedule](tx, key)
		if keyspace.Schedule+schedules[i].Name != key {
			tx.Fail(fmt.Errorf("record %q: %w", key, codec.ErrDamaged)) // It would stay due, and fire without end.
		}
		for _, run := range schedules[i].Runs {
			runs = append(runs, store.ID(run))
		}
	}
	tx.LoadJobs(runs...)
	loadMarksOf(tx, schedules)
	t := ticker{change, kindsOf(tx, schedules)}
	for i := range schedules {
		if tx.Err == nil && len(tx.Added) < txn.Page {
			t.tick(&schedules[i])
		}
	}
}

func (tx ticker) tick(s *Schedule) {
	ticks, err := ParseTiming(s.Timing)
	if err != nil {
		// This machine may lack the zone; another server may yet fire the tick.
		tx.Fail(fmt.Errorf("schedule %q: %w: %w", s.Name, codec.ErrDamaged, err))
		return
	}
	if putTickBack(tx.Tx.Tx, s, ticks) {
		return
	}
	due := ticks.latest(s.Next, tx.Now, max(1, s.CatchUp))
	if len(due) == 0 {
		due = []store.Time{s.Next}
	}
	last := due[len(due)-1]
	if s.CatchUp == 0 && tx.Now.Sub(last) > tickGrace {
		s.recordSkip(last, "missed, as no server was running")
		due = nil
	} else if due[0] != s.Next {
		s.recordSkip(s.Next, fmt.Sprintf("missed, with any others before %s", due[0].Std().Format(time.RFC3339)))
	}
	s.Next = ticks.After(last)

	if unfinished := tx.unfinishedRuns(s); len(due) > 0 && tx.makeWay(s, unfinished) {
		s.SkipsInARow = 0
		for _, tick := range due {
			id := job.NewID()
			if run := tx.startRun(s, id, tick, ""); run != id {
				s.recordSkip(tick, fmt.Sprintf("job %s holds its key", job.Show(run)))
			} else {
				s.LastTick = tick
			}
		}
	} else if len(due) > 0 {
		reason := fmt.Sprintf("run %s had not finished", job.Show(unfinished[0].ID))
		s.recordSkip(last, reason)
		s.SkipsInARow++
		if s.SkipsInARow == AlarmingSkips {
			tx.AlertSkips(unfinished[0], s.SkipsInARow, reason)
		}
	}
	save(tx.Tx.Tx, s)
}

func (s *Schedule) recordSkip(tick store.Time, reason string) {
	s.Skips = append(s.Skips[max(0, len(s.Skips)-skipsKept+1):], SkippedTick{tick, reason})
}

// unfinishedRuns returns the runs that a new one could overlap, and forgets the
// others. A run ends far more often than it comes back, so this guards nothing.
func (tx ticker) unfinishedRuns(s *Schedule) []*job.Job {
	var unfinished []*job.Job
	s.Runs = slices.DeleteFunc(s.Runs, func(id uuid.UUID) bool {
		j := tx.Peek(store.ID(id))
		if j == nil || j.State.Ended() {
			return true
		}
		unfinished = append(unfinished, j)
		return false
	})
	return unfinished
}

// makeWay applies the overlap policy, and reports whether the tick may run.
func (tx ticker) makeWay(s *Schedule, unfinished []*job.Job) bool {
	switch {
	case len(unfinished) == 0 || s.Overlap == OverlapAllow:
	case s.Overlap == OverlapReplace:
		for _, j := range slices.Backward(unfinished) {
			tx.Cancel(j, "replaced by a later tick")
		}
	case len(unfinished) == 1 && unfinished[0].State == job.Retrying:
		j := unfinished[0]
		tx.FailJob(j, "the next tick came before its retry; its last error: "+j.Error, "")
	default:
		return s.Overlap == OverlapQueue && len(unfinished) == 1
	}
	return true
}

// startRun enqueues a run, behind any unfinished one unless they may overlap.
func (tx ticker) startRun(s *Schedule, id store.ID, tick store.Time, reason string) store.ID {
	j, _, err := runOf(s, tx.kinds)
	tx.Fail(err)
	if err != nil {
		return job.None
	}
	j.ID, j.Schedule, j.Tick = id, s.Name, tick
	unfinished := tx.unfinishedRuns(s)
	if len(unfinished) > 0 && s.Overlap != OverlapAllow {
		j.Parents = append(j.Parents, job.Parent{ID: unfinished[len(unfinished)-1].ID, When: job.NoOverlap})
	}
	// In a schedule with an owner, the unique key only makes a tick yield to a job that was
	// enqueued elsewhere. A triggered run, or one that follows the schedule's own, goes without
	// it.
	if s.Owner != "" && (reason != "" || len(unfinished) > 0) {
		j.UniqueKey = ""
	}
	if reason != "" {
		j.History.Add(job.Event{Time: tx.Now, State: job.Awaiting, Reason: reason})
	}
	if holder := tx.Admit(j, false); holder != id {
		return holder
	}
	s.LastRun = uuid.UUID(id)
	if s.Overlap != OverlapAllow {
		s.Runs = append(s.Runs, s.LastRun)
	}
	return id
}

// Trigger runs a schedule now, paused or not, and leaves its next tick alone.
// The run waits for an unfinished one, or is that which already waits.
func Trigger(ctx context.Context, e *lifecycle.Engine, name string, by txn.Actor) (run store.ID, err error) {
	id, reason := job.NewID(), by.Did(Triggered)
	err = e.Update(ctx, func(change *lifecycle.Tx) error {
		tx := ticker{change, cluster.ReadKinds(change.Tx)}
		stored, err := read(change.Tx, name)
		if err != nil || tx.Unsure && tx.Job(id) != nil {
			return err
		}
		s := &stored
		if err := s.checkVersion(by); err != nil {
			return err
		}
		unfinished := tx.unfinishedRuns(s)
		if !tx.makeWay(s, unfinished) && len(unfinished) > 1 {
			run = unfinished[len(unfinished)-1].ID
			return nil
		}
		run = tx.startRun(s, id, tx.Now, reason)
		s.recordChange(tx.Now, reason)
		save(tx.Tx.Tx, s)
		return nil
	})
	return run, err
}

// keepsItsTick is how far back the clock may step over a tick that has run, and not run it again.
const keepsItsTick = 3 * time.Hour

// BringForward gives a schedule its next tick by a clock that has stepped back.
func BringForward(tx *lifecycle.Tx, key string) {
	s, sound := codec.Sound[Schedule](tx.Record(key).Value)
	ticks, err := ParseTiming(s.Timing)
	if !sound || err != nil || s.Paused {
		return
	}
	next := ticks.first(tx.Now)
	hasRun := next == s.LastTick && next.Sub(tx.Now) < keepsItsTick
	if next != 0 && (s.Next == 0 || next < s.Next) && !hasRun {
		s.Next, s.DisplacedNext = next, max(s.DisplacedNext, s.Next)
		save(tx.Tx, &s)
	}
}

// putTickBack is for a schedule that is due. Its ticks before DisplacedNext have been due
// once. They run again only as the clock reaches them, and never as missed ticks,
// which is how they look when a slow clock is put right.
func putTickBack(tx *txn.Tx, s *Schedule, ticks *Ticks) (waits bool) {
	if s.Next >= s.DisplacedNext || tx.Now.Sub(s.Next) <= tickGrace {
		return false
	}
	s.Next = txn.Earliest(s.DisplacedNext, ticks.first(tx.Now))
	if s.Next > tx.Now {
		save(tx, s)
	}
	return s.Next > tx.Now
}
