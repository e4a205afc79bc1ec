package worker

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/store"
)

const concludeTask = "recording outcomes"

const (
	// retryLocked is the wait before another try at an outcome whose job is locked.
	retryLocked = 50 * time.Millisecond
	// retriesAtOnce bounds the gates and batches whose outcomes are being tried again.
	retriesAtOnce = 16
)

// takeOutcomes takes finished attempts: those that one write each records, with
// those writes, and those that need more.
func (s *Server) takeOutcomes(now store.Time, scratch *lifecycle.Job) (plain []*Attempt, puts []store.Job, related []*Attempt) {
	s.mu.Lock()
	n, bytes := 0, 0
	for n < min(len(s.finished), s.batchSize()) && bytes < maxExchangeBytes {
		bytes += len(s.finished[n].outcome.Result.JSON) + len(s.finished[n].Job.Meta) + s.finished[n].logBytes
		n++
	}
	taken := s.finished[:n:n]
	s.finished = s.finished[n:]
	if len(s.finished) > 0 {
		s.wakeClaim.Send()
	} else if n > 0 {
		s.finished = make([]*Attempt, 0, n)
	}
	s.mu.Unlock()

	plain, puts = taken[:0], make([]store.Job, 0, n)
	for _, a := range taken {
		if put, ok := lifecycle.PlainOutcome(&a.outcome, now, scratch); ok {
			plain, puts = append(plain, a), append(puts, put)
		} else {
			related = append(related, a)
		}
	}
	return plain, puts, related
}

// settleOutcomes forgets the attempts whose puts an exchange took, and queues
// the others again. The caller holds s.mu.
func (s *Server) settleOutcomes(done []*Attempt, refused []store.ID, answered bool) {
	stale := make(map[store.ID]bool, len(refused))
	for _, id := range refused {
		stale[id] = true
	}
	for _, a := range done {
		if answered && !stale[a.Job.ID] {
			s.forget(a)
			continue
		}
		a.outcome.Stale = a.outcome.Stale || answered
		s.finished = append(s.finished, a)
	}
}

// forget lets go of an attempt whose outcome is recorded. The caller holds s.mu.
func (s *Server) forget(a *Attempt) {
	delete(s.attempts, a.key())
	s.logs.written(a.logBytes)
}

// conclude records outcomes on the guarded path, and reports whether the store answered.
func (s *Server) conclude(ctx context.Context, attempts []*Attempt) bool {
	if len(attempts) == 0 {
		return true
	}
	// Two loops at once would only conflict over the same batches and gates.
	s.concluding.Lock()
	defer s.concluding.Unlock()
	_, answered := s.record(ctx, attempts, s.engine.ConcludeQuickly)
	return answered
}

// contended is the gate or batch of an outcome, which other servers write too.
type contended struct {
	gate  string
	batch store.ID
}

// A leftOver is an attempt whose outcome could not be recorded at the first try.
type leftOver struct {
	*Attempt
	needs contended
}

func contendedBy(a *Attempt) contended {
	j := a.Decode()
	defer lifecycle.Recycle(j)
	if gate := cmp.Or(j.LimitKey, j.RateKey); gate != "" {
		return contended{gate: gate}
	}
	return contended{batch: j.Batch}
}

// retryLoop tries the outcomes that were left over, so that claims do not wait
// with them. Those of each gate or batch go by themselves: a write that needs a
// busy one may keep losing, and must not hold up the others.
func (s *Server) retryLoop(ctx context.Context) {
	var tries sync.WaitGroup
	defer tries.Wait()
	trying := map[contended]bool{} // under s.mu
	try := func(key contended, attempts []*Attempt) {
		all, answered := s.record(ctx, attempts, s.engine.Conclude)
		s.wakeClaim.Send()
		if !answered {
			wake.Sleep(ctx, pollEvery)
		} else if !all {
			wake.Sleep(ctx, retryLocked)
		}
		s.mu.Lock()
		delete(trying, key)
		if len(s.leftOver) > 0 {
			s.wakeRetry.Send()
		}
		s.mu.Unlock()
	}
	for s.wakeRetry.Wait(ctx) {
		groups := map[contended][]*Attempt{}
		s.mu.Lock()
		s.leftOver = slices.DeleteFunc(s.leftOver, func(left leftOver) bool {
			key := left.needs
			if groups[key] == nil && (trying[key] || len(trying) == retriesAtOnce) {
				return false
			}
			groups[key], trying[key] = append(groups[key], left.Attempt), true
			return true
		})
		s.mu.Unlock()
		for key, attempts := range groups {
			tries.Go(func() { try(key, attempts) })
		}
	}
}

type concluder func(context.Context, []*lifecycle.Outcome) (left []*lifecycle.Outcome, err error)

// record reports whether it recorded all outcomes, and whether the store answered.
func (s *Server) record(ctx context.Context, attempts []*Attempt, conclude concluder) (all, answered bool) {
	outcomes := make([]*lifecycle.Outcome, len(attempts))
	for i, a := range attempts {
		outcomes[i] = &a.outcome
	}
	answered = s.call(ctx, concludeTask, s.storePatience(), func(ctx context.Context) (err error) {
		outcomes, err = conclude(ctx, outcomes)
		return err
	})

	left := make(map[*lifecycle.Outcome]bool, len(outcomes))
	for _, o := range outcomes {
		left[o], o.Stale = true, true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range attempts {
		if left[&a.outcome] {
			s.leftOver = append(s.leftOver, leftOver{a, contendedBy(a)})
		} else {
			s.forget(a)
		}
	}
	s.tellWaiters()
	if len(left) > 0 {
		s.wakeRetry.Send()
	}
	return len(left) == 0, answered
}
