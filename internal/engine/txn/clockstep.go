package txn

import (
	"time"

	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/store"
)

// A clock that was fast and is put right leaves the times that it gave in the future.
// This file notices such a step back; package timers mends what it has left waiting.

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
	Latest      store.Time // is the latest time that it has shown, give or take markEvery
	SteppedBack store.Time `json:",omitzero"` // is when a step back was last noticed
	Mended      bool       `json:",omitzero"` // says that nothing waits because of that step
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
