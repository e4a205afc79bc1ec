package host

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

var errBroken = errors.New("broken")

func broken(context.Context) error { return errBroken }

func panics(context.Context) error { panic("oh no") }

func exits(context.Context) error { runtime.Goexit(); return nil }

func takes(d time.Duration) func(context.Context) error {
	return func(context.Context) error { time.Sleep(d); return nil }
}

// lingers returns a Run that ends d after it is told to.
func lingers(d time.Duration) func(context.Context) error {
	return func(ctx context.Context) error { <-ctx.Done(); time.Sleep(d); return nil }
}

// stuck returns a step that ignores its context and ends with the test.
func stuck(t *testing.T) func(context.Context) error {
	return func(context.Context) error { <-t.Context().Done(); return nil }
}

type testKey struct{}

func TestStartsInOrderAndStopsInReverse(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		r.probe("a").start = takes(3 * time.Second)
		r.probe("b").stop = takes(time.Second)
		r.probe("c").run = lingers(5 * time.Second)
		r.OnStarted(func(context.Context) { r.events.add("started") })
		r.OnStopping(func(context.Context) { time.Sleep(time.Second); r.events.add("stopping") })
		r.start()
		time.Sleep(time.Minute)
		r.stopCleanly()
		r.wantEvents("a start", "b start", "c start", "started", "stopping",
			"c ran", "c stop", "b ran", "b stop", "a ran", "a stop")
	})
}

func TestEndOfContextStopsInOrderAndKeepsValues(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.probe("a").stop = func(ctx context.Context) error {
			if ctx.Err() != nil || ctx.Value(testKey{}) != "kept" {
				t.Errorf("Stop's context has error %v and value %v", ctx.Err(), ctx.Value(testKey{}))
			}
			Logger(ctx).Info("closing")
			return nil
		}
		r.probe("b").run = lingers(time.Second)
		ctx, cancel := context.WithCancel(context.WithValue(t.Context(), testKey{}, "kept"))
		r.launch(ctx)
		synctest.Wait()
		cancel()
		r.signal() // as under signal.NotifyContext: this is not a second signal
		if err := <-r.result; err != nil {
			t.Fatal(err)
		}
		r.wantEvents("a start", "b start", "b ran", "b stop", "a ran", "a stop")
		r.wantLogged(1, "closing", "service=a")
	})
}

func TestFailedStartStopsWhatHadStarted(t *testing.T) {
	for text, start := range map[string]func(context.Context) error{"broken": broken, "panic: oh no": panics, "runtime.Goexit": exits} {
		bubble(t, func(t *testing.T, r *rig) {
			r.probe("a")
			r.probe("b", RestartOnFailure()).start = start
			r.probe("c")
			r.OnStarted(func(context.Context) { r.events.add("started") })
			r.OnStopping(func(context.Context) { r.events.add("stopping") })
			r.start()
			wantError(t, <-r.result, `service "b" failed to start: `+text)
			r.wantEvents("a start", "b start", "a ran", "a stop")
		})
	}
}

func TestSignalInterruptsAStart(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		r.probe("a")
		r.probe("b").start = untilCancelled
		r.probe("c")
		r.start()
		r.stopCleanly()
		r.wantEvents("a start", "b start", "a ran", "a stop")
	})
}

func TestFailureStopsTheHost(t *testing.T) {
	tests := map[string]struct {
		run  func(context.Context) error
		want string
	}{
		"error":                                 {broken, "broken"},
		"panic":                                 {panics, "panic: oh no"},
		"Goexit":                                {exits, "runtime.Goexit"},
		"a cancellation that is not the host's": {func(context.Context) error { return context.Canceled }, "context canceled"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				r.probe("a").run = func(ctx context.Context) error { time.Sleep(time.Second); return test.run(ctx) }
				r.probe("b")
				r.start()
				wantError(t, <-r.result, `service "a" failed: `+test.want)
				r.wantEvents("a start", "b start", "a ran", "b ran", "b stop", "a stop")
				r.wantLogged(1, "level=ERROR", "service=a", test.want)
			})
		})
	}
}

func TestErrorsWhileStoppingAreAllReturned(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.probe("a").stop = panics
		r.probe("b").run = func(ctx context.Context) error { <-ctx.Done(); return errBroken }
		r.start()
		err := r.stop()
		wantError(t, err, `service "a" failed to stop: panic`, `service "b" failed`)
		if !errors.Is(err, errBroken) {
			t.Errorf("%v does not wrap the service's error", err)
		}
		r.wantLogged(1, "service=a", "stack=", "host.panics")
	})
}

func TestFinishedOrIgnoredServiceLeavesTheHostRunning(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		r.probe("once", RestartOnFailure()).run = takes(time.Second)
		r.probe("spare", IgnoreFailure()).run = broken
		r.OnStarted(func(context.Context) { panic("in a hook") })
		r.start()
		time.Sleep(time.Hour)
		r.wantEvents("once start", "spare start", "spare ran", "once ran")
		r.wantLogged(1, "level=ERROR", "service=spare", "broken")
		r.wantLogged(1, "hook failed", "in a hook")
		r.stopCleanly()
	})
}

