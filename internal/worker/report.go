package worker

import (
	"context"
	"sync"
	"time"

	"github.com/errand/errand/internal/lifecycle"
	"github.com/errand/errand/internal/wake"
)

const (
	// reportDelay is how long a log line or progress waits before it is stored.
	// Most attempts end sooner, and then theirs go with the outcome.
	reportDelay = 150 * time.Millisecond
	// startDelay is the same for the start of a job under a rate, which must not
	// be recorded before its handler has begun.
	startDelay = 10 * time.Millisecond
)

// A reporter collects the running attempts that have news.
type reporter struct {
	wake  wake.Signal
	delay time.Duration

	mu       sync.Mutex
	attempts []*Attempt
}

func (r *reporter) add(a *Attempt) {
	r.mu.Lock()
	r.attempts = append(r.attempts, a)
	r.mu.Unlock()
	r.wake.Send()
}

func (r *reporter) take() []*Attempt {
	r.mu.Lock()
	defer r.mu.Unlock()
	taken := r.attempts
	r.attempts = nil
	return taken
}

func (s *Server) reportLoop(ctx context.Context, r *reporter) {
	for r.wake.Wait(ctx) {
		attempts := r.take()
		if !wake.Sleep(ctx, r.delay) {
			return
		}
		var reports []*lifecycle.Report
		of := map[*lifecycle.Report]*Attempt{}
		for _, a := range attempts {
			a.mu.Lock()
			if !a.closed {
				report := a.report()
				a.queued, a.stale = false, true
				reports, of[&report] = append(reports, &report), a
			}
			a.mu.Unlock()
		}
		if len(reports) == 0 {
			continue
		}
		ok := s.call(ctx, "storing logs and progress", s.storePatience(), func(ctx context.Context) (err error) {
			reports, err = s.engine.Checkpoint(ctx, reports)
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
	}
}
