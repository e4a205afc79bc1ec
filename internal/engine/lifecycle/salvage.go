package lifecycle

import (
	"bytes"
	"slices"
)

// failIfDamaged ends a job that waits and no longer knows for what.
func (tx *txn) failIfDamaged(j *Job) {
	if j != nil && j.Damaged && j.State != Running && !j.State.Ended() {
		tx.failJob(j, damagedReason, "")
	}
}

// salvage finds out from the other side who depends on a job whose details are
// lost, so that its end blocks none of them. That is rare, so it may read much.
func (tx *txn) salvage(j *Job) {
	j.HasChildren = true
	for _, label := range j.Labels {
		if id := idAtEnd(label); label == BatchLabel(id) {
			j.Batch = id
		}
	}
	for _, r := range slices.Concat(tx.scanAll(limitPrefix), tx.scanAll(ratePrefix)) {
		if !bytes.Contains(r.Value, j.ID[:]) {
			continue
		}
		g := tx.gate(r.Key)
		if _, holds := withoutID(g.known, j.ID); holds {
			g.release(j.ID)
		}
	}
}
