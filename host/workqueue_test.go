package host

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func enqueue(t *testing.T, q *WorkQueue, fn func(context.Context) error) {
	t.Helper()
	if err := q.Enqueue(t.Context(), fn); err != nil {
		t.Fatal(err)
	}
	synctest.Wait()
}

func TestWorkKeepsValuesButNotCancellation(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		var q WorkQueue
		r.Add("work", &q)
		r.Add("web", Func(func(ctx context.Context) error {
			request, cancel := context.WithTimeout(context.WithValue(ctx, testKey{}, "alice"), time.Second)
			defer cancel()
			return q.Enqueue(request, func(ctx context.Context) error {
				time.Sleep(5 * time.Second)
				_, hasDeadline := ctx.Deadline()
				Logger(ctx).Info("seen", "user", ctx.Value(testKey{}), "err", ctx.Err(), "cause", context.Cause(ctx), "deadline", hasDeadline)
				return nil
			})
		}))
		r.start()
		r.stopCleanly()
		r.wantLogged(1, "service=work user=alice err=<nil> cause=<nil> deadline=false")
	})
}

func TestWorkQueueIsBoundedAndDrains(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		q := &WorkQueue{Workers: 2, Backlog: 3}
		r.Add("work", q)
		r.start()
		var begun, finished atomic.Int64
		work := func(ctx context.Context) error {
			begun.Add(1)
			time.Sleep(7 * time.Second)
			if ctx.Err() == nil {
				finished.Add(1)
			}
			return nil
		}
		for range 5 {
			enqueue(t, q, work)
		}
		if err := q.Enqueue(t.Context(), work); !errors.Is(err, ErrQueueFull) || begun.Load() != 2 {
			t.Errorf("Enqueue = %v with %d running, want a full queue with 2", err, begun.Load())
		}

		r.signal()
		synctest.Wait()
		if err := q.Enqueue(t.Context(), work); !errors.Is(err, ErrQueueStopped) {
			t.Errorf("Enqueue while stopping = %v", err)
		}
		if err := <-r.result; err != nil || finished.Load() != 5 {
			t.Errorf("Run = %v with %d finished, want nil and 5", err, finished.Load())
		}
	})
}

func TestFailedWorkIsLoggedAndTheQueueGoesOn(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		q := &WorkQueue{Workers: 1}
		r.Add("work", q)
		enqueue(t, q, panics) // before Run
		enqueue(t, q, exits)
		enqueue(t, q, broken)
		r.start()
		r.stopCleanly()
		r.wantLogged(1, "work failed", "host.exits", "runtime.Goexit", "stack=")
		r.wantLogged(1, "work failed", "service=work", "host.panics", "stack=")
		r.wantLogged(1, "work failed", "host.broken", "error=broken")
	})
}

func TestWorkQueueReportsWhatWasLeft(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		q := &WorkQueue{Workers: 1}
		r.Add("work", q)
		r.start()
		var cause error
		enqueue(t, q, func(ctx context.Context) error {
			child, cancel := context.WithCancel(ctx)
			defer cancel()
			<-child.Done()
			cause = context.Cause(child)
			return cause
		})
		enqueue(t, q, broken)
		enqueue(t, q, broken)

		began := time.Now()
		wantError(t, r.stop(), `service "work"`, "1 cancelled, 2 never started")
		if took := time.Since(began); took != 22500*time.Millisecond || !errors.Is(cause, errGraceOver) {
			t.Errorf("work was cancelled after %v with cause %v", took, cause)
		}
		r.wantLogged(1, "work dropped", "host.broken", "count=2")
		r.wantLogged(0, "work failed")
	})
}

func TestStuckWorkIsReportedBeforeTheHostGivesUp(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		var q WorkQueue
		r.Add("work", &q)
		r.start()
		enqueue(t, &q, stuck(t))
		wantError(t, r.stop(), `"work" did not stop`)
		r.wantLogged(1, "unfinished work", "running=1 dropped=0")
	})
}

func TestWorkQueueRunsWithoutAHostAndRunsAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q WorkQueue
		runWith := func(fn func(context.Context) error) error {
			ctx, cancel := context.WithCancel(t.Context())
			result := make(chan error)
			go func() { result <- q.Run(ctx) }()
			synctest.Wait()
			wantError(t, q.Run(ctx), "already running")
			enqueue(t, &q, fn)
			cancel()
			return <-result
		}
		if err := runWith(takes(22 * time.Second)); err != nil {
			t.Error(err)
		}
		wantError(t, runWith(untilCancelled), "1 cancelled")
	})
}

func TestWorkQueueRefusesNegativeSizes(t *testing.T) {
	wantError(t, (&WorkQueue{Workers: -1}).Run(t.Context()), "-1 workers")
}

func TestAcceptedWorkRunsOnceThoughEnqueueRacesWithTheStop(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		q := &WorkQueue{Workers: 4, Backlog: 16}
		r.Add("work", q)
		r.start()
		var accepted, ran atomic.Int64
		var producers sync.WaitGroup
		for range 4 {
			producers.Go(func() {
				for {
					switch err := q.Enqueue(t.Context(), func(context.Context) error { ran.Add(1); return nil }); {
					case errors.Is(err, ErrQueueStopped):
						return
					case err != nil:
						runtime.Gosched()
					case accepted.Add(1) == 2000:
						r.signal()
					}
				}
			})
		}
		producers.Wait()
		if err := <-r.result; err != nil || ran.Load() != accepted.Load() {
			t.Errorf("Run = %v; %d accepted, %d ran", err, accepted.Load(), ran.Load())
		}
	})
}
