package lifecycle

import (
	"sync"
	"time"

	"github.com/errand/errand/store"
)

// distrustFor is how long batches are read afresh after a conflict, since
// another server is then likely to be counting in them too.
const distrustFor = time.Second

// recentBatches holds the batches as this process last wrote them. Each group of
// outcomes rewrites their batch, and starting from here saves it a read. Like any
// read it is guarded by the commit.
type recentBatches struct {
	mu       sync.Mutex
	jobs     []store.Job
	distrust time.Time
}

func (r *recentBatches) offer(tx *Tx) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if tx.Repeat {
		r.jobs, r.distrust = nil, time.Now().Add(distrustFor)
	}
	tx.Adopt(r.jobs...)
}

// remember takes the batches of a committed txn.
func (r *recentBatches) remember(tx *Tx) {
	var jobs []store.Job
	for _, j := range tx.Jobs {
		if j.IsBatch && j.Dirty && !j.Deleted && !j.State.Ended() {
			written := j.Stored()
			written.Version, written.Was, written.Args = j.Version+1, j.State, nil
			jobs = append(jobs, written)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.jobs = nil
	if len(jobs) > 0 && time.Now().After(r.distrust) {
		r.jobs = jobs
	}
}
