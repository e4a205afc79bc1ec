package worker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/errand/errand/internal/engine/stats"
	"github.com/errand/errand/store"
)

// flushPausePerKind spaces out the writes of a server with many kinds, whose records are large.
const flushPausePerKind = 20 * time.Millisecond

// statistics counts a server's attempts until the store has been told of them. One
// goroutine at a time flushes it.
type statistics struct {
	*env
	flushed                   stats.Tally // It is the part of the total that the store has.
	kindsFlushed, kindsMerged time.Time

	mu     sync.Mutex
	tally  stats.Tally
	byKind stats.ByKind
}

// count adds an attempt that succeeded or failed.
func (s *statistics) count(kind string, waited, ran time.Duration, failed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	k := s.byKind.Of(kind)
	k.Wait.Add(waited)
	k.Run.Add(ran)
	if failed {
		k.Failed++
		s.tally.Failed++
	} else {
		k.Succeeded++
		s.tally.Succeeded++
	}
}

func (s *statistics) total() stats.Tally {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tally
}

func (s *statistics) flush(ctx context.Context) error {
	err := s.flushTally(ctx)
	if time.Since(s.kindsFlushed) >= time.Duration(len(s.catalog.Load().Kinds))*flushPausePerKind {
		err = errors.Join(err, s.flushKinds(ctx))
	}
	return err
}

func (s *statistics) flushTally(ctx context.Context) error {
	total := s.total()
	if total == s.flushed {
		return nil
	}
	err := stats.AddTally(ctx, s.engine.DB, stats.Tally{Succeeded: total.Succeeded - s.flushed.Succeeded, Failed: total.Failed - s.flushed.Failed})
	if err == nil {
		s.flushed = total
	}
	return err
}

// flushKinds stores the figures of each kind. The first time, and then hourly, it also merges older ones.
func (s *statistics) flushKinds(ctx context.Context) error {
	s.mu.Lock()
	byKind := s.byKind
	s.byKind = stats.ByKind{}
	s.mu.Unlock()
	if len(byKind) == 0 {
		return nil
	}
	id, encoded := s.self.Load().id, byKind.Encode()
	if err := stats.AddKinds(ctx, s.engine.DB, id, encoded); err != nil {
		if !errors.Is(err, store.ErrUnknown) { // To count too few is better than to count twice.
			s.mu.Lock()
			s.byKind.Add(encoded)
			s.mu.Unlock()
		}
		return err
	}
	s.kindsFlushed = time.Now()
	if time.Since(s.kindsMerged) < time.Hour {
		return nil
	}
	s.kindsMerged = time.Now()
	return stats.MergeKinds(ctx, s.engine.DB, id)
}
