package lifecycle

import (
	"slices"
	"strings"

	"github.com/errand/errand/store"
)

// A job's change reaches its members and then its children. As much as fits is
// done in the commit of the change; for the rest that commit leaves a due
// record, from which any server goes on.

const followUpPrefix = "follow/"

func followUpKey(id store.ID) string { return followUpPrefix + hexID(id) }

// followUp is how far a change has spread.
type followUp struct {
	Members string `json:",omitzero"` // a cursor
	Edge    string `json:",omitzero"` // the last key done
}

// tell has j's children and members hear of its change before the txn commits.
func (tx *txn) tell(j *Job) {
	if (j.HasChildren || j.Members.order != 0) && tx.online() {
		tx.moved = append(tx.moved, j)
	}
}

// spreadAll starts from the beginning for each job, since any earlier change
// that was still spreading is out of date.
func (tx *txn) spreadAll(moved []*Job) {
	seen := make(map[*Job]bool, len(moved))
	for _, j := range moved {
		if !seen[j] && !j.deleted {
			seen[j] = true
			tx.spread(j, followUp{})
		}
	}
}

// scanCost is what a round trip weighs against the items of a txn's budget.
const scanCost = 10

func (tx *txn) spread(j *Job, at followUp) {
	done := tx.spreadToMembers(j, &at) && tx.spreadToChildren(j, &at)
	switch {
	case !done && !j.Spreading:
		tx.newRecord(followUpKey(j.ID))
		tx.markClock()
		fallthrough
	case !done:
		writeJSON(tx, followUpKey(j.ID), at, tx.now)
	case j.Spreading:
		tx.record(followUpKey(j.ID)).delete()
	}
	if j.Spreading == done {
		j.Spreading, j.changed = !done, true
		tx.countSpreading(j)
	}
	if j.IsBatch {
		tx.batches = append(tx.batches, j)
	}
}

func (tx *txn) spreadToChildren(j *Job, at *followUp) (done bool) {
	if !j.HasChildren {
		return true
	}
	room := page - tx.spent
	if room <= 0 {
		return false
	}
	// No scan sees the new ones, and the next may start beyond them.
	fresh := tx.newChildren(j)
	for _, child := range tx.jobsOf(fresh) {
		tx.reconsider(child, j.ID)
	}
	var edges []store.Record
	if j.Version > 0 {
		edges = tx.scan(edgePrefix(j.ID), at.Edge, room)
	}
	children := make([]store.ID, len(edges))
	for i, edge := range edges {
		children[i] = idAtEnd(edge.Key)
	}
	tx.spent += len(fresh) + len(children) + scanCost
	tx.jobsOf(children)
	held := len(tx.jobs)
	for i, id := range children {
		// A child that goes on reads all its parents, which then guard the commit.
		if len(tx.jobs)-held > page {
			tx.spent += page
			return false
		}
		if child := tx.job(id); child != nil {
			tx.reconsider(child, j.ID)
		}
		at.Edge = edges[i].Key
	}
	tx.spent += len(tx.jobs) - held
	return len(edges) < room
}

// newChildren returns the children that this txn gave to j.
func (tx *txn) newChildren(j *Job) []store.ID {
	var keys []string
	prefix := edgePrefix(j.ID)
	for key, r := range tx.records {
		if r.changed && r.exists && strings.HasPrefix(key, prefix) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	children := make([]store.ID, len(keys))
	for i, key := range keys {
		children[i] = idAtEnd(key)
	}
	return children
}

// resumeFollowUp goes on from a due record.
func (tx *txn) resumeFollowUp(key string) {
	at, exists := readJSON[followUp](tx, key)
	if !exists {
		return
	}
	if j := tx.job(idAtEnd(key)); j != nil && j.Spreading {
		tx.spread(j, at)
	} else {
		tx.record(key).delete()
	}
}
