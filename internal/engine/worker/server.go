package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/internal/engine/schedule"
	"github.com/errand/errand/internal/engine/timers"
	"github.com/errand/errand/store"
)

const (
	// lastWrites is how long a stopping server waits for the store to take one more outcome.
	lastWrites = 5 * time.Second
	// remindStopEvery is how often a stopping server says whom it waits for.
	remindStopEvery = 10 * time.Second
)

// Server is one run of a server, from Start to the return of Run.
type Server struct {
	*env
	roster *roster
	runner *runner

	claimer   *claimer
	retrier   *retrier
	poller    *poller
	heartbeat *heartbeat
	inspector *inspector
	rescuer   *rescuer
	declarer  *declarer
	sweeper   *sweeper
	stuck     *stuckWatch
	pacer     *pacer

	jobTimer, recordTimer *timer
}

// New returns a server that has not started.
func New(engine *lifecycle.Engine, config Config, catalog *Catalog) *Server {
	e := &env{Config: config, engine: engine, health: Health{Logger: config.Logger}}
	e.declaration = schedule.NewDeclaration(config.Program, config.Schedules)
	e.duty.Store(new(duty))
	e.catalog.Store(catalog)
	r := newRoster(config, engine.Traits)
	s := &Server{env: e, roster: r, runner: newRunner(e, r)}
	s.jobTimer = newTimer(e, "starting due jobs", r.quiet, engine.FireJobs)
	records := new(timers.Records)
	s.recordTimer = newTimer(e, "firing schedules and follow-ups", r.quiet, func(ctx context.Context, patience time.Duration) (store.Time, error) {
		return records.Fire(ctx, engine, patience)
	})
	s.retrier = &retrier{env: e, roster: r, wake: wake.New()}
	s.poller = &poller{env: e, roster: r, wake: wake.New(), timers: []*timer{s.jobTimer, s.recordTimer}}
	s.claimer = &claimer{env: e, roster: r, runner: s.runner, retrier: s.retrier, poller: s.poller}
	s.inspector = &inspector{env: e, roster: r, wake: wake.New()}
	s.rescuer = &rescuer{env: e, wake: wake.New()}
	s.declarer = &declarer{env: e, wake: wake.New()}
	s.sweeper = &sweeper{env: e, declarer: s.declarer, statistics: s.runner.statistics}
	s.pacer = &pacer{env: e, roster: r, yield: runtime.Gosched}
	s.stuck = &stuckWatch{env: e, roster: r}
	s.heartbeat = &heartbeat{
		env: e, roster: r, trust: newTrust(e, r), statistics: s.runner.statistics, stuck: s.stuck,
		inspector: s.inspector, rescuer: s.rescuer, declarer: s.declarer,
	}
	return s
}

// SetCatalog changes what a server handles while it runs.
func (s *Server) SetCatalog(c *Catalog) {
	s.catalog.Store(c)
	s.declarer.wake.Send()
	s.poller.wake.Send()
}

// Start makes the server, its kinds and its schedules known in the store.
func (s *Server) Start(ctx context.Context) error {
	if err := s.heartbeat.join(ctx); err != nil {
		return err
	}
	if err := s.declarer.declare(ctx); err != nil {
		s.leave(ctx)
		return err
	}
	return nil
}

// Ready returns what keeps the server from working, if anything.
func (s *Server) Ready() error { return s.health.Err() }

