package lifecycle

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// These rules shorten the waits of jobs after the clock has stepped back. Package timers
// explains why that is safe.

// bringForward has a wait that began in the future begin now.
func (tx *Tx) bringForward(j *job.Job) {
	namedTime := j.State == job.Scheduled && j.Due == j.NotBefore && !j.Delayed
	switch {
	case !tx.IsAhead(j.Changed) || j.State.Ended():
	case j.State == job.Enqueued:
		j.Changed, j.Dirty = tx.Now, true
	case j.Due != 0 && j.DisplacedDue == 0 && !namedTime:
		j.DisplacedDue, j.Due, j.Dirty = j.Due, tx.Now+max(0, j.Due-j.Changed), true
	}
}

// putBack is for a job whose time has come. If that was brought forward, and the clock has
// since reached the start of the wait, the clock may have been slow and not fast. The job
// then waits for its first time, which is at worst late by the step.
func (tx *Tx) putBack(j *job.Job) (waits bool) {
	switch first := j.DisplacedDue; {
	case first == 0:
	case tx.Now >= j.Changed && first > tx.Now:
		j.Due, j.DisplacedDue, j.Dirty = first, 0, true
		return true
	default:
		j.NotBefore = 0
	}
	return false
}

// awaitTime has j wait for its NotBefore. A delay that a fast clock began is brought forward.
func (tx *Tx) awaitTime(j *job.Job, began store.Time, reason string) {
	tx.enter(j, job.Scheduled, j.NotBefore, reason)
	if j.Delayed && tx.IsAhead(began) {
		j.Changed = began
		tx.bringForward(j)
	}
}

// isFromTheFuture reports whether an ID was made by a clock that was fast.
func (tx *Tx) isFromTheFuture(id store.ID) bool {
	milliseconds := binary.BigEndian.Uint64(id[:]) >> 16
	return tx.IsAhead(store.Time(milliseconds * 1000))
}

// BringJobsForward shortens the waits that began by a clock that has stepped back.
func (e *Engine) BringJobsForward(ctx context.Context, now store.Time) (err error) {
	waiting := []store.State{job.Awaiting, job.Scheduled, job.Enqueued, job.Retrying}
	ahead := txn.Matching("", store.Filter{States: waiting, Since: now.Add(txn.ClockSlack), Order: store.Oldest})
	for p, more := (store.Page{Limit: txn.Page}), true; more && err == nil; more = p.Cursor != "" {
		var found []store.Job
		if found, p.Cursor, err = e.sweeps.Read(ctx, e.Store, ahead, p); err != nil {
			return err
		}
		_, err = Each(ctx, e, func(tx *Tx, found []store.Job) {
			for _, j := range tx.reread(found) {
				tx.bringForward(j)
			}
		}, splitStored(found)...)
	}
	return err
}

// BringRecordForward does the same for one of this package's records.
func (tx *Tx) BringRecordForward(key string) {
	r := tx.Record(key)
	dueWithin := func(d time.Duration) {
		if tx.IsAhead(r.Due.Add(-d)) {
			r.Put(r.Value, tx.Now.Add(d))
		}
	}
	switch keyspace.ClassOf(key).Key {
	case keyspace.Limit, keyspace.Rate:
		if tx.IsAhead(r.Due) {
			tx.gate(key) // It is then saved with a new Due.
		}
	case keyspace.Propagation:
		dueWithin(0)
	case keyspace.Stage:
		dueWithin(stagingPatience)
	}
}
