package host

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
)

// A journal collects lines from many goroutines.
type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) add(line string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, line)
}

func (j *journal) Write(p []byte) (int, error) {
	j.add(string(p))
	return len(p), nil
}

func (j *journal) all() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.lines)
}

// count returns how many lines contain all of the parts.
func (j *journal) count(parts ...string) (n int) {
	for _, line := range j.all() {
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
			n++
		}
	}
	return n
}

// A rig runs a host inside a synctest bubble, with signals that the test sends.
type rig struct {
	*Host
	t            *testing.T
	logs, events journal
	signals      chan os.Signal
	result       chan error
}

func newRig(t *testing.T) *rig {
	r := &rig{Host: New(), t: t, signals: make(chan os.Signal, 2), result: make(chan error, 1)}
	r.Logger = slog.New(slog.NewTextHandler(&r.logs, nil))
	return r
}

func bubble(t *testing.T, test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t)) })
}

func (r *rig) launch(ctx context.Context) {
	go func() { r.result <- r.run(ctx, r.signals, func(phase) {}) }()
}

func (r *rig) start() {
	r.launch(r.t.Context())
	synctest.Wait()
}

func (r *rig) signal() { r.signals <- syscall.SIGTERM }

func (r *rig) stop() error {
	r.signal()
	return <-r.result
}

func (r *rig) stopCleanly() {
	r.t.Helper()
	if err := r.stop(); err != nil {
		r.t.Errorf("Run = %v, want nil", err)
	}
}

func (r *rig) wantEvents(want ...string) {
	r.t.Helper()
	if got := r.events.all(); !slices.Equal(got, want) {
		r.t.Errorf("events = %q, want %q", got, want)
	}
}

func (r *rig) wantLogged(n int, parts ...string) {
	r.t.Helper()
	if got := r.logs.count(parts...); got != n {
		r.t.Errorf("%d records have %q, want %d:\n%s", got, parts, n, strings.Join(r.logs.all(), ""))
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("error = %v, want one with %q", err, part)
		}
	}
}

// A probe is a service that notes its steps. A nil step does the usual thing.
type probe struct {
	name             string
	note             func(string)
	start, run, stop func(context.Context) error
}

func (r *rig) probe(name string, options ...Option) *probe {
	p := &probe{name: name, note: r.events.add}
	r.Add(name, p, options...)
	return p
}

func (p *probe) step(ctx context.Context, fn func(context.Context) error, event string) error {
	defer p.note(p.name + " " + event)
	if fn == nil {
		return nil
	}
	return fn(ctx)
}

func (p *probe) Start(ctx context.Context) error { return p.step(ctx, p.start, "start") }
func (p *probe) Stop(ctx context.Context) error  { return p.step(ctx, p.stop, "stop") }

func (p *probe) Run(ctx context.Context) error {
	if p.run == nil {
		return p.step(ctx, untilCancelled, "ran")
	}
	return p.step(ctx, p.run, "ran")
}

func untilCancelled(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}
