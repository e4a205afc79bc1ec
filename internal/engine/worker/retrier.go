package worker

import (
	"context"
	"sync"
	"time"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/lifecycle"
)

const (
	concludeTask = "recording outcomes"
	// retryLocked is the wait before another try at an outcome whose job is locked.
	retryLocked = 50 * time.Millisecond
)

// A retrier records the outcomes that an exchange could not, such as that of a job which
// a caller's transaction has locked, so that claims do not wait with them.
type retrier struct {
	*env
	roster *roster
	wake   wake.Signal

	mu      sync.Mutex
	waiting []*Attempt
}

func (r *retrier) run(ctx context.Context) {
	for r.wake.Wait(ctx) {
		r.mu.Lock()
		attempts := r.waiting
		r.waiting = nil
		r.mu.Unlock()

		switch all, answered := r.record(ctx, attempts, r.engine.Conclude); {
		case !answered:
			wake.Sleep(ctx, pollEvery)
		case !all:
			wake.Sleep(ctx, retryLocked)
		}
		r.roster.work.Send()
	}
}

type concluder func(context.Context, []*lifecycle.Outcome) (left []*lifecycle.Outcome, err error)

// record makes one try at some outcomes, and keeps those that are left for another. It
// reports whether it recorded all, and whether the store answered.
func (r *retrier) record(ctx context.Context, attempts []*Attempt, conclude concluder) (all, answered bool) {
	if len(attempts) == 0 {
		return true, true
	}
	outcomes := outcomesOf(attempts)
	answered = r.call(ctx, concludeTask, func(ctx context.Context) (err error) {
		outcomes, err = conclude(ctx, outcomes)
		return err
	})
	left, recorded := splitAttempts(attempts, outcomes)
	r.roster.forget(recorded)
	if len(left) > 0 {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.waiting = append(r.waiting, left...)
		r.wake.Send()
	}
	return len(left) == 0, answered
}
