package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"
)

var errGraceOver = errors.New("the shutdown budget is nearly spent")

func graceWithin(timeout time.Duration) time.Duration { return timeout - timeout/10 }

// A shutdown is the clock that services stop by. Its contexts exist from the
// start, so that services can hold them, and end in the order listed.
type shutdown struct {
	timeout time.Duration

	grace   context.Context // When it ends, work is cancelled instead of finished.
	inOrder context.Context // When it ends, the remaining services stop all at once.
	budget  context.Context // When it ends, the host stops waiting.

	endGrace, endOrder, endBudget context.CancelCauseFunc
}

func newShutdown(parent context.Context, timeout time.Duration) *shutdown {
	s := &shutdown{timeout: cmp.Or(timeout, DefaultShutdownTimeout)}
	s.budget, s.endBudget = context.WithCancelCause(parent)
	s.inOrder, s.endOrder = context.WithCancelCause(s.budget)
	s.grace, s.endGrace = context.WithCancelCause(s.inOrder)
	return s
}

// stop ends the units, last first, and returns an error for each that overstays.
func (s *shutdown) stop(units []*unit, log *slog.Logger) error {
	spent := fmt.Errorf("the shutdown budget of %v is spent", s.timeout)
	defer time.AfterFunc(graceWithin(s.timeout), func() { s.endGrace(errGraceOver) }).Stop()
	// One stuck service must not deny the earlier ones all chance to stop.
	defer time.AfterFunc(s.timeout-s.timeout/20, func() { s.endOrder(errGraceOver) }).Stop()
	defer time.AfterFunc(s.timeout, func() { s.endBudget(spent) }).Stop()

	for _, u := range slices.Backward(units) {
		u.cancel()
		if s.inOrder.Err() == nil && !u.await(s.inOrder) {
			log.With(ServiceKey, u.name).Warn("service is holding up the shutdown; the rest stop without waiting for it")
		}
	}
	var errs []error
	for _, u := range slices.Backward(units) {
		if !u.await(s.budget) {
			cause := context.Cause(s.budget)
			log.With(ServiceKey, u.name).Error("service did not stop", "error", cause)
			errs = append(errs, fmt.Errorf("service %q did not stop: %w", u.name, cause))
		}
	}
	return errors.Join(errs...)
}

// await waits for the unit until ctx ends, and reports whether it is done.
func (u *unit) await(ctx context.Context) bool {
	select {
	case <-u.done:
	case <-ctx.Done():
	}
	select {
	case <-u.done:
		return true
	default:
		return false
	}
}
