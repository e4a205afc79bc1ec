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
// boots with no time. So nothing that it does may do harm if the clock jumps forward
// again. It rewrites no time of an ended job, a rate, a key or a statistic: those count
// as of the step for as long as they lie ahead. A delay or a tick that it brings forward
// remembers the time that it had.

const (
	clockKey = "clock"
	// markEvery is how far the mark may lag, and how far ahead it must be to show a step.
	markEvery = time.Minute
	// clockSlack is how far ahead a time must be to count as stranded. The mark shows every such step.
	clockSlack = 2 * markEvery
	// clockSettles is how long after a step some process may still write by the old time.
	clockSettles = 3 * clockLife
	// keepsItsTick is how far back the clock may step over a tick that has run, and not run it again.
	keepsItsTick = 3 * time.Hour
)

// clockMark is what a store remembers of its clock.
type clockMark struct {
	Latest store.Time // that it has shown, give or take markEvery
	// SteppedBack is when a step back was last noticed, and Mended says that nothing more is stranded by it.
	SteppedBack store.Time `json:",omitzero"`
	Mended      bool       `json:",omitzero"`
}

func (tx *txn) isAhead(t store.Time) bool { return t > tx.now.Add(clockSlack) }

// asOfStep returns t, or if a step back has left t ahead, the time of that step.
func (tx *txn) asOfStep(t store.Time) store.Time {
	if !tx.isAhead(t) {
		return t
	}
	if m := tx.peekClock(); m.SteppedBack != 0 && m.Latest.Sub(tx.now) <= markEvery {
		return m.SteppedBack
	}
	return tx.now // no sweep has noticed it yet
}

func (tx *txn) peekClock() (m clockMark) {
	tx.loadRecords(clockKey)
	if tx.err == nil {
		m, _ = decodeSound[clockMark](tx.records[clockKey].Value)
	}
	return m
}

// markClock brings the mark up to date, which takes a write once in markEvery.
func (tx *txn) markClock() clockMark {
	m := tx.peekClock()
	switch {
	case tx.err != nil, tx.e.inTx: // a caller's transaction would keep the mark locked
		return m
	case m.Latest.Sub(tx.now) > markEvery:
		m = clockMark{Latest: tx.now, SteppedBack: tx.now}
	case tx.now.Sub(m.Latest) >= markEvery:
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
	q := Query{States: []store.State{Awaiting, Scheduled, Enqueued, Retrying}, Since: now.Add(clockSlack), Order: store.Oldest, Limit: page}
	for {
		found, cursor, err := e.sweeps.Read(ctx, e.Store, q)
		if err == nil {
			_, err = inRuns(ctx, e, found, storedSize, func(tx *txn, found []store.Job) {
				for _, j := range tx.jobsOf(ids(found)) {
					tx.bringForward(j)
				}
			})
		}
		q.Cursor = cursor
		if err != nil || cursor == "" {
			return err
		}
	}
}

// bringForward has a wait that began in the future begin now.
func (tx *txn) bringForward(j *Job) {
	namedTime := j.State == Scheduled && j.Due == j.NotBefore && !j.Delayed
	switch {
	case !tx.isAhead(j.Changed) || j.State.Ended():
	case j.State == Enqueued:
		j.Changed, j.changed = tx.now, true
	case j.Due != 0 && j.DisplacedDue == 0 && !namedTime:
		j.DisplacedDue, j.Due, j.changed = j.Due, tx.now+max(0, j.Due-j.Changed), true
	}
}

// putBack is for a job whose time has come. If that was brought forward, and the clock has
// since reached the start of the wait, the clock may have been slow and not fast. The job
// then waits for its first time, which is at worst late by the step.
func (tx *txn) putBack(j *Job) (waits bool) {
	switch first := j.DisplacedDue; {
	case first == 0:
	case tx.now >= j.Changed && first > tx.now:
		j.Due, j.DisplacedDue, j.changed = first, 0, true
		return true
	default:
		j.NotBefore = 0
	}
	return false
}

// awaitTime has j wait for its NotBefore. A delay that a fast clock began is brought forward.
func (tx *txn) awaitTime(j *Job, began store.Time, reason string) {
	tx.enter(j, Scheduled, j.NotBefore, reason)
	if j.Delayed && tx.isAhead(began) {
		j.Changed = began
		tx.bringForward(j)
	}
}

func (e *Engine) bringRecordsForward(ctx context.Context) error {
	for _, prefix := range []string{schedulePrefix, limitPrefix, ratePrefix, followUpPrefix, stagePrefix} {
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
			tx.gate(key) // which is saved with a new Due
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
		s.Next, s.DisplacedNext = next, max(s.DisplacedNext, s.Next)
		tx.saveSchedule(s)
	}
}

// putTickBack is for a schedule that is due. Its ticks before DisplacedNext have had their
// turn once. They run again only as the clock reaches them, and never as missed ticks,
// which is how they look when a slow clock is put right.
func (tx *txn) putTickBack(s *Schedule, ticks *Ticks) (waits bool) {
	if s.Next >= s.DisplacedNext || tx.now.Sub(s.Next) <= tickGrace {
		return false
	}
	s.Next = earliest(s.DisplacedNext, ticks.first(tx.now))
	if s.Next > tx.now {
		tx.saveSchedule(s)
	}
	return s.Next > tx.now
}

// isFromTheFuture reports whether an ID was made by a clock that was fast.
func (tx *txn) isFromTheFuture(id store.ID) bool {
	milliseconds := binary.BigEndian.Uint64(id[:]) >> 16
	return tx.isAhead(store.Time(milliseconds * 1000))
}