func TestRestartBacksOffAndStartsOver(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		var pauses []float64
		ended := time.Now()
		enough := make(chan struct{})
		r.probe("flaky", RestartOnFailure()).run = func(context.Context) error {
			pauses = append(pauses, time.Since(ended).Seconds())
			switch len(pauses) {
			case 9:
				time.Sleep(time.Minute)
			case 11:
				close(enough)
			}
			ended = time.Now()
			return errBroken
		}
		r.start()
		<-enough
		synctest.Wait()
		r.stopCleanly()
		if want := []float64{0, 1, 2, 4, 8, 16, 32, 60, 60, 1, 2}; !slices.Equal(pauses, want) {
			t.Errorf("pauses = %v, want %v", pauses, want)
		}
		if r.events.count("start") != 1 || r.events.count("stop") != 1 {
			t.Errorf("events = %q, want one start and one stop", r.events.all())
		}
		r.wantLogged(11, "will restart", "service=flaky")
	})
}

func TestServicesShareOneBudget(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.probe("a").run = lingers(15 * time.Second)
		r.probe("b").run = lingers(15 * time.Second)
		r.start()
		began := time.Now()
		err := r.stop()
		if took := time.Since(began); took != 25*time.Second {
			t.Errorf("the stop took %v", took)
		}
		if want := `service "a" did not stop: the shutdown budget of 25s is spent`; err == nil || err.Error() != want {
			t.Errorf("Run = %v, want %s", err, want)
		}
		r.wantLogged(1, "did not stop", "service=a")
		time.Sleep(time.Minute)
	})
}

func TestStuckServiceIsNamedAndTheRestStillStop(t *testing.T) {
	for _, step := range []string{"start", "run", "stop", "hooks"} {
		t.Run(step, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				r.ShutdownTimeout = 10 * time.Second
				r.probe("a").stop = takes(100 * time.Millisecond)
				b, culprit := r.probe("b"), "b"
				switch step {
				case "start":
					b.start = stuck(t)
				case "run":
					b.run = stuck(t)
				case "stop":
					b.stop = stuck(t)
				default:
					culprit = "hooks"
					r.OnStopping(func(context.Context) { <-t.Context().Done() })
				}
				r.start()
				err := r.stop()
				wantError(t, err, `"`+culprit+`" did not stop`, "10s")
				if strings.Contains(err.Error(), `"a"`) || r.events.count("a stop") != 1 {
					t.Errorf("a should have stopped: %v, %q", err, r.events.all())
				}
			})
		})
	}
}

func TestSecondSignalEndsTheWait(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.probe("a").run = stuck(t)
		r.start()
		began := time.Now()
		r.signal()
		time.Sleep(time.Second)
		wantError(t, r.stop(), `"a" did not stop: a second signal`)
		if took := time.Since(began); took != time.Second {
			t.Errorf("the stop took %v", took)
		}
	})
}

func TestOneSignalDeliveredTwiceIsNotASecond(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.probe("a").run = lingers(time.Second)
		r.start()
		r.signal()
		if err := r.stop(); err != nil {
			t.Error(err)
		}
	})
}

func TestGraceCountsFromTheStartOfTheShutdown(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		var ended time.Time
		r.probe("a").run = func(ctx context.Context) error {
			grace, cancel := Grace(ctx)
			defer cancel()
			<-grace.Done()
			ended = time.Now()
			return nil
		}
		r.probe("b").run = lingers(10 * time.Second)
		r.start()
		time.Sleep(time.Hour)
		began := time.Now()
		r.stopCleanly()
		if got := ended.Sub(began); got != 22500*time.Millisecond {
			t.Errorf("grace lasted %v", got)
		}
	})
}

func TestMistakesInWiring(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		wantPanic := func(want string, mistake func()) {
			t.Helper()
			wantError(t, protect(t.Context(), func(context.Context) error { mistake(); return nil }), want)
		}
		r.probe("a")
		wantPanic(`two services are named "a"`, func() { r.probe("a") })
		wantPanic("needs a name", func() { r.probe("") })
		wantPanic(`"b" is nil`, func() { r.Add("b", nil) })
		r.start()
		wantPanic("Add called after Run", func() { r.probe("late") })
		wantError(t, r.run(t.Context(), nil, nil), "Run called twice")
		r.stopCleanly()
	})
}

func TestErrorJoinedToTheCancellationIsAFailure(t *testing.T) {
	flush := errors.New("the flush failed")
	for want, err := range map[bool]error{
		true:  fmt.Errorf("stopping: %w", errors.Join(context.Canceled, flush)),
		false: errors.Join(context.Canceled, fmt.Errorf("%w: %w", flush, context.Canceled)),
	} {
		r := newRig(t)
		ctx, stop := context.WithCancel(t.Context())
		r.Add("writer", Func(func(ctx context.Context) error {
			stop()
			<-ctx.Done()
			return err
		}))
		r.launch(ctx)
		if got := <-r.result; errors.Is(got, flush) != want {
			t.Errorf("after %q the host returned %v", err, got)
		}
	}
}
