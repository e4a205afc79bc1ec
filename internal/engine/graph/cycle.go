package graph

import (
	"cmp"
	"slices"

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

// HeldUp has, for each of some parents, the jobs that are about to wait for it.
type HeldUp map[store.ID]map[*job.Job]bool

// A Finder looks for jobs that would wait for themselves.
type Finder struct {
	*txn.Tx
	// These have the jobs that their parents know nothing of yet.
	pending         map[store.ID]*job.Job
	pendingChildren map[store.ID][]*job.Job // of a parent, or of a batch that has yet to open
}

// AddPending has the finder take into account a job that has no edges yet.
func (tx *Finder) AddPending(j *job.Job) {
	if tx.pending == nil {
		tx.pending, tx.pendingChildren = map[store.ID]*job.Job{}, map[store.ID][]*job.Job{}
	}
	tx.pending[j.ID] = j
	for _, id := range append(j.ParentIDs(), j.Batch) {
		tx.pendingChildren[id] = append(tx.pendingChildren[id], j)
	}
}

// Cycle returns a parent that is about to hold a batch up and cannot end before it, if any.
func (tx *Finder) Cycle(batch *job.Job, heldUp HeldUp) store.ID {
	return tx.cycle(blocked{job: batch}, heldUp)
}

func (tx *Finder) cycle(from blocked, heldUp HeldUp) store.ID {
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
		if outer := cmp.Or(tx.Peek(b.job.Batch), tx.pending[b.job.Batch]); outer != nil {
			queue = append(queue, blocked{job: outer})
		}
		for _, child := range append(tx.peekChildren(b.job), tx.pendingChildren[b.job.ID]...) {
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

// Cyclic stands in for a parent that turned out to wait for its own child.
var Cyclic = store.ID{1}

// BreakCycles is for parents that no call could check, because a key chose them or the child
// was unresolved. A child that would wait for itself is skipped.
func (tx *Finder) BreakCycles(child *job.Job, parents []job.Parent) {
	heldUp := HeldUp{}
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
		parents[i] = job.Parent{ID: Cyclic, When: job.NoOverlap}
		delete(heldUp, id)
	}
}

// peekChildren returns all of j's children, without guarding the commit by them.
func (tx *Finder) peekChildren(j *job.Job) (children []*job.Job) {
	if !j.HasChildren {
		return nil
	}
	all := keyspace.IDsAtEnd(tx.ScanAll(keyspace.OfJob(j.ID, keyspace.Edge)))
	tx.LoadJobs(all...)
	for _, id := range append(all, NewChildren(tx.Tx, j)...) {
		if child := tx.Peek(id); child != nil {
			children = append(children, child)
		}
	}
	return children
}

// NewChildren returns the children that tx gave to j.
func NewChildren(tx *txn.Tx, j *job.Job) (children []store.ID) {
	for _, key := range tx.Written(keyspace.OfJob(j.ID, keyspace.Edge)) {
		children = append(children, keyspace.IDAtEnd(key))
	}
	return children
}
