package worker

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/memstore"
)

// A rig is a started server of which a test runs only the loops that it is about.
type rig struct {
	*Server
	t     *testing.T
	store *faultyStore
	// Each attempt of the kind "work" sends its context here, and then returns what
	// it gets from results, or the cause with which its context ended.
	began   chan context.Context
	results chan error
}

// faultyStore fails while it is down, and can lose the reply to an exchange.
type faultyStore struct {
	store.Store
	down, conflicts, loseReply atomic.Bool
}

var errDown = errors.New("the store is down")

func (s *faultyStore) Commit(ctx context.Context, c store.Change) error {
	switch {
	case s.down.Load():
		return errDown
	case s.conflicts.Load():
		return store.ErrConflict
	}
	return s.Store.Commit(ctx, c)
}

func (s *faultyStore) Exchange(ctx context.Context, x store.Exchange) ([]store.ID, []store.Job, error) {
	if s.down.Load() {
		return nil, nil, errDown
	}
	refused, claimed, err := s.Store.Exchange(ctx, x)
	if s.loseReply.Swap(false) {
		return nil, nil, store.ErrUnknown
	}
	return refused, claimed, err
}

func (s *faultyStore) Traits() store.Traits { return store.Traits{Writers: 1, Remote: true} }

const testLease = 10 * time.Second

func withRig(t *testing.T, test func(*rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(newRig(t, memstore.New())) })
}

func newRig(t *testing.T, s store.Store) *rig {
	r := &rig{t: t, store: &faultyStore{Store: s}, began: make(chan context.Context, 100), results: make(chan error)}
	config := Config{Name: "test", Program: "test", Workers: 2, Lease: testLease, StopGrace: time.Second, Logger: slog.New(slog.DiscardHandler)}
	r.Server = New(lifecycle.New(r.store), config, NewCatalog(map[string]Handler{"work": r.handle}, nil))
	r.runner.base = t.Context()
	r.check(r.Start(t.Context()))
	t.Cleanup(r.runner.crew.dismiss)
	t.Cleanup(r.heartbeat.trust.stop)
	return r
}

func (r *rig) handle(ctx context.Context, _ *job.Job) error {
	r.began <- ctx
	select {
	case err := <-r.results:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// run runs loops until the test ends, and returns once they are idle.
func (r *rig) run(loops ...interface{ run(context.Context) }) {
	for _, loop := range loops {
		go loop.run(r.t.Context())
	}
	synctest.Wait()
}

func (r *rig) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) enqueue(options ...func(*job.Job)) store.ID {
	j := (&job.Kind{Name: "work"}).NewDraft()
	j.ID, j.Args = job.NewID(), []byte("1")
	for _, set := range options {
		set(j)
	}
	_, err := r.engine.Enqueue(r.t.Context(), []*job.Job{j})
	r.check(err)
	return j.ID
}

func limited(j *job.Job) { j.LimitKey, j.LimitN = "key", 1 }

// begin has a job's handler begin, and returns its context.
func (r *rig) begin(options ...func(*job.Job)) (store.ID, context.Context) {
	id := r.enqueue(options...)
	r.run(r.poller, r.claimer)
	return id, <-r.began
}

func (r *rig) succeed() {
	r.results <- nil
	synctest.Wait()
}

func (r *rig) job(id store.ID) *job.Job { return r.engine.Read(r.t.Context()).Peek(id) }

func (r *rig) want(id store.ID, state store.State) {
	r.t.Helper()
	if got := r.job(id).State; got != state {
		r.t.Fatalf("the job is %s, want %s", job.StateName(got), job.StateName(state))
	}
}

func (r *rig) wantCause(ctx context.Context, cause error) {
	r.t.Helper()
	if got := context.Cause(ctx); !errors.Is(got, cause) {
		r.t.Fatalf("the handler's context has the cause %v, want %v", got, cause)
	}
}
