package worker

import (
	"context"
	"sync"
	"time"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/lifecycle"
)

const (
	// reportDelay is how long a log line or progress waits before it is stored.
	// Most attempts end sooner, and then theirs go with the outcome.
	reportDelay = 150 * time.Millisecond
	// startDelay is the same for the start of a job under a rate, which must not
	// be recorded before its handler has begun.
	startDelay = 10 * time.Millisecond
	// maxReportBytes is the size of logs at which a write takes no more reports.
	maxReportBytes = 2 << 20
)

// A reporter stores the news of running attempts, after a delay.
type reporter struct {
	*env
	wake  wake.Signal
	delay time.Duration

	mu       sync.Mutex
	round    int
	attempts map[*Attempt]int // the round in which each came
}

func newReporter(e *env, delay time.Duration) *reporter {
	return &reporter{env: e, wake: wake.New(), delay: delay, attempts: map[*Attempt]int{}}
}

func (r *reporter) add(a *Attempt) {
	r.mu.Lock()
	r.attempts[a] = r.round
	r.mu.Unlock()
	r.wake.Send()
}

// drop lets go of an attempt that has ended, or a fast server would hold thousands.
func (r *reporter) drop(a *Attempt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.attempts, a)
}

// takeAfterDelay takes the attempts that were there before its delay began.
func (r *reporter) takeAfterDelay(ctx context.Context) (taken []*Attempt) {
	r.mu.Lock()
	r.round++
	r.mu.Unlock()
	if !wake.Sleep(ctx, r.delay) {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for a, round := range r.attempts {
		if round < r.round {
			taken = append(taken, a)
			delete(r.attempts, a)
		}
	}
	return taken
}

func (r *reporter) run(ctx context.Context) {
	for r.wake.Wait(ctx) {
		for waiting := r.takeAfterDelay(ctx); len(waiting) > 0 && ctx.Err() == nil; {
			waiting = r.reportSome(ctx, waiting)
		}
	}
}

// reportSome stores the news of as many attempts as make one write, and returns the rest.
func (r *reporter) reportSome(ctx context.Context, attempts []*Attempt) (rest []*Attempt) {
	var reports []*lifecycle.Report
	of := map[*lifecycle.Report]*Attempt{}
	bytes := 0
	for ; len(attempts) > 0 && bytes < maxReportBytes; attempts = attempts[1:] {
		a := attempts[0]
		a.mu.Lock()
		if !a.closed {
			report := a.report()
			a.queued, a.stale = false, true
			reports, of[&report], bytes = append(reports, &report), a, bytes+a.logBytes
		}
		a.mu.Unlock()
	}
	if len(reports) == 0 {
		return attempts
	}
	ok := r.call(ctx, "storing logs and progress", func(ctx context.Context) (err error) {
		reports, err = r.engine.Checkpoint(ctx, reports)
		return err
	})
	for _, left := range reports {
		r.add(of[left])
		delete(of, left)
	}
	for report, a := range of {
		a.mu.Lock()
		a.confirm(report)
		a.mu.Unlock()
	}
	if !ok {
		wake.Sleep(ctx, pollEvery)
	}
	return attempts
}
