package errand_test

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/internal/dev/teststore"
)

func TestMain(m *testing.M) {
	defer testserver.StopShared()
	m.Run()
}

// patience only turns a hang into a failure; no test measures time by it.
const patience = 2 * time.Minute

// rig is a client on a fresh store, with the steps that most tests take.
type rig struct {
	*errand.Client
	t   *testing.T
	ctx context.Context
	url string
}

func newRig(t *testing.T, url string) *rig {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return &rig{Client: errand.NewClient(teststore.Open(t, url)), t: t, ctx: ctx, url: url}
}

// onEveryStore runs test on all four stores.
func onEveryStore(t *testing.T, test func(t *testing.T, r *rig)) {
	t.Helper()
	t.Parallel()
	teststore.Each(t, teststore.All, func(t *testing.T, url string) { test(t, newRig(t, url)) })
}

// server returns a server that logs nothing unless config says where.
func (r *rig) server(config errand.ServerConfig) *errand.Server {
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	return errand.NewServer(r.Client, config)
}

// run starts a server. It stops at the test's end, or when stop is called.
func (r *rig) run(s *errand.Server) (stop func()) {
	r.t.Helper()
	r.check(s.Start(r.ctx))
	ctx, cancel := context.WithCancel(r.ctx)
	done := make(chan error, 1)
	go func() { done <- s.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			r.t.Errorf("Run: %v", err)
		}
	})
	r.t.Cleanup(stop)
	return stop
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) enqueue(request errand.Request) errand.ID {
	r.t.Helper()
	id, err := r.Enqueue(r.ctx, request)
	r.check(err)
	return id
}

func (r *rig) job(id errand.ID) *errand.Job {
	r.t.Helper()
	job, err := r.Job(r.ctx, id)
	r.check(err)
	return job
}

// ends waits for a job's end, which must be in the given state.
func (r *rig) ends(id errand.ID, want errand.State) *errand.Job {
	r.t.Helper()
	job, err := r.Wait(r.ctx, id)
	if job == nil {
		r.t.Fatalf("waiting for %s to be %s: %v", id, want, err)
	}
	if job.State != want {
		r.t.Fatalf("job is %s, want %s: %+v", job.State, want, job.History)
	}
	return job
}

// eventually waits for a condition of the store that has no signal.
func (r *rig) eventually(what string, holds func() bool) {
	r.t.Helper()
	for tick := time.Tick(5 * time.Millisecond); !holds(); {
		select {
		case <-tick:
		case <-r.ctx.Done():
			r.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// reaches waits until a job is in a state that is not final.
func (r *rig) reaches(id errand.ID, want errand.State) {
	r.t.Helper()
	r.eventually("the job is "+string(want), func() bool { return r.job(id).State == want })
}

// receive takes a value from a channel, or fails the test.
func receive[T any](r *rig, from <-chan T) (v T) {
	r.t.Helper()
	select {
	case v = <-from:
	case <-r.ctx.Done():
		r.t.Fatal("gave up waiting for a signal")
	}
	return v
}
