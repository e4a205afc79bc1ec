package worker

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/store"
)

// AwaitIdle returns once the running server has nothing to do for the moment.
// It sweeps too, as a server that only ever drains may not live to its first sweep.
func (s *Server) AwaitIdle(ctx context.Context) error {
	if err := s.sweeper.sweep(ctx); err != nil {
		return err
	}
	for {
		if idle, err := s.idle(ctx); idle || err != nil {
			return err
		}
		// Under testing/synctest any wait moves the clock, so it is the last resort.
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.roster.quiet:
		case <-time.After(pollEvery):
		}
	}
}

// idle looks at the store while the server's own loops stand still.
func (s *Server) idle(ctx context.Context) (bool, error) {
	busy := func() bool { return s.roster.load().attempts > 0 }
	if busy() {
		return false, nil
	}
	if overdue, err := s.peerIsOverdue(ctx); overdue || err != nil {
		return false, err
	}
	someLeft, err := s.rescuer.rescue(ctx)
	if err != nil && !errors.Is(err, store.ErrConflict) {
		return false, err
	}
	if someLeft {
		return false, nil // A program that only ever drains must stay to take them back.
	}
	// A timer may sleep with its lock held, and under testing/synctest a wait for
	// a lock would stop the clock.
	for _, t := range s.poller.timers {
		if !t.firing.TryLock() {
			return false, nil
		}
		defer t.firing.Unlock()
	}
	s.roster.claiming.Lock()
	defer s.roster.claiming.Unlock()
	if busy() {
		return false, nil
	}

	now := s.engine.Estimate()
	if due, err := s.engine.Store.DueRecords(ctx, now, 1); err != nil || len(due) > 0 {
		s.recordTimer.wake.Send()
		return false, err
	}
	if due, _, err := s.engine.Store.DueJobs(ctx, now, store.Page{Limit: 1}); err != nil || len(due) > 0 {
		s.jobTimer.wake.Send()
		return false, err
	}
	found, err := s.engine.Store.Lanes(ctx)
	if err != nil {
		return false, err
	}
	paused, err := cluster.PausedQueues(ctx, s.engine.DB)
	if slices.ContainsFunc(found, func(lane store.Lane) bool {
		_, isPaused := paused[lane.Queue]
		return !isPaused && s.handles(lane.Kind) && s.roster.queues.rank(lane.Queue) >= 0
	}) {
		s.poller.wake.Send()
		return false, err
	}
	return err == nil, err
}

// peerIsOverdue reports whether another server has missed some heartbeats. A
// program that only ever drains must stay to judge it, or nobody would.
func (s *Server) peerIsOverdue(ctx context.Context) (bool, error) {
	_, beats, err := cluster.Servers(ctx, s.engine.DB)
	delete(beats, uuid.UUID(s.self.Load().id))
	for _, p := range beats {
		if p.Age(s.engine.Estimate()) > p.Lease/3 {
			return true, err
		}
	}
	return false, err
}
