package host

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// A Service works until its context is cancelled, winds down and returns nil
// or the context's error. Returning nil earlier means that it has finished; the
// host carries on. Any other error, a panic or runtime.Goexit is a failure.
//
// A service may also be a [Starter], a [Stopper] or a [ReadyChecker].
type Service interface {
	Run(ctx context.Context) error
}

// A Starter is a service that must be set up before the next one begins. The
// host calls Start once, with the context that Run will get. If it succeeds,
// Run is always called; if it fails, the host stops what had started.
type Starter interface {
	Start(ctx context.Context) error
}

// A Stopper is a service with something to release. The host calls Stop once,
// when the shutdown reaches the service, after Run has returned. The context
// ends with the shutdown budget.
type Stopper interface {
	Stop(ctx context.Context) error
}

// Func makes a service of a function.
type Func func(ctx context.Context) error

// Run calls f.
func (f Func) Run(ctx context.Context) error { return f(ctx) }

// An Option changes what happens when the Run method of a service fails.
type Option func(*unit)

// RestartOnFailure calls Run again after a pause, which doubles from a second
// to a minute and starts over once a run has lasted a minute. The host is not
// ready during the pause.
func RestartOnFailure() Option { return func(u *unit) { u.policy = restart } }

// IgnoreFailure leaves a failed service stopped while the host carries on. The
// failure is logged and the health handlers list it, but they still pass.
func IgnoreFailure() Option { return func(u *unit) { u.policy = ignore } }

type policy int

const (
	stopHost policy = iota
	restart
	ignore
)

const (
	firstRestartPause   = time.Second
	longestRestartPause = time.Minute
)

type state string

const (
	stateWaiting    state = "waiting"
	stateStarting   state = "starting"
	stateRunning    state = "running"
	stateNotReady   state = "not ready"
	stateRestarting state = "restarting"
	stateFinished   state = "finished"
	stateFailed     state = "failed"
)

// A unit is one service in a host, with the goroutine that sees it through.
type unit struct {
	name    string
	service Service
	policy  policy

	started chan struct{} // closed once Start has succeeded
	done    chan struct{} // closed once nothing more will be called
	cancel  context.CancelFunc

	mu       sync.Mutex
	state    state
	restarts int
	unready  bool // It is the last answer from Ready, kept so that only changes are logged.
}

func newUnit(name string, service Service) *unit {
	return &unit{
		name: name, service: service, state: stateWaiting,
		started: make(chan struct{}), done: make(chan struct{}),
	}
}

// launch sees the service through Start, Run and Stop in the background. It
// passes to fatal each error that must stop the host and show in its result.
func (u *unit) launch(base, budget context.Context, fatal func(error)) {
	ctx, cancel := context.WithCancel(base)
	u.cancel = cancel
	fail := func(what string, err error) {
		u.set(stateFailed)
		logFailure(ctx, "service "+what, err)
		fatal(fmt.Errorf("service %q %s: %w", u.name, what, err))
	}
	go func() {
		defer close(u.done)

		if starter, ok := u.service.(Starter); ok {
			u.set(stateStarting)
			if err := protect(ctx, starter.Start); err != nil {
				u.set(stateFinished)
				if failed(ctx, err) {
					fail("failed to start", err)
				}
				return
			}
		}
		u.set(stateRunning)
		Logger(ctx).Debug("service started")
		close(u.started)

		switch err := u.run(ctx); {
		case err == nil:
			u.set(stateFinished)
		case u.policy == ignore:
			u.set(stateFailed)
			logFailure(ctx, "service failed and stays stopped", err)
		default:
			fail("failed", err)
		}

		// Later services may still use what Stop releases, so it waits until the shutdown reaches this one.
		<-ctx.Done()
		if stopper, ok := u.service.(Stopper); ok {
			if err := protect(splice{budget, ctx, ctx}, stopper.Stop); err != nil {
				fail("failed to stop", err)
			}
		}
		Logger(ctx).Debug("service stopped")
	}()
}

// run calls Run, again if the policy says so, and returns the failure that is final.
func (u *unit) run(ctx context.Context) error {
	for pause := firstRestartPause; ; pause = min(2*pause, longestRestartPause) {
		began := time.Now()
		err := protect(ctx, u.service.Run)
		if !failed(ctx, err) {
			return nil
		}
		if u.policy != restart || ctx.Err() != nil {
			return err
		}
		if time.Since(began) >= longestRestartPause {
			pause = firstRestartPause
		}
		u.set(stateRestarting)
		logFailure(ctx, "service failed and will restart", err, slog.Duration("after", pause))
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
		u.set(stateRunning)
	}
}

func (u *unit) set(s state) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.state == stateRestarting && s == stateRunning {
		u.restarts++
	}
	u.state = s
}

// Every returns a service that calls fn at once and then at each multiple of
// interval from that moment, so the time that fn takes causes no drift. Calls
// never overlap: one that overruns is followed by a single call at once, however
// many were missed. An error or a panic is logged and the next call still
// happens. The context of fn is cancelled when the service is told to stop; see
// [Grace] for work that should finish instead.
func Every(interval time.Duration, fn func(context.Context) error) Service {
	return Func(func(ctx context.Context) error {
		// An error, not a panic, since the interval often comes from settings.
		if interval <= 0 {
			return fmt.Errorf("the interval must be positive, not %v", interval)
		}
		repeat(ctx, interval, func() {
			if err := protect(ctx, fn); failed(ctx, err) {
				logFailure(ctx, "run failed", err)
			}
		})
		return nil
	})
}

func repeat(ctx context.Context, interval time.Duration, fn func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		fn()
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}
