package worker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/store"
)

// standbyPatience is how overdue something must be before a server on standby fires it.
const standbyPatience = 500 * time.Millisecond

// A timer fires what is due in the store, and sleeps until the next such time.
//
// If every server did that at once, all but one would lose each commit. So on a remote
// store the newest server goes first, and the others stand by in case it is slow or gone.
// Nothing depends on their agreeing which that is.
type timer struct {
	*env
	task  string
	fire  func(ctx context.Context, patience time.Duration) (next store.Time, err error)
	fired wake.Signal

	wake   wake.Signal
	next   atomic.Int64 // It is zero while it is awake, or has nothing to wait for.
	firing sync.Mutex
}

func newTimer(e *env, task string, fired wake.Signal, fire func(context.Context, time.Duration) (store.Time, error)) *timer {
	return &timer{env: e, task: task, fire: fire, fired: fired, wake: wake.New()}
}

// hear wakes the timer for a time, unless it will wake before that anyway.
func (t *timer) hear(at store.Time) {
	if next := store.Time(t.next.Load()); !t.standby.Load() && (next == 0 || at < next) {
		t.wake.Send()
	}
}

func (t *timer) run(ctx context.Context) {
	for alarm := time.After(0); t.wake.WaitUntil(ctx, alarm); {
		t.next.Store(0)
		var next store.Time
		var patience time.Duration
		if t.standby.Load() {
			patience = standbyPatience
		}
		ok := t.call(ctx, t.task, func(ctx context.Context) (err error) {
			t.firing.Lock()
			defer t.firing.Unlock()
			next, err = t.fire(ctx, patience)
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
