package lifecycle

import (
	"context"
	"slices"
	"time"

	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/graph"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/joblog"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// shortestKeep is the age below which no job is removed to make room.
const shortestKeep = time.Minute

// A retention's Count holds for each of these groups of states. Users cannot see void jobs,
// so those must not crowd out the others.
var sweptStates = [][]store.State{{job.Succeeded, job.Cancelled, job.Skipped}, {job.Skipped | job.VoidBit}}

// Sweep removes the ended jobs and the logs that r no longer covers. steppedBack is the time
// of the clock's last step back, or zero.
func (e *Engine) Sweep(ctx context.Context, r cluster.Retention, steppedBack store.Time) error {
	now, err := e.Now(ctx)
	if err != nil {
		return err
	}
	// Jobs that ended by a fast clock are at least as old as its step back, and so go first.
	sweepOlderThan := func(states []store.State, age time.Duration, keep int) error {
		if steppedBack != 0 && now.Sub(steppedBack) >= age {
			if err := e.sweepBetween(ctx, states, now.Add(txn.ClockSlack), 0, keep); err != nil {
				return err
			}
		}
		return e.sweepBetween(ctx, states, 0, max(1, now.Add(-age)), keep)
	}
	if err := sweepOlderThan(slices.Concat(sweptStates...), r.Age, 0); err != nil {
		return err
	}
	counts, err := e.Store.Counts(ctx)
	for _, states := range sweptStates {
		if err == nil && excessOf(counts, states, r.Count) > 0 {
			err = sweepOlderThan(states, shortestKeep, r.Count)
		}
	}
	if err != nil {
		return err
	}
	return joblog.Trim(ctx, e.DB, r.LogBytes)
}

// excessOf returns how many jobs in some states a sweep may take and still leave keep.
func excessOf(counts []store.Count, states []store.State, keep int) int {
	n := -keep
	for _, c := range counts {
		if slices.Contains(states, c.State) {
			n += c.N
		}
	}
	return max(0, n)
}

// sweepBetween expires the jobs that ended within a span, oldest first, down to keep jobs.
func (e *Engine) sweepBetween(ctx context.Context, states []store.State, since, until store.Time, keep int) error {
	f, q := store.Filter{States: states, Since: since, Until: until, Order: store.Oldest}, store.Page{Limit: txn.Page}
	for {
		found, cursor, err := e.sweeps.Read(ctx, e.Store, txn.Matching("", f), q)
		// The count follows the read, so that what another server sweeps meanwhile
		// is either out of the count or spoils the commit.
		if err == nil && keep > 0 && len(found) > 0 {
			var counts []store.Count
			counts, err = e.Store.Counts(ctx)
			if excess := excessOf(counts, states, keep); excess <= len(found) {
				found, cursor = found[:excess], ""
			}
		}
		if err != nil {
			return err
		}
		err = e.Try(ctx, 1, nil, func(tx *Tx) error {
			if tx.Repeat {
				return nil // A reply was lost. The next sweep sees what is left.
			}
			tx.expire(tx.reread(found))
			return nil
		})
		if txn.IsConflict(err) {
			return nil // Another server is sweeping.
		}
		q.Cursor = cursor
		if err != nil || cursor == "" {
			return err
		}
	}
}

// expire erases ended jobs whose time is up, and sets a later look for those
// that are still needed.
func (tx *Tx) expire(jobs []*job.Job) {
	needs := graph.NewNeeds(tx.Tx)
	for _, j := range jobs {
		switch {
		case j.Propagating || slices.Contains(tx.moved, j):
			j.Kept, j.Due, j.Dirty = true, tx.Now.Add(time.Second), true
		case !j.Erasing && needs.Needed(j):
			// The longer it has been needed, the longer it is likely to be.
			wait := min(max(tx.Now.Sub(j.Changed).Abs()/4, time.Second), 24*time.Hour)
			j.Kept, j.Due, j.Dirty = true, tx.Now.Add(wait), true
		case !tx.erase(j):
			j.Kept, j.Due, j.Dirty = true, tx.Now, true
		}
	}
}

// erase deletes j and its records, or as many as fit in this commit, and reports whether it
// finished.
func (tx *Tx) erase(j *job.Job) (done bool) {
	if j.IsBatch && j.Erasing && !tx.eraseMembers(j) {
		return false
	}
	if j.HasChildren {
		if tx.spent >= txn.MaxWrite {
			return false
		}
		edges := tx.Scan(edgePrefix(j.ID), "", txn.Page)
		tx.spent += len(edges) + 1
		if len(edges) == txn.Page {
			for _, edge := range edges {
				tx.DeletePrefix(edge.Key)
			}
			return false
		}
	}
	if j.HasChildren || j.HasSteps {
		tx.DeletePrefix(keyspace.AllOfJob(j.ID))
	}
	joblog.Drop(tx.Tx, j)
	for _, p := range j.Parents {
		tx.DeletePrefix(edgeKey(p.ID, j.ID))
	}
	j.Deleted = true
	return true
}

func (tx *Tx) eraseMembers(batch *job.Job) (done bool) {
	if tx.spent >= txn.Page {
		return false
	}
	members, cursor := tx.members(batch, "", txn.Page-tx.spent)
	done = cursor == ""
	// The budget is spent as members go, so that some is left for a nested batch.
	for _, j := range members {
		if tx.spent >= txn.Page {
			return false
		}
		j.Erasing = true
		tx.forgetKeys(j)
		tx.expire([]*job.Job{j})
		done = done && j.Deleted
		tx.spent++
	}
	tx.spent += scanCost
	return done
}
