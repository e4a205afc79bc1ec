package lifecycle

import (
	"fmt"
	"iter"
	"slices"

	"github.com/errand/errand/store"
)

// Members is what a batch knows of its members.
type Members struct {
	Open bool // its own parents and time are behind it, so they may start

	Total, Succeeded, Failed, Cancelled, Skipped int

	spreading int         // members whose change may yet bring others back
	order     memberOrder // still on its way to the members
	gaveUp    bool        // someone gave up on a member, so that the batch would go on
}

// Unfinished returns how many members have not ended.
func (m Members) Unfinished() int { return m.Total - m.Succeeded - m.Failed - m.Cancelled - m.Skipped }

type memberOrder uint8

const (
	cancelMembers memberOrder = iota + 1
	requeueMembers
	giveUpMembers
)

func (tx *txn) openBatch(batch *Job, reason string) {
	batch.Members.Open = true
	tx.enter(batch, Awaiting, 0, reason)
	tx.tell(batch)
	if tx.online() {
		tx.batches = append(tx.batches, batch)
	}
}

// countMember adds j's final state to its batch's counts, or with -1 takes it back.
func (tx *txn) countMember(j *Job, n int) {
	batch := tx.job(j.Batch)
	if batch == nil {
		return
	}
	switch m := &batch.Members; j.State {
	case Succeeded:
		m.Succeeded += n
	case Failed:
		m.Failed += n
	case Cancelled:
		m.Cancelled += n
	case Skipped:
		m.Skipped += n
	}
	tx.touchBatch(batch)
}

// rejoinBatch counts an ended member as unfinished, and reopens its batch if that has ended.
func (tx *txn) rejoinBatch(j *Job, reason string) {
	if batch := tx.job(j.Batch); batch != nil && batch.State.Ended() {
		tx.fail(tx.revive(batch, reason))
	}
	tx.countMember(j, -1)
}

// countSpreading tells j's batch that j.Spreading has flipped.
func (tx *txn) countSpreading(j *Job) {
	batch := tx.job(j.Batch)
	if batch == nil {
		return
	}
	if j.Spreading {
		batch.Members.spreading++
	} else {
		batch.Members.spreading--
	}
	tx.touchBatch(batch)
}

func (tx *txn) touchBatch(batch *Job) {
	batch.changed = true
	if batch.Members.Unfinished() <= 0 {
		tx.batches = append(tx.batches, batch)
	}
}

// endBatch ends a batch if its last member has.
func (tx *txn) endBatch(batch *Job) {
	m := batch.Members
	decided := m.Open || batch.Cancelling != "" || batch.SkippedBy != none || batch.DuplicateOf != none
	if batch.State.Ended() || !decided || m.Unfinished() > 0 || m.spreading > 0 || batch.Spreading {
		return
	}
	switch {
	case batch.Cancelling != "":
		tx.end(batch, Event{State: Cancelled, Reason: batch.Cancelling})
	case !m.Open:
		tx.end(batch, Event{State: Skipped, Reason: batch.lastReason()})
	case m.Failed > 0:
		tx.failJob(batch, fmt.Sprintf("%d of its %d members failed", m.Failed, m.Total), "")
	case m.Cancelled > 0:
		tx.end(batch, Event{State: Cancelled, Reason: fmt.Sprintf("%d of its %d members were cancelled", m.Cancelled, m.Total)})
	case m.Total > 0 && m.Skipped == m.Total && !m.gaveUp:
		tx.end(batch, Event{State: Skipped, Reason: "all its members were skipped"})
	default:
		tx.end(batch, Event{State: Succeeded})
	}
}

func (j *Job) lastReason() string {
	events := j.history.decode()
	if len(events) == 0 {
		return ""
	}
	return events[len(events)-1].Reason
}

func (tx *txn) orderMembers(batch *Job, order memberOrder) {
	batch.Members.order, batch.changed = order, true
	tx.tell(batch)
}

// members returns a page of a batch's stored members, oldest first.
func (tx *txn) members(batch *Job, cursor string, limit int) ([]*Job, string) {
	found, cursor := tx.query(Query{Label: BatchLabel(batch.ID), Order: store.Oldest, Cursor: cursor, Limit: limit})
	for _, stored := range found {
		tx.adopt(stored)
	}
	return tx.jobsOf(ids(found)), cursor
}

// unsuccessfulMembers yields a batch's failed and cancelled members that are not
// deleted. It is unguarded, but a member that ends or comes back rewrites its batch.
func (tx *txn) unsuccessfulMembers(batch *Job) iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		q := Query{Label: BatchLabel(batch.ID), States: slices.Concat(StoredStates("failed"), StoredStates("cancelled")), Limit: page}
		for more := true; more; more = q.Cursor != "" {
			var found []store.Job
			found, q.Cursor = tx.query(q)
			for _, stored := range found {
				if j := Load(stored); !j.Erasing && !yield(j) {
					return
				}
			}
		}
	}
}

// lostMembers reports whether an ended batch has failed or cancelled members, and
// all of them have been deleted or have expired.
func (tx *txn) lostMembers(batch *Job) bool {
	for j := range tx.unsuccessfulMembers(batch) {
		if !j.IsBatch || !tx.lostMembers(j) {
			return false
		}
	}
	return batch.Members.Failed+batch.Members.Cancelled > 0
}

// orderMember leaves a member with something in its way as it is.
func (tx *txn) orderMember(j *Job, order memberOrder) {
	switch unsuccessful := j.State == Failed || j.State == Cancelled; {
	case order == cancelMembers:
		tx.cancel(j, "its batch was cancelled")
	case order == giveUpMembers && unsuccessful:
		_ = tx.giveUp(j, "given up, with the other failures of its batch")
	case order == requeueMembers && (unsuccessful || j.IsBatch && !j.State.Ended()):
		_ = tx.requeue(j, "its batch was requeued")
	}
}

func (tx *txn) spreadToMembers(batch *Job, at *followUp) (done bool) {
	if batch.Members.order == 0 {
		return true
	}
	// A page may be short, as a process's first is, so it reads on while the txn has room.
	for bytes, more := 0, true; more; more = at.Members != "" {
		if tx.spent >= page || bytes >= maxReadBytes/2 {
			return false
		}
		var members []*Job
		members, at.Members = tx.members(batch, at.Members, page-tx.spent)
		tx.spent += len(members) + scanCost
		for _, j := range members {
			bytes += j.Size()
			tx.orderMember(j, batch.Members.order)
		}
	}
	batch.Members.order, batch.changed = 0, true
	return true
}
