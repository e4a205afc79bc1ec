package testrig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/teststore"
	"github.com/errand/errand/store"
)

// Patience is how long a rig lasts. It only turns a hang into a failure.
const Patience = 2 * time.Minute

// Rig is a client on a fresh store, whose servers all handle the same kinds.
type Rig struct {
	*errand.Client
	T        *testing.T
	Ctx      context.Context
	URL      string
	Base     store.Store   // Base is the store with its own clock.
	Shift    time.Duration // Shift is how far the clock has jumped.
	Handlers []func(*errand.Server)

	mu    sync.Mutex
	notes []string
}

// Chore is the kind that every rig handles. A job notes its argument. If that
// starts with "fail" the job fails for good, with "flaky" it fails one attempt,
// and with "hang" it runs until it is cancelled.
var Chore = errand.Define[string]("chore")

// New returns a rig on the store at url.
func New(t *testing.T, url string) *Rig {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	r := On(ctx, t, teststore.Open(t, url))
	r.URL = url
	return r
}

// On returns a rig on an open store.
func On(ctx context.Context, t *testing.T, s store.Store) *Rig {
	r := &Rig{Client: errand.NewClient(s), T: t, Ctx: ctx, Base: s}
	Handle(r, Chore, func(ctx context.Context, name string) error {
		r.Note(name)
		switch {
		case strings.HasPrefix(name, "fail"):
			return errand.Permanent(errors.New(name + " broke"))
		case strings.HasPrefix(name, "flaky"):
			return errors.New(name + " slipped")
		case strings.HasPrefix(name, "hang"):
			<-ctx.Done()
			return context.Cause(ctx)
		}
		return errand.SetResult(ctx, "did "+name)
	})
	return r
}

// OnEveryStore runs test on all four stores, in parallel with other tests.
func OnEveryStore(t *testing.T, test func(*Rig)) {
	t.Helper()
	t.Parallel()
	teststore.Each(t, teststore.All, func(t *testing.T, url string) { test(New(t, url)) })
}

// Handle gives a handler to the rig's later servers.
func Handle[T any](r *Rig, kind *errand.Kind[T], handler func(context.Context, T) error) {
	r.Handlers = append(r.Handlers, func(server *errand.Server) { kind.Handle(server, handler) })
}

// JumpedStore is a store whose clock is ahead by a fixed time.
type JumpedStore struct {
	store.Store
	By time.Duration
}

// Now implements [store.Store].
func (s JumpedStore) Now(ctx context.Context) (store.Time, error) {
	now, err := s.Store.Now(ctx)
	return now.Add(s.By), err
}

// Jump moves the store's clock for the client and for later servers.
func (r *Rig) Jump(d time.Duration) {
	r.Shift += d
	r.Client = errand.NewClient(JumpedStore{r.Base, r.Shift})
}

// BareServer returns a server without handlers. It logs nothing unless config says where.
func (r *Rig) BareServer(config errand.ServerConfig) *errand.Server {
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	return errand.NewServer(r.Client, config)
}

// Server returns a server with the rig's handlers. Its default lease outlasts any pause of the machine.
func (r *Rig) Server(config errand.ServerConfig) *errand.Server {
	config.Lease = cmp.Or(config.Lease, time.Minute)
	server := r.BareServer(config)
	for _, add := range r.Handlers {
		add(server)
	}
	return server
}

// Run starts a server. It stops at the test's end, or when stop is called.
func (r *Rig) Run(s *errand.Server) (stop func()) {
	r.T.Helper()
	r.Check(s.Start(r.Ctx))
	ctx, cancel := context.WithCancel(r.Ctx)
	done := make(chan error, 1)
	go func() { done <- s.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			r.T.Errorf("Run: %v", err)
		}
	})
	r.T.Cleanup(stop)
	return stop
}

// Serve runs a new server with the rig's handlers.
func (r *Rig) Serve(config errand.ServerConfig) (stop func()) { return r.Run(r.Server(config)) }

// WorkWith drains the store and returns what the handlers noted.
func (r *Rig) WorkWith(config errand.ServerConfig) []string {
	r.T.Helper()
	r.Check(r.Server(config).Drain(r.Ctx))
	return r.Noted()
}

// Works drains the store with one worker, which must note just these things, in order.
func (r *Rig) Works(want ...string) {
	r.T.Helper()
	r.Same("what ran", r.WorkWith(errand.ServerConfig{Workers: 1}), want)
}

// Note records something that a handler did.
func (r *Rig) Note(what ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.notes = append(r.notes, strings.TrimSuffix(fmt.Sprintln(what...), "\n"))
}

// Noted returns the notes and forgets them.
func (r *Rig) Noted() (notes []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	notes, r.notes = r.notes, nil
	return notes
}
