package worker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/store"
)

// A timer fires what is due in the store, and sleeps until the next such time.
type timer struct {
	*env
	task  string
	fire  func(context.Context) (next store.Time, err error)
	fired wake.Signal

	wake   wake.Signal
	next   atomic.Int64 // is zero while it is awake, or has nothing to wait for
	firing sync.Mutex
}

func newTimer(e *env, task string, fired wake.Signal, fire func(context.Context) (store.Time, error)) *timer {
	return &timer{env: e, task: task, fire: fire, fired: fired, wake: wake.New()}
}

// hear wakes the timer for a time, unless it will wake before that anyway.
func (t *timer) hear(at store.Time) {
	if next := store.Time(t.next.Load()); next == 0 || at < next {
		t.wake.Send()
	}
}

func (t *timer) run(ctx context.Context) {
	for alarm := time.After(0); t.wake.WaitUntil(ctx, alarm); {
		t.next.Store(0)
		var next store.Time
		ok := t.call(ctx, t.task, func(ctx context.Context) (err error) {
			t.firing.Lock()
			defer t.firing.Unlock()
			next, err = t.fire(ctx)
			return err
		})
		alarm = nil
		if ok {
			t.fired.Send()
		}
		if ok && next != 0 {
			t.next.Store(int64(next))
			alarm = time.After(next.Sub(t.engine.Estimate()))
		}
	}
}
