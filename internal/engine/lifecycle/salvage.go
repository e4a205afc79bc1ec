package lifecycle

import (
	"bytes"
	"slices"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
)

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
