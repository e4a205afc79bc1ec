package lifecycle

import (
	"context"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/store"
)

// A lone job that an idle server in this process would claim at once is stored
// as claimed by it, which saves a round trip and a sync.

// Taker reserves a worker for a job of a lane, or returns nil. take must then be
// called, with the job as stored, or with nil if it was not.
type Taker func(store.Lane) (owner store.ID, take func(*store.Job))

// OfferTo has lone jobs offered to t until stop is called, unless another
// server of this engine is getting them.
func (e *Engine) OfferTo(t Taker) (stop func()) {
	e.taker.CompareAndSwap(nil, &t)
	return func() { e.taker.CompareAndSwap(&t, nil) }
}

// insert stores plain jobs and has servers learn of them.
func (e *Engine) insert(ctx context.Context, jobs []store.Job) error {
	var take func(*store.Job)
	if t := e.taker.Load(); t != nil && len(jobs) == 1 && jobs[0].State == job.Enqueued {
		jobs[0].Owner, take = (*t)(jobs[0].Lane)
		if take != nil {
			jobs[0].State, jobs[0].Claims = job.Running, 1
		}
	}
	err := e.Store.Insert(ctx, jobs)
	switch {
	case take != nil && err != nil:
		take(nil) // If it was stored after all, the server finds it and hands it back.
	case take != nil:
		jobs[0].Version, jobs[0].Was = 1, job.Running
		take(&jobs[0])
	case err == nil:
		e.Announce(jobs)
	}
	return err
}
