package worker

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/store"
)

// A timer fires what is due in the store, and sleeps until the next such time.
type timer struct {
	what string
	fire func(context.Context) (next store.Time, err error)
	wake wake.Signal
	next atomic.Int64 // zero while it is awake, or has nothing to wait for
}

// hear wakes the timer for a time, unless it will wake before that anyway.
func (t *timer) hear(at store.Time) {
	if next := store.Time(t.next.Load()); next == 0 || at < next {
		t.wake.Send()
	}
}

func (s *Server) timerLoop(ctx context.Context, t *timer) {
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-t.wake:
		case <-alarm.C:
		}
		t.next.Store(0)
		var next store.Time
		ok := s.call(ctx, t.what, s.storePatience(), func(ctx context.Context) (err error) {
			s.firing.RLock()
			defer s.firing.RUnlock()
			next, err = t.fire(ctx)
			return err
		})
		if ok {
			s.quiet.Send()
		}
		alarm.Stop()
		if ok && next != 0 {
			t.next.Store(int64(next))
			alarm.Reset(next.Sub(s.engine.Estimate()))
		}
	}
}
