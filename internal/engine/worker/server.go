// Package worker holds the loops of a server, one file each. They move jobs
// between the store and handlers; package lifecycle decides what happens to them.
package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/store"
)

// The causes with which a handler's context ends, beside lifecycle.ErrLeaseLost.
var (
	ErrCancelled = errors.New("errand: the job was cancelled")
	ErrShutdown  = errors.New("errand: the server is shutting down")
	ErrTimeout   = fmt.Errorf("errand: the attempt timed out: %w", context.DeadlineExceeded)
)

const (
	// pollEvery bounds how late a server notices what it got no hint of.
	pollEvery = 200 * time.Millisecond
	// lastWrites is how long a stopping server waits for the store to take one more outcome.
	lastWrites = 5 * time.Second
	// remindStopEvery is how often a stopping server says whom it waits for.
	remindStopEvery = 10 * time.Second
)

// Config is a server's settings, with every default filled in but those of Retention.
type Config struct {
	Name, Program string
	Workers       int
	Queues        []Queue // none is all
	StrictQueues  bool
	Lease         time.Duration
	StopGrace     time.Duration
	Retention     lifecycle.Retention
	Logger        *slog.Logger
	Echo          slog.Handler // also gets jobs' logs, if set
}

// Queue is how a server serves one queue. The name "*" stands for all others.
type Queue struct {
	Name   string
	Weight int
	Max    int
}

// Handler runs an attempt of a job, which it must not keep a pointer to.
type Handler func(context.Context, *lifecycle.Job) error

// Catalog is what a server handles and declares. It is not changed once set.
type Catalog struct {
	Handlers  map[string]Handler // by name and alias
	Kinds     []lifecycle.Kind
	Schedules []lifecycle.Definition
}

// NewCatalog returns a catalog that shares nothing that its caller may change.
func NewCatalog(handlers map[string]Handler, kinds []lifecycle.Kind, schedules []lifecycle.Definition) *Catalog {
	return &Catalog{maps.Clone(handlers), slices.Clone(kinds), schedules}
}

// Server is one run of a server, from Start to the return of Run.
type Server struct {
	Config
	engine  *lifecycle.Engine
	store   store.Store
	catalog atomic.Pointer[Catalog]
	base    context.Context // has Run's values, and outlasts it
	member  atomic.Pointer[membership]
	born    time.Time // time.Since of it reads one clock, where time.Now reads two

	succeeded, failed       atomic.Int64
	flushed                 lifecycle.Tally // the part of those that the store has
	runsFlushed, runsMerged time.Time

	// exchanging is shared by exchanges from their sending until their claims
	// are in attempts. Held alone, it makes attempts the whole truth.
	exchanging sync.RWMutex
	concluding sync.Mutex
	firing     sync.RWMutex // the same for the timers

	mu       sync.Mutex
	attempts map[attemptKey]*Attempt // claimed, and without a recorded outcome
	finished []*Attempt              // whose outcome nobody has taken yet
	leftOver []leftOver
	running  int // handlers that have not returned
	reserved int // workers that exchanges in flight will add to attempts
	lanes    lanes
	runs     lifecycle.Runs // the attempts that the store has not been told of
	stopping bool
	changed  wake.Signal // when running or attempts shrink while stopping
	quiet    wake.Signal // when the last attempt has gone, or a timer has fired

	wakeClaim, wakeLanes, wakeInspect, wakeRescue, wakeDeclare, wakeRetry wake.Signal

	jobTimer, recordTimer timer
	reports, starts       *reporter
	dead                  atomic.Pointer[[]store.Record] // pulses that have stood still
	stuck                 atomic.Pointer[[]lifecycle.StuckAttempt]
	logs                  logBudget
	health                Health
	crew                  crew
}

// attemptKey has the claim in it, since a server may claim a job again while a
// stale attempt of it is still winding down.
type attemptKey struct {
	job    store.ID
	claims int
}

// New returns a server that has not started.
func New(e *lifecycle.Engine, config Config, catalog *Catalog) *Server {
	s := &Server{
		Config: config, engine: e, store: e.Store, born: time.Now(),
		attempts: map[attemptKey]*Attempt{},
		runs:     lifecycle.Runs{},
		lanes:    newLanes(config, e.Traits),
		changed:  wake.New(), quiet: wake.New(), wakeClaim: wake.New(), wakeLanes: wake.New(),
		wakeInspect: wake.New(), wakeRescue: wake.New(), wakeDeclare: wake.New(), wakeRetry: wake.New(),
		jobTimer:    timer{wake: wake.New(), fire: e.FireJobs, what: "starting due jobs"},
		recordTimer: timer{wake: wake.New(), fire: e.FireRecords, what: "firing schedules and follow-ups"},
		reports:     newReporter(reportDelay),
		starts:      newReporter(startDelay),
		health:      Health{Logger: config.Logger},
	}
	s.catalog.Store(catalog)
	return s
}

// SetCatalog changes what a server handles and declares while it runs.
func (s *Server) SetCatalog(c *Catalog) {
	s.catalog.Store(c)
	s.wakeDeclare.Send()
	s.wakeLanes.Send()
}

