package worker

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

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

// A claimer records outcomes and claims jobs for the workers that they free. It runs
// on as many goroutines as the store takes writers.
type claimer struct {
	*env
	roster  *roster
	runner  *runner
	retrier *retrier
	poller  *poller
	started atomic.Int32 // It counts the goroutines.
	// answersForOthers is set by a hint that other servers have left to this one.
	answersForOthers atomic.Bool
}

func (c *claimer) run(ctx context.Context) {
	for number := int(c.started.Add(1)); ctx.Err() == nil; {
		if number > c.writers() {
			wake.Sleep(ctx, time.Second)
		} else if c.roster.work.Wait(ctx) && !c.exchange(ctx) && wake.Sleep(ctx, pollEvery) {
			c.roster.work.Send()
		}
	}
}

// writers returns how many exchanges to have in flight. A few servers keep the store busy
// between them, and then fewer and larger exchanges cost it less.
func (c *claimer) writers() int {
	if c.duty.Load().among > 2 {
		return 1
	}
	return c.engine.Traits.Writers
}

// exchange makes one exchange, and reports whether the store answered.
func (c *claimer) exchange(ctx context.Context) bool {
	// Each goroutine has a share of the workers, so that their exchanges overlap.
	writers := c.writers()
	most := min((c.Workers+writers-1)/writers, maxExchange)
	finished := c.roster.takeFinished(most)
	plain, related := lifecycle.SortOutcomes(outcomesOf(finished), c.engine.Estimate())
	others, finished := splitAttempts(finished, related)
	// These go first, since they may free jobs for the claim.
	_, ok := c.retrier.record(ctx, others, c.engine.ConcludeQuickly)
	ok = c.poller.refreshPauses(ctx, pausesLife) && ok

	c.roster.claiming.RLock()
	res, wants := c.roster.reserve(c.self.Load(), len(finished), most)
	if len(wants) == 0 && c.answersForOthers.Load() && c.roster.load().hasWork && c.answersForOthers.Swap(false) {
		defer c.engine.Store.Notify(store.Hint{Topic: store.MoreWork})
	}
	if len(finished)+len(wants) == 0 {
		c.roster.claiming.RUnlock()
		return ok
	}
	var claimed []store.Job
	var refused []*lifecycle.Outcome
	answered := c.call(ctx, exchangeTask, func(ctx context.Context) (err error) {
		claimed, refused, err = c.engine.Exchange(ctx, plain, res.self.id, wants)
		return err
	})
	again, recorded := splitAttempts(finished, refused)
	start := c.roster.exchanged(recorded, again, res, c.runner.newAttempts(claimed), answered, c.self.Load())
	c.roster.claiming.RUnlock()

	// Quick handlers have returned by the time that the last has begun, so
	// waiting for that makes the next exchange a full one.
	<-c.runner.crew.start(start)
	return ok && answered
}

func outcomesOf(attempts []*Attempt) []*lifecycle.Outcome {
	outcomes := make([]*lifecycle.Outcome, len(attempts))
	for i, a := range attempts {
		outcomes[i] = &a.outcome
	}
	return outcomes
}

// splitAttempts returns the attempts that have one of some outcomes, and the others.
func splitAttempts(attempts []*Attempt, outcomes []*lifecycle.Outcome) (with, others []*Attempt) {
	switch len(outcomes) {
	case 0:
		return nil, attempts
	case len(attempts):
		return attempts, nil
	}
	for _, a := range attempts {
		if slices.Contains(outcomes, &a.outcome) {
			with = append(with, a)
		} else {
			others = append(others, a)
		}
	}
	return with, others
}

// offer is the server's [lifecycle.Taker].
func (c *claimer) offer(lane store.Lane) (owner store.ID, take func(*store.Job)) {
	self := c.self.Load()
	if !c.handles(lane.Kind) || !self.trusted() || !c.roster.claiming.TryRLock() {
		return owner, nil
	}
	res, ok := c.roster.reserveOne(self, lane.Queue)
	if !ok {
		c.roster.claiming.RUnlock()
		return owner, nil
	}
	return self.id, func(stored *store.Job) {
		var attempts []*Attempt
		if stored != nil {
			attempts = c.runner.newAttempts([]store.Job{*stored})
		}
		start := c.roster.exchanged(nil, nil, res, attempts, false, c.self.Load())
		c.roster.claiming.RUnlock()
		c.runner.crew.start(start)
	}
}
