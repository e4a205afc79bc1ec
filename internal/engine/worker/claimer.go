package worker

import (
	"context"
	"slices"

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
}

func (c *claimer) run(ctx context.Context) {
	for c.roster.work.Wait(ctx) {
		if !c.exchange(ctx) && wake.Sleep(ctx, pollEvery) {
			c.roster.work.Send()
		}
	}
}

// exchange makes one exchange, and reports whether the store answered.
func (c *claimer) exchange(ctx context.Context) bool {
	// Each goroutine has a share of the workers, so that their exchanges overlap.
	writers := c.engine.Traits.Writers
	most := min((c.Workers+writers-1)/writers, maxExchange)
	finished := c.roster.takeFinished(most)
	if len(finished) == 0 && !c.roster.load().hasWork {
		return c.poller.refreshPauses(ctx, pausesLife)
	}

	var x lifecycle.Exchanged
	var res reservation
	pausesKnown := false
	answered := c.call(ctx, exchangeTask, func(limited context.Context) (err error) {
		x, err = c.engine.Exchange(limited, outcomesOf(finished), func(freed int) (claim lifecycle.Claim) {
			pausesKnown = c.poller.refreshPauses(ctx, pausesLife)
			c.roster.claiming.RLock()
			res, claim.Wants = c.roster.reserve(c.self.Load(), freed, most)
			claim.Owner = res.self.id
			return claim
		})
		return err
	})
	again, rest := splitAttempts(finished, x.Again)
	left, recorded := splitAttempts(rest, x.Left)
	c.retrier.add(left)
	start := c.roster.exchanged(recorded, again, res, c.runner.newAttempts(x.Claimed), answered, c.self.Load())
	if res.self != nil {
		c.roster.claiming.RUnlock()
	}

	// Quick handlers have returned by the time that the last has begun, so
	// waiting for that makes the next exchange a full one.
	<-c.runner.crew.start(start)
	return answered && pausesKnown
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
	if len(outcomes) == 0 {
		return nil, attempts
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
