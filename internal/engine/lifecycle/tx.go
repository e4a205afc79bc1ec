package lifecycle

import (
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// Tx is a [txn.Tx] with the work that its rules have set off.
type Tx struct {
	*txn.Tx
	gates   map[string]*gate
	toPump  []*gate
	moved   []*job.Job // Their children or members must hear of a change.
	batches []*job.Job // These may have ended.
	spent   int        // counts the items of such work that it has taken on
	pending pending
}

// offline returns a Tx that fails at its first need of the store. Clearing Err readies it for another job.
func offline(now store.Time) *Tx { return &Tx{Tx: &txn.Tx{Now: now}} }

// settle does what the rules of a Tx have set off, until nothing more follows.
// Batches come last, when their counts are at rest.
func (tx *Tx) settle() {
	for tx.Err == nil {
		switch {
		case len(tx.moved) > 0:
			moved := tx.moved
			tx.moved = nil
			tx.propagateAll(moved)
		case len(tx.toPump) > 0:
			tx.pump()
		case len(tx.batches) > 0:
			batch := tx.batches[0]
			tx.batches = tx.batches[1:]
			tx.endBatch(batch)
		default:
			tx.saveGates()
			return
		}
	}
}

// jobsOf returns those of the jobs that exist, prefetched.
func (tx *Tx) jobsOf(ids []store.ID) []*job.Job {
	tx.LoadJobs(ids...)
	jobs := make([]*job.Job, 0, len(ids))
	for _, id := range ids {
		if j := tx.Peek(id); j != nil {
			j.Guarded = true
			jobs = append(jobs, j)
		}
	}
	tx.prefetch(jobs)
	return jobs
}

// prefetch reads, in two round trips, what ending or advancing jobs will need.
func (tx *Tx) prefetch(jobs []*job.Job) {
	var related []store.ID
	var keys []string
	for _, j := range jobs {
		if j.Batch != job.None {
			related = append(related, j.Batch)
		}
		keys = appendKeys(appendGates(keys, j), j)
	}
	tx.LoadJobs(related...)
	tx.LoadRecords(keys...)
}

// reread returns jobs that were read before the Tx. The first try trusts that read.
func (tx *Tx) reread(stored []store.Job) []*job.Job {
	if !tx.Repeat {
		tx.Adopt(stored...)
	}
	return tx.jobsOf(job.IDs(stored))
}

// splitStored divides stored jobs into groups that each fit a commit.
func splitStored(jobs []store.Job) [][]store.Job {
	return txn.Split(jobs, func(j store.Job) (int, int) { return 1, len(j.Meta) })
}
