package lifecycle

import (
	"maps"
	"slices"

	"github.com/errand/errand/store"
)

// landed reports whether a write of drafts whose reply was lost has happened,
// and if so brings ids in line with it.
func (tx *txn) landed(drafts []*Job, ids []store.ID) (landed bool) {
	all := make([]store.ID, len(drafts))
	for i, draft := range drafts {
		all[i] = draft.ID
	}
	tx.loadJobs(all...)
	for i, draft := range drafts {
		if j := tx.job(draft.ID); j != nil {
			landed, ids[i] = true, j.meant()
		}
	}
	return landed
}

// repeats reports whether a call is a batch that has been stored before: the
// same value, or another with its idempotency key.
func (tx *txn) repeats(c *call) bool {
	root := c.drafts[0]
	if !root.IsBatch {
		return false
	}
	if holder := tx.idempotencyHolder(root); holder != none {
		c.ids[0] = holder
		return true
	}
	c.ids[0] = root.ID
	return tx.job(root.ID) != nil
}

// checkRepeat refuses a batch value that has grown since it was stored, whose
// new members would otherwise be dropped without a word.
func (tx *txn) checkRepeat(c *call) error {
	if c.ids[0] != c.drafts[0].ID {
		return nil
	}
	for _, draft := range c.drafts {
		if !draft.IsBatch {
			continue
		}
		if stored := tx.peek(draft.ID); stored != nil && stored.Members.Total < draft.Members.Total {
			return Refuse(ErrInvalid, "batch %s has grown since it was stored; add to a stored batch with the option InBatch", Show(draft.ID))
		}
	}
	return nil
}

// checkCall refuses a call that does not fit what is stored.
func (tx *txn) checkCall(c *call) error {
	// Only a batch's drafts get their IDs before the call, and so can come twice.
	// That is rare enough to look for among its members only after a conflict.
	var reusable []store.ID
	parents := map[store.ID]bool{}
	for _, j := range slices.Backward(c.drafts) {
		delete(parents, j.ID)
		for _, p := range j.Parents {
			parents[p.ID] = true
		}
		if j.IsBatch || c.graph && tx.repeat && !tx.unsure && c.items <= maxWrite {
			reusable = append(reusable, j.ID)
		}
	}
	tx.loadJobs(slices.AppendSeq(slices.Clip(reusable), maps.Keys(parents))...)
	for _, id := range reusable {
		if j := tx.peek(id); j != nil {
			tx.stillAbsent(c.drafts[0].ID)
			return Refuse(ErrInvalid, "%s %s is already stored; a Batch can be enqueued only once, alone or within another", j.Kind, Show(id))
		}
	}
	for id := range parents {
		if parent := tx.peek(id); parent == nil || parent.Erasing {
			return Refuse(ErrNotFound, "there is no parent job %s; it may have been deleted or have expired", Show(id))
		}
	}
	return tx.checkJoins(c, parents)
}

// stillAbsent fails the txn if a job that it saw absent has been stored since.
func (tx *txn) stillAbsent(id store.ID) {
	if found, _ := tx.query(Query{IDs: []store.ID{id}}); len(found) > 0 {
		tx.fail(store.ErrConflict)
	}
}

// checkJoins refuses new members for a stored batch that has ended, or that they
// would wait for. parents are the stored jobs that the call waits for.
func (tx *txn) checkJoins(c *call, parents map[store.ID]bool) error {
	heldUp := map[store.ID]map[*Job]bool{} // the batches that will wait for each parent
	suspects := map[*Job]bool{}
	for _, j := range c.drafts {
		if !j.Joins {
			continue
		}
		j.Batch = tx.batchMeant(j.Batch)
		batch := tx.job(j.Batch)
		switch {
		case batch == nil || batch.Erasing:
			return Refuse(ErrNotFound, "there is no batch %s", Show(j.Batch))
		case !batch.IsBatch:
			return Refuse(ErrInvalid, "job %s is not a batch", Show(j.Batch))
		case batch.State.Ended():
			return Refuse(ErrState, "batch %s has ended and takes no more members", Show(j.Batch))
		}
		waitsFor := slices.Values(j.parentIDs())
		if j.IsBatch {
			waitsFor = maps.Keys(parents) // its members' too
		}
		for id := range waitsFor {
			parent := tx.peek(id)
			if parent != nil {
				parent = tx.peek(parent.meant())
			}
			// The batch already waits for its own members.
			if parent != nil && parent.Batch != batch.ID {
				if heldUp[parent.ID] == nil {
					heldUp[parent.ID] = map[*Job]bool{}
				}
				heldUp[parent.ID][batch], suspects[batch] = true, true
			}
		}
	}
	for id := range heldUp {
		// Only a parent that waits for others itself can close a cycle.
		if parent := tx.peek(id); parent.State == Awaiting || parent.IsBatch && !parent.State.Ended() {
			tx.loadPending()
		}
	}
	for batch := range suspects {
		if parent := tx.cycle(blocked{job: batch}, heldUp); parent != none {
			return Refuse(ErrInvalid, "a member of batch %s cannot wait for %s, which ends only after that batch: it is a cycle", Show(batch.ID), Show(parent))
		}
	}
	return nil
}

// batchMeant returns the batch that a member which names one should join. A batch that
// no server has looked at takes its key now, or its new members could be void with it.
func (tx *txn) batchMeant(id store.ID) store.ID {
	batch := tx.job(id)
	if batch == nil || !batch.IsBatch {
		return id
	}
	if batch.Unresolved && !batch.HasTakenKeys && batch.HasKeys() {
		if original := tx.takeKeys(batch); original != none {
			return original
		}
		batch.HasTakenKeys, batch.changed = true, true
	}
	return batch.meant()
}