// Start makes the server, its kinds and its schedules known in the store.
func (s *Server) Start(ctx context.Context) error {
	if err := s.join(ctx); err != nil {
		return err
	}
	if err := s.declare(ctx); err != nil {
		s.Leave(ctx)
		return err
	}
	return nil
}

// Ready returns what keeps the server from working, if anything.
func (s *Server) Ready() error { return s.health.Err() }

// Run works until ctx ends, and then stops in order.
func (s *Server) Run(ctx context.Context) error {
	s.base = context.WithoutCancel(ctx)
	defer s.store.Watch(s.hear)()
	defer s.engine.OfferTo(s.offer)()

	// Upkeep stops with ctx. What serves running attempts outlasts them.
	serving, stopServing := context.WithCancel(s.base)
	defer stopServing()
	var loops sync.WaitGroup
	start := func(ctx context.Context, loop func(context.Context)) { loops.Go(func() { loop(ctx) }) }
	start(ctx, s.pollLoop)
	start(ctx, s.rescueLoop)
	start(ctx, s.declareLoop)
	start(ctx, s.sweepLoop)
	start(ctx, func(ctx context.Context) { s.timerLoop(ctx, &s.jobTimer) })
	start(ctx, func(ctx context.Context) { s.timerLoop(ctx, &s.recordTimer) })
	trust := s.newTrust()
	defer trust.stop()
	start(serving, func(ctx context.Context) { s.heartbeatLoop(ctx, trust) })
	if !s.engine.Traits.Remote {
		start(serving, trust.standstillLoop)
	}
	start(serving, s.inspectLoop)
	start(serving, s.stuckLoop)
	start(serving, s.retryLoop)
	start(serving, func(ctx context.Context) { s.reportLoop(ctx, s.reports) })
	start(serving, func(ctx context.Context) { s.reportLoop(ctx, s.starts) })
	for range s.engine.Traits.Writers {
		start(serving, s.claimLoop)
	}

	<-ctx.Done()
	unrecorded := s.drain()
	stopServing()
	loops.Wait()
	s.crew.dismiss()
	if unrecorded > 0 {
		return fmt.Errorf("errand: the store did not take the outcomes of %d jobs, which will run again: %w", unrecorded, cmp.Or(s.health.Err(), store.ErrConflict))
	}
	s.Leave(s.base)
	return nil
}

// drain stops claims, waits for the handlers and then for their outcomes to be
// recorded. It returns how many were not.
func (s *Server) drain() int {
	s.mu.Lock()
	s.stopping = true
	s.mu.Unlock()

	idle := func() bool { return s.running == 0 }
	s.logWaiting(slog.LevelInfo, "errand: the server is stopping, and lets its handlers finish")
	if !s.await(time.After(s.StopGrace), idle) {
		s.logWaiting(slog.LevelWarn, "errand: the server is stopping, and cancels the handlers that are left")
		s.cancelAll(ErrShutdown, func(*Attempt) bool { return true })
		for !s.await(time.After(remindStopEvery), idle) {
			s.logWaiting(slog.LevelWarn, "errand: the server cannot stop until these handlers return")
		}
	}
	// Outcomes get more time for as long as the store keeps taking them.
	left := func() int { return len(s.attempts) + s.reserved }
	for {
		s.mu.Lock()
		before, unrecorded := left(), len(s.attempts)
		s.mu.Unlock()
		if before == 0 || !s.await(time.After(lastWrites), func() bool { return left() < before }) {
			return unrecorded
		}
	}
}

// await waits until done, which runs under s.mu, or the limit.
func (s *Server) await(limit <-chan time.Time, done func() bool) bool {
	for {
		s.mu.Lock()
		ok := done()
		s.mu.Unlock()
		if ok {
			return true
		}
		select {
		case <-s.changed:
		case <-limit:
			return false
		}
	}
}

func (s *Server) cancelAll(cause error, which func(*Attempt) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range s.attempts {
		if which(a) {
			a.cancel(cause)
		}
	}
}

func (s *Server) hear(h store.Hint) {
	switch {
	case h.Topic&store.Work == 0:
	case h.Lane == store.Lane{}:
		s.wakeLanes.Send()
	case s.catalog.Load().Handlers[h.Lane.Kind] != nil:
		s.mu.Lock()
		s.lanes.add(h.Lane)
		s.mu.Unlock()
		s.wakeClaim.Send()
	}
	if h.Topic&store.JobDue != 0 {
		s.jobTimer.hear(h.At)
	}
	if h.Topic&store.RecordDue != 0 {
		s.recordTimer.hear(h.At)
	}
	if h.Topic&store.Control != 0 {
		s.mu.Lock()
		s.lanes.doubtPauses()
		s.mu.Unlock()
		s.wakeClaim.Send()
		s.wakeInspect.Send()
	}
}

// call runs one piece of a loop's work with a time limit, and reports whether
// it succeeded.
func (s *Server) call(ctx context.Context, what string, limit time.Duration, work func(context.Context) error) bool {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := work(limited)
	if ctx.Err() == nil {
		s.health.Report(what, err)
	}
	return err == nil
}

// storePatience is the limit on ordinary calls to the store. A connection that
// has gone silent holds a loop up for this long.
func (s *Server) storePatience() time.Duration { return max(s.Lease, 5*time.Second) }
