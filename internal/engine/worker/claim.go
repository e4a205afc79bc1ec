package worker

import (
	"context"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/store"
)

const (
	exchangeTask = "claiming and finishing jobs"

	// maxExchange and maxExchangeBytes bound one exchange.
	maxExchange      = 2000
	maxExchangeBytes = 8 << 20
)

// claimLoop records outcomes and claims work for the workers that they free.
// A server runs as many as its store takes writers.
func (s *Server) claimLoop(ctx context.Context) {
	scratch := new(lifecycle.Job)
	for s.wakeClaim.Wait(ctx) {
		if !s.round(ctx, scratch) && wake.Sleep(ctx, pollEvery) {
			s.wakeClaim.Send()
		}
	}
}

// batchSize is a loop's share of the workers, so that the loops overlap.
func (s *Server) batchSize() int {
	writers := s.engine.Traits.Writers
	return min((s.Workers+writers-1)/writers, maxExchange)
}

// round does one turn of the loop, and reports whether the store answered.
func (s *Server) round(ctx context.Context, scratch *lifecycle.Job) bool {
	now, err := s.engine.Now(ctx)
	if err != nil {
		return false
	}
	done, puts, related := s.takeOutcomes(now, scratch)
	ok := s.conclude(ctx, related)
	ok = s.refreshPauses(ctx, pausesLife) && ok

	member := s.member.Load()
	var shares []share
	x := store.Exchange{Put: puts, Owner: member.id}
	s.mu.Lock()
	if free := s.Workers - len(s.attempts) - s.reserved + len(done); free > 0 && !s.stopping && !s.lanes.pausesRead.IsZero() && member.trusted() {
		shares, x.Want = s.lanes.plan(min(free, s.batchSize()))
	}
	since, wanted := s.lanes.clock, 0
	for _, share := range shares {
		wanted += share.n
	}
	// Other loops may use only the workers that this exchange leaves over.
	reserved := max(0, wanted-len(done))
	s.reserved += reserved
	if wanted > 0 && s.Workers-len(s.attempts)-s.reserved > 0 && (wanted == s.batchSize() && len(done) > 0 || s.lanes.strict) {
		s.wakeClaim.Send()
	}
	s.mu.Unlock()
	if len(puts) == 0 && wanted == 0 {
		return ok
	}

	var refused []store.ID
	var claimed []store.Job
	s.exchanging.RLock()
	answered := s.call(ctx, exchangeTask, s.storePatience(), func(ctx context.Context) (err error) {
		if x.Now, err = s.engine.Now(ctx); err == nil {
			refused, claimed, err = s.store.Exchange(ctx, x)
		}
		return err
	})
	attempts := make([]*Attempt, len(claimed))
	for i := range claimed {
		attempts[i] = s.newAttempt(claimed[i])
	}

	s.mu.Lock()
	s.reserved -= reserved
	s.settleOutcomes(done, refused, answered)
	start := s.admit(attempts, shares, member, since, answered)
	if len(s.finished) > 0 || len(s.lanes.active) > 0 && wanted > 0 {
		s.wakeClaim.Send()
	}
	s.tellWaiters()
	s.mu.Unlock()
	s.exchanging.RUnlock()
	if answered {
		s.engine.Announce(puts)
	}

	// Quick handlers have returned by the time that the last has begun, so
	// waiting for that makes the next exchange a full one.
	<-s.crew.start(start, s.run)
	return ok && answered
}

// admit takes in the attempts of an exchange, and returns those to start.
func (s *Server) admit(attempts []*Attempt, shares []share, member *membership, since int, answered bool) (start []*Attempt) {
	rest := attempts
	for _, share := range shares {
		got := 0
		for got < len(rest) && rest[got].Job.Queue == share.queue.Name {
			rest[got].queue = share.queue
			got++
		}
		rest = rest[got:]
		s.lanes.settle(share, got, since, answered)
	}
	// The process may have been frozen, or told to stop, since it asked.
	mayStart := !s.stopping && s.member.Load() == member && member.trusted()
	start = attempts[:0]
	for _, a := range attempts {
		s.attempts[a.key()] = a
		if mayStart && a.handler != nil {
			s.running++
			start = append(start, a)
			continue
		}
		a.outcome.Verdict, a.outcome.Reason = lifecycle.Unstarted, "its server handed it back unstarted"
		a.cancel(nil)
		s.lanes.release(a.queue, 1)
		s.finished = append(s.finished, a)
		if a.handler == nil {
			s.lanes.keep(a.queue, s.lanes.clock, func(kind string) bool { return kind != a.Job.Kind })
		}
	}
	return start
}

func (s *Server) tellWaiters() {
	if s.stopping {
		s.changed.Send()
	}
	if len(s.attempts) == 0 {
		s.quiet.Send()
	}
}
