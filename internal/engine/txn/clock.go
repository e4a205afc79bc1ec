package txn

import (
	"context"
	"sync/atomic"
	"time"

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
