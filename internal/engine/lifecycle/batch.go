package lifecycle

import (
	"fmt"
	"iter"
	"slices"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

func (tx *Tx) openBatch(batch *job.Job, reason string) {
	batch.Members.Open = true
	tx.enter(batch, job.Awaiting, 0, reason)
	tx.notifyDependents(batch)
	if tx.Online() {
		tx.batches = append(tx.batches, batch)
	}
}

// countEnd adds j's final state to its batch's counts.
func (tx *Tx) countEnd(j *job.Job) {
	if tx.batchIsBusy(j.Batch) {
		tx.note(keyspace.BatchNote, keyspace.Hex(j.Batch), entry{event: uint8(j.State)})
	} else {
		tx.countInto(j.Batch, j.State, +1)
	}
}

// countInto adds n to a batch's count of a state. The count is below zero for a moment
// if a member is requeued while its end is still in a note.
func (tx *Tx) countInto(id store.ID, state store.State, n int) {
	batch := tx.Job(id)
	if batch == nil {
		return
	}
	switch m := &batch.Members; state {
	case job.Succeeded:
		m.Succeeded += n
	case job.Failed:
		m.Failed += n
	case job.Cancelled:
		m.Cancelled += n
	case job.Skipped:
		m.Skipped += n
	}
	tx.touchBatch(batch)
}

// rejoinBatch counts an ended member as unfinished, and reopens its batch if that has ended.
func (tx *Tx) rejoinBatch(j *job.Job, reason string) {
	if batch := tx.Job(j.Batch); batch != nil && batch.State.Ended() {
		tx.Fail(tx.revive(batch, reason))
	}
	tx.countInto(j.Batch, j.State, -1)
}

// countPropagating tells j's batch that j.Propagating has flipped.
func (tx *Tx) countPropagating(j *job.Job) {
	batch := tx.Job(j.Batch)
	if batch == nil {
		return
	}
	if j.Propagating {
		batch.Members.Propagating++
	} else {
		batch.Members.Propagating--
	}
	tx.touchBatch(batch)
}

func (tx *Tx) touchBatch(batch *job.Job) {
	batch.Dirty = true
	if batch.Members.Unfinished() <= 0 {
		tx.batches = append(tx.batches, batch)
	}
}

// endBatch ends a batch if its last member has.
func (tx *Tx) endBatch(batch *job.Job) {
	m := batch.Members
	decided := m.Open || batch.Cancelling != "" || batch.SkippedBy != job.None || batch.DuplicateOf != job.None
	if batch.State.Ended() || !decided || m.Unfinished() > 0 || m.Propagating > 0 || batch.Propagating {
		return
	}
	switch {
	case batch.Cancelling != "":
		tx.end(batch, job.Event{State: job.Cancelled, Reason: batch.Cancelling})
	case !m.Open:
		tx.end(batch, job.Event{State: job.Skipped, Reason: batch.LastReason()})
	case m.Failed > 0:
		tx.FailJob(batch, fmt.Sprintf("%d of its %d members failed", m.Failed, m.Total), "")
	case m.Cancelled > 0:
		tx.end(batch, job.Event{State: job.Cancelled, Reason: fmt.Sprintf("%d of its %d members were cancelled", m.Cancelled, m.Total)})
	case m.Total > 0 && m.Skipped == m.Total && !m.GaveUp:
		tx.end(batch, job.Event{State: job.Skipped, Reason: "all its members were skipped"})
	default:
		tx.end(batch, job.Event{State: job.Succeeded})
	}
}

func (tx *Tx) actOnMembers(batch *job.Job, action job.MemberAction) {
	batch.Members.Action, batch.Dirty = action, true
	tx.notifyDependents(batch)
}

// members returns a page of a batch's stored members, oldest first.
func (tx *Tx) members(batch *job.Job, cursor string, limit int) ([]*job.Job, string) {
	found, cursor := tx.List(txn.Matching(job.BatchLabel(batch.ID), store.Filter{Order: store.Oldest}), cursor, limit)
	tx.Adopt(found...)
	return tx.jobsOf(job.IDs(found)), cursor
}

// unsuccessfulMembers yields a batch's failed and cancelled members that are not
// deleted. It is unguarded, but a member of an ended batch cannot change without rewriting it.
func (tx *Tx) unsuccessfulMembers(batch *job.Job) iter.Seq[*job.Job] {
	return func(yield func(*job.Job) bool) {
		unsuccessful := store.Filter{States: slices.Concat(job.StoredStates("failed"), job.StoredStates("cancelled"))}
		for stored := range tx.ListAll(txn.Matching(job.BatchLabel(batch.ID), unsuccessful)) {
			if j := job.Load(stored); !j.Erasing && !yield(j) {
				return
			}
		}
	}
}

// lostMembers reports whether an ended batch has failed or cancelled members, and
// all of them have been deleted or have expired.
func (tx *Tx) lostMembers(batch *job.Job) bool {
	for j := range tx.unsuccessfulMembers(batch) {
		if !j.IsBatch || !tx.lostMembers(j) {
			return false
		}
	}
	return batch.Members.Failed+batch.Members.Cancelled > 0
}

// actOnMember applies a batch's action to one member. A member that refuses it stays as it is.
func (tx *Tx) actOnMember(j *job.Job, action job.MemberAction) {
	switch unsuccessful := j.State == job.Failed || j.State == job.Cancelled; {
	case action == job.CancelMembers:
		tx.Cancel(j, "its batch was cancelled")
	case action == job.GiveUpMembers && unsuccessful:
		_ = tx.giveUp(j, "given up, with the other failures of its batch")
	case action == job.RequeueMembers && (unsuccessful || j.IsBatch && !j.State.Ended()):
		_ = tx.requeue(j, "its batch was requeued")
	}
}

func (tx *Tx) propagateToMembers(batch *job.Job, at *propagation) (done bool) {
	if batch.Members.Action == 0 {
		return true
	}
	// A page may be short, as a process's first is, so it reads on while the Tx has room.
	for bytes, more := 0, true; more; more = at.Members != "" {
		if tx.spent >= txn.Page || bytes >= txn.MaxReadBytes/2 {
			return false
		}
		var members []*job.Job
		members, at.Members = tx.members(batch, at.Members, txn.Page-tx.spent)
		tx.spent += len(members) + scanCost
		for _, j := range members {
			bytes += j.Size()
			tx.actOnMember(j, batch.Members.Action)
		}
	}
	batch.Members.Action, batch.Dirty = 0, true
	return true
}

// giveUp makes a member Skipped, so that its batch can succeed without it. For a
// batch that has ended, it does so with each failed or cancelled member.
func (tx *Tx) giveUp(j *job.Job, reason string) error {
	switch {
	case j.IsBatch:
		return tx.giveUpMembers(j, reason)
	case tx.Job(j.Batch) == nil:
		return refusal.State("job %s is in no batch; cancel or delete it instead", job.Show(j.ID))
	case j.State == job.Running || j.Unresolved:
		return refusal.State("job %s is %s; cancel it first", job.Show(j.ID), job.StateName(j.State))
	case j.State == job.Succeeded || j.State == job.Skipped:
		return refusal.State("job %s has ended as %s, and does not hold its batch back", job.Show(j.ID), job.StateName(j.State))
	}
	if err := tx.mayRevive(j); err != nil {
		return err
	}
	if j.State.Ended() {
		tx.rejoinBatch(j, "a member was given up")
	}
	j.SkippedBy, tx.Job(j.Batch).Members.GaveUp = job.None, true
	tx.end(j, job.Event{State: job.Skipped, Reason: reason})
	return nil
}

func (tx *Tx) giveUpMembers(batch *job.Job, reason string) error {
	m := &batch.Members
	switch {
	case !batch.State.Ended():
		return refusal.State("batch %s has not ended; give up on its members one by one", job.Show(batch.ID))
	case m.Failed+m.Cancelled == 0:
		return refusal.State("batch %s has no failed or cancelled member", job.Show(batch.ID))
	}
	if err := tx.mayRevive(batch); err != nil {
		return err
	}
	// The members that are gone cannot tell the batch themselves.
	stored := map[store.State]int{}
	for j := range tx.unsuccessfulMembers(batch) {
		stored[j.State]++
	}
	m.Skipped += m.Failed - stored[job.Failed] + m.Cancelled - stored[job.Cancelled]
	m.Failed, m.Cancelled, m.GaveUp = stored[job.Failed], stored[job.Cancelled], true
	tx.Fail(tx.revive(batch, reason))
	tx.actOnMembers(batch, job.GiveUpMembers)
	return nil
}
