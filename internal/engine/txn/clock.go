package txn

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/store"
)

const (
	// clockLife is how long a reading of the store's clock is carried forward.
	clockLife = 5 * time.Second
	// clockPatience is how long a caller waits for a new reading before it
	// makes do with the old one.
	clockPatience = 2 * time.Second
)

// clock follows the store's clock with this process's monotonic one.
type clock struct {
	last       atomic.Pointer[reading]
	refreshing atomic.Bool
	highest    atomic.Int64
}

// rising returns now, or more than it has ever returned if that is later.
func (c *clock) rising(now store.Time) int64 {
	for {
		last := c.highest.Load()
		if next := max(int64(now), last+1); c.highest.CompareAndSwap(last, next) {
			return next
		}
	}
}

type reading struct {
	store store.Time
	local time.Time
}

func (r *reading) at(local time.Time) store.Time { return r.store.Add(local.Sub(r.local)) }

// fresh asks the wall clock too, since the monotonic one stops while a machine sleeps.
func (r *reading) fresh(local time.Time) bool {
	return max(local.Sub(r.local), local.Round(0).Sub(r.local.Round(0))) < clockLife
}

// Now returns the store's time. It fails only if that has never been read.
func (db *DB) Now(ctx context.Context) (store.Time, error) {
	c := db.clock
	last, sent := c.last.Load(), time.Now()
	if last != nil {
		if last.fresh(sent) || !c.refreshing.CompareAndSwap(false, true) {
			return last.at(sent), nil
		}
		defer c.refreshing.Store(false)
		if !db.inTx { // A time-out would end the caller's transaction.
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, clockPatience)
			defer cancel()
		}
	}
	told, err := db.Store.Now(ctx)
	if err != nil && last == nil {
		return 0, err
	}
	heard := time.Now()
	// An estimate that the reply does not contradict stands, so that network
	// jitter cannot step time back and reorder a producer's jobs.
	if last != nil && (err != nil || last.at(sent) <= told+1 && told <= last.at(heard)+1) {
		told = last.at(heard)
	}
	c.last.Store(&reading{told, heard})
	return told, nil
}

// Estimate is Now without a call to the store, for a DB that has read its clock.
func (db *DB) Estimate() store.Time { return db.clock.last.Load().at(time.Now()) }

// A clock that was fast and is put right leaves the times that it gave in the future.
// What follows notices such a step back; package timers mends what it has left waiting.

const (
	// The mark may lag by this much, so one that is further ahead shows a step.
	markEvery = time.Minute
	// ClockSlack is how far ahead a time must be to count as left by a step.
	ClockSlack = 2 * markEvery
	// ClockSettles is how long after a step some process may still write by the old time.
	ClockSettles = 3 * clockLife
)

// ClockMark is what a store remembers of its clock.
type ClockMark struct {
	Latest      store.Time // It is the latest time that it has shown, give or take markEvery.
	SteppedBack store.Time `json:",omitzero"` // It is when a step back was last noticed.
	Mended      bool       `json:",omitzero"` // It says that nothing waits because of that step.
}

// IsAhead reports whether t must have come from a clock that has since stepped back.
func (tx *Tx) IsAhead(t store.Time) bool { return t > tx.Now.Add(ClockSlack) }

// AsOfStep returns t, or if a step back has left t ahead, the time of that step.
func (tx *Tx) AsOfStep(t store.Time) store.Time {
	if !tx.IsAhead(t) {
		return t
	}
	m, _ := codec.Sound[ClockMark](tx.PeekRecord(keyspace.Clock).Value)
	if m.SteppedBack != 0 && m.Latest.Sub(tx.Now) <= markEvery {
		return m.SteppedBack
	}
	return tx.Now // No sweep has noticed the step yet.
}

// MarkClock brings the mark up to date, which takes a write once in markEvery.
func (tx *Tx) MarkClock() ClockMark {
	m, _ := codec.Sound[ClockMark](tx.PeekRecord(keyspace.Clock).Value)
	switch {
	case tx.Err != nil, tx.DB.inTx: // A caller's transaction would keep the mark locked.
		return m
	case m.Latest.Sub(tx.Now) > markEvery:
		m = ClockMark{Latest: tx.Now, SteppedBack: tx.Now}
	case tx.Now.Sub(m.Latest) >= markEvery:
		m.Latest = tx.Now
	default:
		return m
	}
	WriteJSON(tx, keyspace.Clock, m, 0)
	return m
}

// MarkMended records that the given step has been mended, unless another has followed it.
func (tx *Tx) MarkMended(step store.Time) {
	if m := tx.MarkClock(); m.SteppedBack == step {
		m.Mended = true
		WriteJSON(tx, keyspace.Clock, m, 0)
	}
}
