package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"
)

// DefaultShutdownTimeout fits inside the 30 s that Kubernetes allows a pod.
const DefaultShutdownTimeout = 25 * time.Second

// A Host runs services. Set its fields and add its services and hooks before
// calling Run; its health handlers may be used at any time.
type Host struct {
	// Logger receives the host's own events and is the parent of each
	// service's logger. The default is slog.Default.
	Logger *slog.Logger

	// ShutdownTimeout is the one budget that all services share for stopping.
	// Zero means DefaultShutdownTimeout.
	ShutdownTimeout time.Duration

	mu    sync.Mutex
	phase phase
	units []*unit
	hooks hooks
	errs  []error
}

type phase string

const (
	phaseNew      phase = ""
	phaseStarting phase = "starting"
	phaseRunning  phase = "running"
	phaseStopping phase = "stopping"
	phaseStopped  phase = "stopped"
)

// New returns a host with no services.
func New() *Host { return &Host{} }

// Add appends a service. Services start in the order added and stop in
// reverse, so add a service after those that it uses. Unless an option says
// otherwise, a failure of the service stops the host.
//
// Add panics if the name is empty or taken, or if Run has been called.
func (h *Host) Add(name string, service Service, options ...Option) {
	u := newUnit(name, service)
	for _, option := range options {
		option(u)
	}
	h.wire("Add", func() {
		switch {
		case name == "":
			panic("host: a service needs a name")
		case service == nil:
			panic(fmt.Sprintf("host: service %q is nil", name))
		case slices.ContainsFunc(h.units, func(other *unit) bool { return other.name == name }):
			panic(fmt.Sprintf("host: two services are named %q", name))
		}
		h.units = append(h.units, u)
	})
}

// OnStarted adds a hook that runs once every service has started. Its context
// is cancelled when the shutdown begins.
func (h *Host) OnStarted(hook func(context.Context)) {
	h.wire("OnStarted", func() { h.hooks.started = append(h.hooks.started, hook) })
}

// OnStopping adds a hook that runs when a host that had started begins to shut
// down: readiness already fails, and no service has been told yet. Its time
// comes out of the shutdown budget.
func (h *Host) OnStopping(hook func(context.Context)) {
	h.wire("OnStopping", func() { h.hooks.stopping = append(h.hooks.stopping, hook) })
}

func (h *Host) wire(method string, change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.phase != phaseNew {
		panic("host: " + method + " called after Run")
	}
	change()
}

// Run starts the services and blocks until SIGINT, SIGTERM, the end of ctx or
// a failure, and then until the services have stopped. A second signal ends
// that wait. Services see the values of ctx, but not its cancellation.
//
// Run returns nil after an orderly stop. Otherwise its error, which has
// already been logged, names each service that failed or overstayed, and the
// program should exit with a non-zero code. A host runs once.
func (h *Host) Run(ctx context.Context) error {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(signals)
	return underManager(ctx, h.log(), func(ctx context.Context, report func(phase)) error {
		return h.run(ctx, signals, report)
	})
}

// A runFunc is the life of a host, which reports each phase as it enters it.
type runFunc func(ctx context.Context, report func(phase)) error

func (h *Host) run(ctx context.Context, signals <-chan os.Signal, report func(phase)) error {
	if err := h.begin(); err != nil {
		return err
	}
	enter := func(p phase) {
		h.mu.Lock()
		h.phase = p
		h.mu.Unlock()
		report(p)
	}

	stopping, requestStop := context.WithCancelCause(ctx)
	defer requestStop(nil)
	base := context.WithoutCancel(ctx)
	waiting, giveUp := context.WithCancelCause(base)
	defer giveUp(nil)
	go watchSignals(waiting, signals, requestStop, giveUp)

	down := newShutdown(waiting, h.ShutdownTimeout)
	var launched []*unit
	launch := func(u *unit) {
		launched = append(launched, u)
		u.launch(withScope(base, scope{h.log().With(ServiceKey, u.name), down}), down.budget, func(err error) {
			h.record(err)
			requestStop(err)
		})
		select {
		case <-u.started:
		case <-stopping.Done():
		}
	}

	for _, u := range h.units {
		if stopping.Err() == nil {
			launch(u)
		}
	}
	if stopping.Err() == nil {
		enter(phaseRunning)
		h.log().Info("host started", "services", len(h.units))
		launch(newUnit("hooks", h.hooks))
	}

	<-stopping.Done()
	enter(phaseStopping)
	h.log().Info("host stopping", "reason", context.Cause(stopping).Error())
	h.record(down.stop(launched, h.log()))
	enter(phaseStopped)
	h.log().Info("host stopped")
	return h.result()
}

func (h *Host) begin() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.phase != phaseNew {
		return errors.New("host: Run called twice")
	}
	h.phase = phaseStarting
	return nil
}

// watchSignals calls stop at the first signal, and giveUp at the second. It counts signals rather
// than asking whether a stop is under way: with signal.NotifyContext, one also ends the context given to Run.
func watchSignals(ctx context.Context, signals <-chan os.Signal, stop, giveUp context.CancelCauseFunc) {
	var first os.Signal
	var heard time.Time
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case s := <-signals:
			if first == nil {
				first, heard = s, time.Now()
				stop(fmt.Errorf("signal: %s", s))
			} else if s != first || time.Since(heard) >= signalEcho {
				giveUp(errors.New("a second signal ended the wait"))
			}
		}
	}
}

// A signal that is repeated within signalEcho counts once, since programs such
// as timeout send it both to the process and to its group.
const signalEcho = 50 * time.Millisecond

func (h *Host) log() *slog.Logger { return cmp.Or(h.Logger, slog.Default()) }

func (h *Host) record(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.errs = append(h.errs, err)
}

func (h *Host) result() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return errors.Join(h.errs...)
}

// hooks runs as the last service, which makes it the first to stop and puts it
// under the same budget.
type hooks struct{ started, stopping []func(context.Context) }

func (h hooks) Run(ctx context.Context) error  { callHooks(ctx, h.started); return nil }
func (h hooks) Stop(ctx context.Context) error { callHooks(ctx, h.stopping); return nil }

func callHooks(ctx context.Context, hooks []func(context.Context)) {
	for _, hook := range hooks {
		if err := protect(ctx, func(ctx context.Context) error { hook(ctx); return nil }); err != nil {
			logFailure(ctx, "hook failed", err)
		}
	}
}
