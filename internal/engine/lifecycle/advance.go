package lifecycle

import (
	"bytes"
	"slices"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/store"
)

// enter moves j to a state and records why.
func (tx *Tx) enter(j *job.Job, state store.State, due store.Time, reason string) {
	tx.enterWith(j, due, job.Event{State: state, Reason: reason})
}

func (tx *Tx) enterWith(j *job.Job, due store.Time, e job.Event) {
	e.Time = tx.Now
	j.State, j.Due, j.Changed = e.State, due, tx.Now
	j.Owner, j.DisplacedDue, j.Kept, j.Dirty = job.None, 0, false, true
	j.History.Add(e)
}

// advance takes j through the waits before an attempt, as far as it can go now.
func (tx *Tx) advance(j *job.Job, reason string) {
	// This needs no guard: a cancel that comes meanwhile goes on to every member.
	if batch := tx.Peek(j.Batch); batch != nil && batch.Cancelling != "" {
		tx.Cancel(j, "its batch was cancelled")
		return
	}
	if !tx.parentsMet(j, reason) {
		return
	}
	began := j.Changed
	if j.Delay > 0 {
		began = tx.Now
	}
	tx.startDelay(j)
	if j.NotBefore > tx.Now {
		tx.awaitTime(j, began, reason)
		return
	}
	tx.ready(j, reason)
}

func (tx *Tx) startDelay(j *job.Job) {
	if j.Delay > 0 {
		j.NotBefore, j.Delay, j.Delayed = max(j.NotBefore, tx.Now.Add(j.Delay)), 0, true
	}
}

// ready is advance for a job whose parents and time are behind it.
func (tx *Tx) ready(j *job.Job, reason string) {
	if j.IsBatch {
		tx.openBatch(j, reason)
	} else if tx.passGates(j, reason) {
		tx.enter(j, job.Enqueued, 0, reason)
	}
}

// end makes j final, frees what it holds and sets off what follows.
func (tx *Tx) end(j *job.Job, e job.Event) {
	if j.Damaged {
		tx.salvage(j)
	}
	tx.leaveGates(j, false)
	tx.enterWith(j, 0, e)
	tx.voidIfDuplicate(j)
	j.Cancelling = ""
	switch {
	case j.Erasing:
		j.Kept, j.Due = true, tx.Now
	case j.Keep > 0 && j.State != job.Failed:
		j.Kept, j.Due = true, tx.Now.Add(j.Keep)
	}
	tx.freeKeys(j)
	tx.countEnd(j)
	tx.notifyDependents(j)
	tx.alertEnd(j)
}

// FailJob ends j as Failed.
func (tx *Tx) FailJob(j *job.Job, reason, stack string) {
	j.Error = reason
	tx.end(j, job.Event{State: job.Failed, Reason: reason, Stack: stack})
}

// Cancel ends an unfinished job, or asks for its end where that takes time.
func (tx *Tx) Cancel(j *job.Job, reason string) {
	if j.Unresolved && !j.Erasing {
		tx.breakLateCycles(j)
		tx.linkParents(j) // A requeue will need them.
	}
	j.Unresolved = false
	switch {
	case j.State.Ended() || j.Cancelling != "":
	case j.State == job.Running:
		j.Cancelling, j.Dirty = reason, true
		tx.Control = true
	case j.IsBatch:
		j.Cancelling, j.Due = reason, 0
		tx.actOnMembers(j, job.CancelMembers)
	default:
		tx.end(j, job.Event{State: job.Cancelled, Reason: reason})
	}
}

// revive sends an ended job through its waits again, unless something is in
// the way, which it returns.
func (tx *Tx) revive(j *job.Job, reason string) error {
	if err := tx.mayRevive(j); err != nil {
		return err
	}
	tx.retakeKeys(j)
	tx.rejoinBatch(j, "a member was requeued")
	j.Failures, j.Losses, j.Error, j.Result, j.Progress, j.SkippedBy = 0, 0, "", nil, job.Progress{}, job.None
	j.Restarts = 0
	j.State = job.Retrying // advance never enters this state, so it records the one that comes next.
	tx.notifyDependents(j)
	tx.advance(j, reason)
	return nil
}

func (tx *Tx) mayRevive(j *job.Job) error {
	switch {
	case j.Erasing:
		return refusal.State("job %s is being deleted", job.Show(j.ID))
	case j.Cancelling != "":
		return refusal.State("batch %s is being cancelled", job.Show(j.ID))
	case j.DuplicateOf != job.None:
		return refusal.State("job %s is a duplicate of job %s", job.Show(j.ID), job.Show(j.DuplicateOf))
	}
	if j.State.Ended() {
		if holder := tx.keyHolder(j); holder != job.None && holder != j.ID {
			return refusal.State("job %s holds the key of job %s", job.Show(holder), job.Show(j.ID))
		}
	}
	if batch := tx.Job(j.Batch); batch != nil {
		return tx.mayRevive(batch)
	}
	return nil
}

// failIfDamaged ends a job that waits and no longer knows for what.
func (tx *Tx) failIfDamaged(j *job.Job) {
	if j != nil && j.Damaged && j.State != job.Running && !j.State.Ended() {
		tx.FailJob(j, damagedReason, "")
	}
}

// salvage finds out from the other side who depends on a job whose details are
// lost, so that its end blocks none of them. That is rare, so it may read much.
func (tx *Tx) salvage(j *job.Job) {
	j.HasChildren = true
	for _, label := range j.Labels {
		if id, ok := job.BatchOf(label); ok {
			j.Batch = id
		}
	}
	for _, r := range slices.Concat(tx.ScanAll(keyspace.Limit), tx.ScanAll(keyspace.Rate)) {
		if !bytes.Contains(r.Value, j.ID[:]) {
			continue
		}
		g := tx.gate(r.Key)
		if _, holds := withoutID(g.known, j.ID); holds {
			g.release(j.ID)
		}
	}
}
