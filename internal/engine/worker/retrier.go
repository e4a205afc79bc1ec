package worker

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/store"
)

const (
	concludeTask = "recording outcomes"
	// retryLocked is the wait before another try at an outcome whose job is locked.
	retryLocked = 50 * time.Millisecond
	// retriesAtOnce bounds the gates and batches whose outcomes are being tried again.
	retriesAtOnce = 16
)

// A retrier records the outcomes that an exchange could not, so that claims do not wait
// with them. Those of each gate or batch go by themselves: a write that needs a busy
// one may keep losing, and must not hold up the others.
type retrier struct {
	*env
	roster *roster
	wake   wake.Signal

	mu      sync.Mutex
	waiting map[contended][]*Attempt
	trying  map[contended]bool
}

// contended is the gate or batch of an outcome, which other servers write too.
type contended struct {
	gate  string
	batch store.ID
}

func (r *retrier) add(attempts []*Attempt) {
	if len(attempts) == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, a := range attempts {
		j := a.Decode()
		key := contended{gate: cmp.Or(j.LimitKey, j.RateKey)}
		if key.gate == "" {
			key.batch = j.Batch
		}
		r.waiting[key] = append(r.waiting[key], a)
	}
	r.wake.Send()
}

func (r *retrier) run(ctx context.Context) {
	var tries sync.WaitGroup
	defer tries.Wait()
	for r.wake.Wait(ctx) {
		r.mu.Lock()
		for key, attempts := range r.waiting {
			if !r.trying[key] && len(r.trying) < retriesAtOnce {
				r.trying[key] = true
				delete(r.waiting, key)
				tries.Go(func() { r.try(ctx, key, attempts) })
			}
		}
		r.mu.Unlock()
	}
}

func (r *retrier) try(ctx context.Context, key contended, attempts []*Attempt) {
	outcomes := outcomesOf(attempts)
	answered := r.call(ctx, concludeTask, func(ctx context.Context) (err error) {
		outcomes, err = r.engine.Conclude(ctx, outcomes)
		return err
	})
	left, recorded := splitAttempts(attempts, outcomes)
	r.roster.forget(recorded)
	r.add(left)
	if !answered {
		wake.Sleep(ctx, pollEvery)
	} else if len(left) > 0 {
		wake.Sleep(ctx, retryLocked)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.trying, key)
	r.wake.Send()
}
