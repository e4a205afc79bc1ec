package worker

import (
	"context"
	"errors"
	"time"

	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/store"
)

// flushPausePerKind spaces out the writes of a server with many kinds, whose records are large.
const flushPausePerKind = 20 * time.Millisecond

// count adds an attempt that succeeded or failed to the statistics. The caller holds s.mu.
func (s *Server) count(a *Attempt, failed bool) {
	k := s.runs.Of(a.Job.Kind)
	k.Wait.Add(a.waited)
	k.Run.Add(a.ran)
	if failed {
		k.Failed++
		s.failed.Add(1)
	} else {
		k.Succeeded++
		s.succeeded.Add(1)
	}
}

func (s *Server) tally() lifecycle.Tally {
	return lifecycle.Tally{Succeeded: s.succeeded.Load(), Failed: s.failed.Load()}
}

func (s *Server) flushStatistics(ctx context.Context) error {
	err := s.flushTally(ctx)
	if time.Since(s.runsFlushed) >= time.Duration(len(s.catalog.Load().Kinds))*flushPausePerKind {
		err = errors.Join(err, s.flushRuns(ctx))
	}
	return err
}

func (s *Server) flushTally(ctx context.Context) error {
	total := s.tally()
	if total == s.flushed {
		return nil
	}
	err := s.engine.AddTally(ctx, lifecycle.Tally{
		Succeeded: total.Succeeded - s.flushed.Succeeded,
		Failed:    total.Failed - s.flushed.Failed,
	})
	if err == nil {
		s.flushed = total
	}
	return err
}

// flushRuns stores the figures of each kind. The first time, and then hourly, it also merges older ones.
func (s *Server) flushRuns(ctx context.Context) error {
	s.mu.Lock()
	runs := s.runs
	s.runs = lifecycle.Runs{}
	s.mu.Unlock()
	if len(runs) == 0 {
		return nil
	}
	id, encoded := s.member.Load().id, runs.Encode()
	if err := s.engine.AddRuns(ctx, id, encoded); err != nil {
		if !errors.Is(err, store.ErrUnknown) { // better short than double
			s.mu.Lock()
			s.runs.Add(encoded)
			s.mu.Unlock()
		}
		return err
	}
	s.runsFlushed = time.Now()
	if time.Since(s.runsMerged) < time.Hour {
		return nil
	}
	s.runsMerged = time.Now()
	return s.engine.MergeRuns(ctx, id)
}
