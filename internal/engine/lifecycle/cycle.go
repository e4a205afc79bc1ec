package lifecycle

import (
	"cmp"
	"slices"
	"time"

	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// blocked is a job that cannot end yet.
type blocked struct {
	job   *job.Job
	start bool // It cannot even start, so neither can its members.
}

// cycle returns a job that is about to hold another up and cannot end before it, if any.
func (tx *Tx) cycle(from blocked, heldUp map[store.ID]map[*job.Job]bool) store.ID {
	seen := map[store.ID]bool{}
	for queue := []blocked{from}; len(queue) > 0; queue = queue[1:] {
		b := queue[0]
		if start, ok := seen[b.job.ID]; ok && (start || !b.start) {
			continue
		}
		seen[b.job.ID] = b.start
		if heldUp[b.job.ID][from.job] {
			return b.job.ID
		}
		// The guard stops two calls from closing a cycle between them.
		b.job.Guarded = b.job.Guarded || len(seen) <= txn.Page
		for other := range heldUp[b.job.ID] {
			queue = append(queue, blocked{job: other})
		}
		if outer := cmp.Or(tx.Peek(b.job.Batch), tx.pending.byID[b.job.Batch]); outer != nil {
			queue = append(queue, blocked{job: outer})
		}
		for _, child := range append(tx.peekChildren(b.job), tx.pending.children[b.job.ID]...) {
			if b.start || child.Batch != b.job.ID {
				queue = append(queue, blocked{child, true})
			}
		}
	}
	// An unresolved member has no edge from its batch yet.
	for id, waiting := range heldUp {
		for j := tx.Peek(id); j != nil && waiting[from.job]; j = tx.Peek(j.Batch) {
			if seen[j.ID] {
				return id
			}
		}
	}
	return job.None
}

// cyclic stands in for a parent that turned out to wait for its own child.
var cyclic = store.ID{1}

// breakLateCycles is for a job that gets its edges after others began to wait for it.
func (tx *Tx) breakLateCycles(j *job.Job) {
	if j.HasChildren {
		tx.breakCycles(j, j.Parents)
	}
}

// breakCycles is for parents that no call could check, since a key put them in
// start or the child was unresolved. A child that would wait for itself is skipped.
func (tx *Tx) breakCycles(child *job.Job, parents []job.Parent) {
	heldUp := map[store.ID]map[*job.Job]bool{}
	for _, p := range parents {
		if parent := tx.Peek(p.ID); parent != nil && parent.State != job.Succeeded {
			heldUp[p.ID] = map[*job.Job]bool{child: true}
		}
	}
	for len(heldUp) > 0 {
		id := tx.cycle(blocked{child, true}, heldUp)
		i := slices.IndexFunc(parents, func(p job.Parent) bool { return p.ID == id })
		if i < 0 {
			return
		}
		parents[i] = job.Parent{ID: cyclic, When: job.NoOverlap}
		delete(heldUp, id)
	}
}

// peekChildren returns all of j's children, without guarding the commit by them.
func (tx *Tx) peekChildren(j *job.Job) (children []*job.Job) {
	if !j.HasChildren {
		return nil
	}
	all := keyspace.IDsAtEnd(tx.ScanAll(edgePrefix(j.ID)))
	tx.LoadJobs(all...)
	for _, id := range append(all, tx.newChildren(j)...) {
		if child := tx.Peek(id); child != nil {
			children = append(children, child)
		}
	}
	return children
}

// pending holds the jobs that their parents know nothing of yet: those that are
// unresolved, and the drafts of a stage that is committed.
type pending struct {
	byID     map[store.ID]*job.Job
	children map[store.ID][]*job.Job // of a parent, or of a batch that has yet to open
}

func (p *pending) add(j *job.Job) {
	p.byID[j.ID] = j
	for _, id := range append(j.ParentIDs(), j.Batch) {
		p.children[id] = append(p.children[id], j)
	}
}

// loadPending has cycle take pending jobs into account. There are seldom many. A job
// goes from a stage to unresolved to having edges, so reading in that order misses none.
func (tx *Tx) loadPending() {
	if tx.pending.byID != nil {
		return
	}
	tx.pending = pending{map[store.ID]*job.Job{}, map[store.ID][]*job.Job{}}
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
				tx.pending.add(draft)
			}
			after = parts[0].Key
		}
	}
	// An unresolved job is due from its start, by the estimate of another process.
	const clockError = 100 * time.Millisecond
	for stored := range tx.ListAll(txn.DueBy(tx.Now.Add(clockError))) {
		if stored.State == job.Awaiting {
			tx.pending.add(job.Load(stored))
		}
	}
}