// Run works until ctx ends, and then stops in order.
func (s *Server) Run(ctx context.Context) error {
	s.runner.base = context.WithoutCancel(ctx)
	defer s.engine.Store.Watch(s.hear)()
	defer s.engine.OfferTo(s.claimer.offer)()

	// Upkeep stops with ctx. What serves running attempts outlasts them.
	serving, stopServing := context.WithCancel(s.runner.base)
	defer stopServing()
	var loops sync.WaitGroup
	start := func(ctx context.Context, all ...interface{ run(context.Context) }) {
		for _, loop := range all {
			loops.Go(func() { loop.run(ctx) })
		}
	}
	start(ctx, s.poller, s.rescuer, s.declarer, s.sweeper, s.jobTimer, s.recordTimer)
	start(serving, s.heartbeat, s.heartbeat.trust, s.inspector, s.stuck, s.pacer, s.retrier, s.runner.reports, s.runner.starts)
	for range s.engine.Traits.Writers {
		start(serving, s.claimer)
	}

	<-ctx.Done()
	unrecorded := s.drain(serving)
	stopServing()
	loops.Wait()
	s.heartbeat.trust.stop()
	s.runner.crew.dismiss()
	if unrecorded > 0 {
		return fmt.Errorf("errand: the store did not take the outcomes of %d jobs, which will run again: %w", unrecorded, cmp.Or(s.health.Err(), store.ErrConflict))
	}
	s.leave(ctx)
	return nil
}

// hear passes a hint on to the loops that it concerns.
func (s *Server) hear(h store.Hint) {
	switch {
	case h.Topic&store.MoreWork != 0:
		s.poller.wake.Send()
	case h.Topic&store.Work == 0:
	case h.Lane == store.Lane{}:
		if d := s.duty.Load(); d.isOn(s.engine.Estimate()) {
			s.claimer.answersForOthers.Store(d.among > 1)
			s.poller.wake.Send()
		}
	case s.handles(h.Lane.Kind):
		s.roster.withQueues(func(q *queues) { q.add(h.Lane) })
		s.roster.work.Send()
	}
	if h.Topic&store.JobDue != 0 {
		s.jobTimer.hear(h.At)
	}
	if h.Topic&store.RecordDue != 0 {
		s.recordTimer.hear(h.At)
	}
	if h.Topic&store.Control != 0 {
		s.roster.withQueues((*queues).doubtPauses)
		s.roster.work.Send()
		s.inspector.wake.Send()
	}
}

// drain stops claims, waits for the handlers and then for their outcomes to be
// recorded. It returns how many were not.
func (s *Server) drain(ctx context.Context) int {
	r := s.roster
	r.stop()
	idle := func(l load) bool { return l.running == 0 }
	s.logWaiting(ctx, slog.LevelInfo, "errand: the server is stopping, and lets its handlers finish")
	if !r.await(s.StopGrace, idle) {
		s.logWaiting(ctx, slog.LevelWarn, "errand: the server is stopping, and cancels the handlers that are left")
		r.cancelWhere(ErrShutdown, func(*Attempt) bool { return true })
		for !r.await(remindStopEvery, idle) {
			s.logWaiting(ctx, slog.LevelWarn, "errand: the server cannot stop until these handlers return")
		}
	}
	// Outcomes get more time for as long as the store keeps taking them.
	for {
		before := r.load()
		if before.taken() == 0 || !r.await(lastWrites, func(l load) bool { return l.taken() < before.taken() }) {
			return before.attempts
		}
	}
}

// logWaiting names the jobs whose handlers hold up a stop.
func (s *Server) logWaiting(ctx context.Context, level slog.Level, message string) {
	attempts := s.roster.handling()
	var jobs []string
	for _, a := range attempts[:min(len(attempts), mostNamed)] {
		jobs = append(jobs, a.Job.Kind+" "+job.Show(a.Job.ID))
	}
	if len(jobs) > 0 {
		s.Logger.Log(ctx, level, message, "handlers", len(attempts), "jobs", strings.Join(jobs, ", "))
	}
}

// leave undoes Start, and hands back what the server claimed without hearing of it.
func (s *Server) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWrites)
	defer cancel()
	id, statistics := s.self.Load().id, s.runner.statistics
	strays, err := s.runningJobs(ctx, id)
	if err == nil {
		err = errors.Join(s.inspector.handBack(ctx, strays), statistics.flushTally(ctx), statistics.flushKinds(ctx))
	}
	if err == nil {
		err = errors.Join(cluster.Unregister(ctx, s.engine.DB, id, 0), timers.FoldNotes(ctx, s.engine))
	}
	// With nothing at stake, a store that is away is no reason to fail the stop.
	if err != nil {
		s.Logger.Warn("errand: the server could not sign off; others will notice within its lease", "error", err)
	}
}
