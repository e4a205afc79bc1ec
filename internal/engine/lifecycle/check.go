package lifecycle

import (
	"maps"
	"slices"
	"time"

	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/graph"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// landed reports whether a write of drafts whose reply was lost has happened,
// and if so brings ids in line with it.
func (tx *Tx) landed(drafts []*job.Job, ids []store.ID) (landed bool) {
	all := make([]store.ID, len(drafts))
	for i, draft := range drafts {
		all[i] = draft.ID
	}
	tx.LoadJobs(all...)
	for i, draft := range drafts {
		if j := tx.Job(draft.ID); j != nil {
			landed, ids[i] = true, j.Meant()
		}
	}
	return landed
}

// repeats reports whether a call is a batch that has been stored before: the
// same value, or another with its idempotency key.
func (tx *Tx) repeats(c *call) bool {
	root := c.drafts[0]
	if !root.IsBatch {
		return false
	}
	if holder := tx.idempotencyHolder(root); holder != job.None {
		c.ids[0] = holder
		return true
	}
	c.ids[0] = root.ID
	return tx.Job(root.ID) != nil
}

// checkRepeat refuses a batch value that has grown since it was stored, whose
// new members would otherwise be dropped without a word.
func (tx *Tx) checkRepeat(c *call) error {
	if c.ids[0] != c.drafts[0].ID {
		return nil
	}
	for _, draft := range c.drafts {
		if !draft.IsBatch {
			continue
		}
		if stored := tx.Peek(draft.ID); stored != nil && stored.Members.Total < draft.Members.Total {
			return refusal.Invalid("batch %s has grown since it was stored; add to a stored batch with the option InBatch", job.Show(draft.ID))
		}
	}
	return nil
}

// checkCall refuses a call that does not fit what is stored.
func (tx *Tx) checkCall(c *call) error {
	// Only a batch's drafts get their IDs before the call, and so can come twice.
	// That is rare enough to look for among its members only after a conflict.
	var reusable []store.ID
	parents := map[store.ID]bool{}
	for _, j := range slices.Backward(c.drafts) {
		delete(parents, j.ID)
		for _, p := range j.Parents {
			parents[p.ID] = true
		}
		if j.IsBatch || c.graph && tx.Repeat && !tx.Unsure && c.Items <= txn.MaxWrite {
			reusable = append(reusable, j.ID)
		}
	}
	tx.LoadJobs(slices.AppendSeq(slices.Clip(reusable), maps.Keys(parents))...)
	for _, id := range reusable {
		if j := tx.Peek(id); j != nil {
			tx.stillAbsent(c.drafts[0].ID)
			return refusal.Invalid("%s %s is already stored; a Batch can be enqueued only once, alone or within another", j.Kind, job.Show(id))
		}
	}
	for id := range parents {
		if parent := tx.Peek(id); parent == nil || parent.Erasing {
			return refusal.NotFound("there is no parent job %s; it may have been deleted or have expired", job.Show(id))
		}
	}
	return tx.checkJoins(c, parents)
}

// stillAbsent fails the Tx if a job that it saw absent has been stored since.
func (tx *Tx) stillAbsent(id store.ID) {
	if len(tx.Fetch(false, id)) > 0 {
		tx.Fail(store.ErrConflict)
	}
}

// checkJoins refuses new members for a stored batch that has ended, or that they
// would wait for. parents are the stored jobs that the call waits for.
func (tx *Tx) checkJoins(c *call, parents map[store.ID]bool) error {
	heldUp := graph.HeldUp{}
	suspects := map[*job.Job]bool{}
	for _, j := range c.drafts {
		if !j.Joins {
			continue
		}
		j.Batch = tx.batchMeant(j.Batch)
		batch := tx.Job(j.Batch)
		switch {
		case batch == nil || batch.Erasing:
			return refusal.NotFound("there is no batch %s", job.Show(j.Batch))
		case !batch.IsBatch:
			return refusal.Invalid("job %s is not a batch", job.Show(j.Batch))
		case batch.State.Ended():
			return refusal.State("batch %s has ended and takes no more members", job.Show(j.Batch))
		}
		waitsFor := slices.Values(j.ParentIDs())
		if j.IsBatch {
			waitsFor = maps.Keys(parents) // Its members' parents count too.
		}
		for id := range waitsFor {
			parent := tx.Peek(id)
			if parent != nil {
				parent = tx.Peek(parent.Meant())
			}
			// The batch already waits for its own members.
			if parent != nil && parent.Batch != batch.ID {
				if heldUp[parent.ID] == nil {
					heldUp[parent.ID] = map[*job.Job]bool{}
				}
				heldUp[parent.ID][batch], suspects[batch] = true, true
			}
		}
	}
	finder := &graph.Finder{Tx: tx.Tx}
	for id := range heldUp {
		// Only a parent that waits for others itself can close a cycle.
		if parent := tx.Peek(id); parent.State == job.Awaiting || parent.IsBatch && !parent.State.Ended() {
			tx.loadPending(finder)
			break
		}
	}
	for batch := range suspects {
		if parent := finder.Cycle(batch, heldUp); parent != job.None {
			return refusal.Invalid("a member of batch %s cannot wait for %s, which ends only after that batch: it is a cycle", job.Show(batch.ID), job.Show(parent))
		}
	}
	return nil
}

// batchMeant returns the batch that a member which names one should join. A batch that
// no server has looked at takes its key now, or its new members could be void with it.
func (tx *Tx) batchMeant(id store.ID) store.ID {
	batch := tx.Job(id)
	if batch == nil || !batch.IsBatch {
		return id
	}
	if batch.Unresolved && !batch.HasTakenKeys && batch.HasKeys() {
		if original := tx.takeKeys(batch); original != job.None {
			return original
		}
		batch.HasTakenKeys, batch.Dirty = true, true
	}
	return batch.Meant()
}

// loadPending has a finder take into account the jobs that their parents know nothing of
// yet. There are seldom many. A job goes from a committed stage to unresolved to having
// edges, so reading in that order misses none.
func (tx *Tx) loadPending(f *graph.Finder) {
	for _, r := range tx.ScanAll(keyspace.Stage) {
		if s, _ := codec.Sound[stage](r.Value); !s.Committed {
			continue
		}
		for after := ""; ; {
			parts := tx.Scan(stagePartPrefix(r.Key), after, 1)
			if len(parts) == 0 {
				break
			}
			drafts, _ := job.DecodeDrafts(parts[0].Value) // A damaged part makes no jobs.
			for _, draft := range drafts {
				draft.Args = nil
				f.AddPending(draft)
			}
			after = parts[0].Key
		}
	}
	// An unresolved job is due from its start, by the estimate of another process.
	const clockError = 100 * time.Millisecond
	for stored := range tx.ListAll(txn.DueBy(tx.Now.Add(clockError))) {
		if stored.State == job.Awaiting {
			f.AddPending(job.Load(stored))
		}
	}
}
