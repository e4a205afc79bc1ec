package lifecycle

import (
	"github.com/errand/errand/internal/engine/graph"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// A job's change reaches its members and then its children. As much as fits is
// done in the commit of the change; for the rest that commit leaves a due
// record, from which any server goes on.

func propagationKey(id store.ID) string { return keyspace.Propagation + keyspace.Hex(id) }

// propagation is how far a change has come.
type propagation struct {
	Members string `json:",omitzero"` // a cursor
	Edge    string `json:",omitzero"` // the last key done
}

// notifyDependents has j's children and members hear of its change before the Tx commits.
func (tx *Tx) notifyDependents(j *job.Job) {
	if (j.HasChildren || j.Members.Action != 0) && tx.Online() {
		tx.moved = append(tx.moved, j)
	}
}

// propagateAll starts from the beginning for each job, since any earlier change
// that was still on its way is out of date.
func (tx *Tx) propagateAll(moved []*job.Job) {
	seen := make(map[*job.Job]bool, len(moved))
	for _, j := range moved {
		if !seen[j] && !j.Deleted {
			seen[j] = true
			tx.propagate(j, propagation{})
		}
	}
}

// scanCost is what a round trip weighs against the items of a Tx's budget.
const scanCost = 10

func (tx *Tx) propagate(j *job.Job, at propagation) {
	done := tx.propagateToMembers(j, &at) && tx.propagateToChildren(j, &at)
	switch {
	case !done && !j.Propagating:
		tx.NewRecord(propagationKey(j.ID))
		tx.MarkClock()
		fallthrough
	case !done:
		txn.WriteJSON(tx.Tx, propagationKey(j.ID), at, tx.Now)
	case j.Propagating:
		tx.Record(propagationKey(j.ID)).Delete()
	}
	if j.Propagating == done {
		j.Propagating, j.Dirty = !done, true
		tx.countPropagating(j)
	}
	if j.IsBatch {
		tx.batches = append(tx.batches, j)
	}
}

func (tx *Tx) propagateToChildren(j *job.Job, at *propagation) (done bool) {
	if !j.HasChildren {
		return true
	}
	room := txn.Page - tx.spent
	if room <= 0 {
		return false
	}
	// A scan does not see the children that this Tx added, and a later scan may start beyond them,
	// so they are handled now.
	fresh := graph.NewChildren(tx.Tx, j)
	for _, child := range tx.jobsOf(fresh) {
		tx.reconsider(child, j.ID)
	}
	var edges []store.Record
	if j.Version > 0 {
		edges = tx.Scan(edgePrefix(j.ID), at.Edge, room)
	}
	children := keyspace.IDsAtEnd(edges)
	tx.spent += len(fresh) + len(children) + scanCost
	tx.jobsOf(children)
	held := len(tx.Jobs)
	for i, id := range children {
		// A child that goes on reads all its parents, which then guard the commit.
		if len(tx.Jobs)-held > txn.Page {
			tx.spent += txn.Page
			return false
		}
		if child := tx.Job(id); child != nil {
			tx.reconsider(child, j.ID)
		}
		at.Edge = edges[i].Key
	}
	tx.spent += len(tx.Jobs) - held
	return len(edges) < room
}

// ResumePropagations goes on from records that are due.
func (tx *Tx) ResumePropagations(keys []string) {
	for _, key := range keys {
		tx.resumePropagation(key)
	}
}

func (tx *Tx) resumePropagation(key string) {
	at, exists := txn.ReadJSON[propagation](tx.Tx, key)
	if !exists {
		return
	}
	if j := tx.Job(keyspace.IDAtEnd(key)); j != nil && j.Propagating {
		tx.propagate(j, at)
	} else {
		tx.Record(key).Delete()
	}
}
