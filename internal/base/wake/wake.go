package wake

import (
	"context"
	"time"
)

// A Signal wakes one waiter, now or at its next wait.
type Signal chan struct{}

// New returns a signal that has not been sent.
func New() Signal { return make(Signal, 1) }

// Send never blocks: signals that nobody has taken yet merge.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait waits for the signal, and reports whether ctx is still live.
func (s Signal) Wait(ctx context.Context) bool { return s.WaitUntil(ctx, nil) }

// WaitUntil is Wait that also ends at a limit.
func (s Signal) WaitUntil(ctx context.Context, limit <-chan time.Time) bool {
	select {
	case <-ctx.Done():
	case <-s:
	case <-limit:
	}
	return ctx.Err() == nil
}

// Sleep waits for d, and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	return Signal(nil).WaitUntil(ctx, time.After(d))
}
