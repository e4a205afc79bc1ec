package lifecycle

import (
	"context"
	"sync/atomic"

	"github.com/errand/errand/store"
)

// A lone job that an idle server in this process would claim at once is stored
// as claimed by it, which saves a round trip and a sync.

// Taker reserves a worker for a job of a lane, or returns nil. take must then be
// called, with the job as stored, or with nil if it was not.
type Taker func(store.Lane) (owner store.ID, take func(*store.Job))

type handoff struct{ taker atomic.Pointer[Taker] }

// OfferTo has lone jobs offered to t until stop is called, unless another
// server of this engine is getting them.
func (e *Engine) OfferTo(t Taker) (stop func()) {
	e.handoff.taker.CompareAndSwap(nil, &t)
	return func() { e.handoff.taker.CompareAndSwap(&t, nil) }
}

// insert stores plain jobs and has servers learn of them.
func (e *Engine) insert(ctx context.Context, jobs []store.Job) error {
	var take func(*store.Job)
	if t := e.handoff.taker.Load(); t != nil && len(jobs) == 1 && jobs[0].State == Enqueued {
		jobs[0].Owner, take = (*t)(jobs[0].Lane)
		if take != nil {
			jobs[0].State, jobs[0].Claims = Running, 1
		}
	}
	err := e.Store.Insert(ctx, jobs)
	switch {
	case take != nil && err != nil:
		take(nil) // if it was stored after all, the server finds it a stray
	case take != nil:
		jobs[0].Version, jobs[0].Was = 1, Running
		take(&jobs[0])
	case err == nil:
		e.Announce(jobs)
	}
	return err
}
