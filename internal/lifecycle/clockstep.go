package lifecycle

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/errand/errand/store"
)

// When the store's clock was fast and is put right, every time that it gave is left
// in the future, and whatever waits for one would wait until the clock has caught up.
// The sweep notices that and brings those waits forward.
//
// It cannot tell this from a clock that has just become slow, as on a machine that
// boots with no time. So it changes no time of an ended job, no statistics and no
// time that a user named, and a delay that was brought forward can go back.

const (
	clockKey = "clock"
	// clockSlack is the smallest step back that is mended. A smaller one only delays.
	clockSlack = time.Minute
	// clockSettles is how long after a step some process may still write by the old time.
	clockSettles = 3 * clockLife
	// keepsItsTick is how far back the clock may step over a tick that has run, and not run it again.
	keepsItsTick = 3 * time.Hour
)

// clockMark is what a store remembers of its clock.
type clockMark struct {
	Latest store.Time // that it has shown, give or take clockSlack
	// SteppedBack is when a step back was last noticed, and Mended says that nothing more is stranded by it.
	SteppedBack store.Time `json:",omitzero"`
	Mended      bool       `json:",omitzero"`
}

func (tx *txn) isAhead(t store.Time) bool { return t > tx.now.Add(clockSlack) }

// markClock brings the mark up to date, which takes a write once in clockSlack.
func (tx *txn) markClock() clockMark {
	if tx.loadRecords(clockKey); tx.err != nil {
		return clockMark{}
	}
	m, _ := decodeSound[clockMark](tx.records[clockKey].Value)
	switch {
	case tx.e.inTx: // a caller's transaction would keep the mark locked
		return m
	case tx.isAhead(m.Latest):
		m = clockMark{Latest: tx.now, SteppedBack: tx.now}
	case tx.now.Sub(m.Latest) >= clockSlack:
		m.Latest = tx.now
	default:
		return m
	}
	writeJSON(tx, clockKey, m, 0)
	return m
}

// mendClockStep brings forward what a step back has stranded, and returns the mark.
func (e *Engine) mendClockStep(ctx context.Context) (m clockMark, err error) {
	var began store.Time
	err = e.update(ctx, func(tx *txn) error {
		m, began = tx.markClock(), tx.now
		return nil
	})
	unmended := m.SteppedBack != 0 && !m.Mended
	// Producers leave no mark, so each process also looks once at the jobs themselves.
	if err == nil && (unmended || !e.jobTimesChecked.Load()) {
		err = e.bringJobsForward(ctx, began)
		e.jobTimesChecked.Store(err == nil)
	}
	if err != nil || !unmended {
		return m, err
	}
	if err := e.bringRecordsForward(ctx); err != nil || began.Sub(m.SteppedBack) < clockSettles {
		return m, err
	}
	return m, e.update(ctx, func(tx *txn) error {
		if current := tx.markClock(); current.SteppedBack == m.SteppedBack {
			current.Mended = true
			writeJSON(tx, clockKey, current, 0)
		}
		return nil
	})
}

func (e *Engine) bringJobsForward(ctx context.Context, now store.Time) error {
	q := store.Query{States: []store.State{Awaiting, Scheduled, Enqueued, Retrying}, Since: now.Add(clockSlack), Order: store.Oldest, Limit: page}
	for {
		found, cursor, err := ReadPage(ctx, e.Store, q)
		if err == nil {
			_, err = inRuns(ctx, e, found, storedSize, func(tx *txn, found []store.Job) {
				for _, j := range tx.jobsOf(ids(found)) {
					tx.bringForward(j)
				}
			})
		}
		if q.Cursor = cursor; err != nil || cursor == "" {
			return err
		}
	}
}

// bringForward has a wait that began in the future begin now. It leaves Changed as it
// is, so that a Due before Changed shows what happened. A wait that is longer than the
// step cannot show that, and ends late by the step.
func (tx *txn) bringForward(j *Job) {
	due := tx.now + j.Due - j.Changed
	namedTime := j.State == Scheduled && j.Due == j.NotBefore && !j.Delayed
	switch {
	case !tx.isAhead(j.Changed) || j.State.Ended():
	case j.State == Enqueued:
		j.Changed, j.changed = tx.now, true
	case j.Due >= j.Changed && due < j.Changed && !namedTime:
		if !j.Unresolved {
			j.NotBefore = j.Due
		}
		j.Due, j.changed = due, true
	}
}

// putBack is for a job whose time has come. If that time was brought forward and the
// clock has since proved to have been slow, the job waits for its first time again.
func (tx *txn) putBack(j *Job) (waits bool) {
	if j.Due >= j.Changed {
		return false
	}
	if tx.now >= j.Changed && j.NotBefore > tx.now {
		j.Due, j.changed = j.NotBefore, true
		return true
	}
	j.NotBefore = 0
	return false
}

// bringDelayForward is bringForward for a delay that began before the job was Scheduled.
func (tx *txn) bringDelayForward(j *Job) {
	if j.Delayed && j.NotBefore != 0 && tx.isAhead(j.Changed) {
		j.NotBefore, j.Changed, j.changed = max(0, j.NotBefore-(j.Changed-tx.now)), tx.now, true
	}
}

func (e *Engine) bringRecordsForward(ctx context.Context) error {
	for _, prefix := range []string{schedulePrefix, limitPrefix, ratePrefix, uniquePrefix, followUpPrefix, stagePrefix} {
		for after := ""; ; {
			tx := e.reading(ctx)
			found := tx.scan(prefix, after, page/2)
			if tx.err != nil {
				return tx.err
			}
			if len(found) == 0 {
				break
			}
			after = found[len(found)-1].Key
			_, err := updateEach(ctx, e, found, func(tx *txn, found []store.Record) {
				for _, r := range found {
					if !tx.repeat {
						tx.adoptRecord(r)
					}
					tx.bringRecordForward(prefix, r.Key)
				}
			})
			if err != nil && !IsDamage(err) {
				return err
			}
		}
	}
	return nil
}

func (tx *txn) bringRecordForward(prefix, key string) {
	r := tx.record(key)
	dueWithin := func(d time.Duration) {
		if tx.isAhead(r.Due.Add(-d)) {
			r.put(r.Value, tx.now.Add(d))
		}
	}
	switch prefix {
	case schedulePrefix:
		if s, sound := decodeSound[Schedule](r.Value); sound {
			tx.bringTickForward(&s)
		}
	case limitPrefix, ratePrefix:
		if tx.isAhead(r.Due) {
			tx.gate(key) // which is saved with its starts put right
		}
	case uniquePrefix:
		if holders := r.holders(); r.Due != 0 && len(holders) > 0 {
			if holder := tx.peek(holders[0]); holder != nil {
				dueWithin(holder.UniqueFor)
			}
		}
	case followUpPrefix:
		dueWithin(0)
	case stagePrefix:
		dueWithin(stagingPatience)
	}
}

func (tx *txn) bringTickForward(s *Schedule) {
	ticks, err := ParseTiming(s.Timing)
	if err != nil || s.Paused {
		return
	}
	next := ticks.first(tx.now)
	hasRun := next == s.LastTick && next.Sub(tx.now) < keepsItsTick
	if next != 0 && (s.Next == 0 || next < s.Next) && !hasRun {
		s.Next = next
		tx.saveSchedule(s)
	}
}

// isFromTheFuture reports whether an ID was made by a clock that was fast.
func (tx *txn) isFromTheFuture(id store.ID) bool {
	milliseconds := binary.BigEndian.Uint64(id[:]) >> 16
	return tx.isAhead(store.Time(milliseconds * 1000))
}
