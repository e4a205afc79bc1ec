package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/stats"
	"github.com/errand/errand/store"
)

// The causes with which a handler's context ends, beside refusal.ErrLeaseLost.
var (
	ErrCancelled = errors.New("errand: the job was cancelled")
	ErrShutdown  = errors.New("errand: the server is shutting down")
	ErrTimeout   = fmt.Errorf("errand: the attempt timed out: %w", context.DeadlineExceeded)
)

// VerdictError is a handler's error that also says what should happen next.
type VerdictError struct {
	Err     error
	Verdict lifecycle.Verdict
	Wait    time.Duration
}

func (d *VerdictError) Error() string { return d.Err.Error() }
func (d *VerdictError) Unwrap() error { return d.Err }

// A runner calls handlers.
type runner struct {
	*env
	roster          *roster
	reports, starts *reporter
	statistics      *statistics
	crew            crew
	base            context.Context // It has the values of the server's context, and outlasts it.
	born            time.Time       // time.Since of it reads one clock, where time.Now reads two.
}

func newRunner(e *env, roster *roster) *runner {
	r := &runner{
		env: e, roster: roster, reports: newReporter(e, reportDelay), starts: newReporter(e, startDelay),
		statistics: &statistics{env: e, byKind: stats.ByKind{}}, base: context.Background(), born: time.Now(),
	}
	r.crew.handle = r.handle
	return r
}

func (r *runner) newAttempts(claimed []store.Job) []*Attempt {
	attempts, handlers := make([]*Attempt, len(claimed)), r.catalog.Load().Handlers
	for i := range claimed {
		a := &Attempt{runner: r, handler: handlers[claimed[i].Kind]}
		a.outcome.Claimed, a.outcome.Server = claimed[i], r.Name
		a.Job = &a.outcome.Claimed
		a.ctx, a.cancel = context.WithCancelCause(context.WithValue(r.base, contextKey{}, a))
		attempts[i] = a
	}
	return attempts
}

// handle calls a's handler and hands in the outcome, however the handler ends.
func (r *runner) handle(a *Attempt, g *goroutine) {
	ctx, j := a.ctx, &g.job
	j.Load(*a.Job)
	defer func() { g.job.Args, g.job.Meta, g.job.Result = nil, nil, nil }() // An idle goroutine must not hold these.
	if j.Damaged {
		r.Logger.Error("errand: a job's stored data is damaged", "job", job.Show(j.ID), "kind", j.Kind)
		a.outcome.Verdict = lifecycle.Unstarted
		r.finish(a, 0, 0)
		return
	}
	a.logEnd = j.Log.End
	if j.Timeout > 0 {
		var stop context.CancelFunc
		ctx, stop = context.WithTimeoutCause(ctx, j.Timeout, ErrTimeout)
		defer stop()
	}
	a.mu.Lock()
	a.running = handlerState{ctx: ctx, goroutine: g.name}
	a.mu.Unlock()
	if j.HoldsToken {
		r.starts.add(a)
	}
	o, returned := &a.outcome, false
	began := time.Since(r.born)
	defer func() {
		if !returned {
			o.Verdict, o.Reason = lifecycle.Failure, "the handler called runtime.Goexit"
			if p := recover(); p != nil {
				o.Reason = fmt.Sprint("panic: ", p)
			}
			o.Stack = fromHandler(string(debug.Stack()))
		}
		r.finish(a, j.Waited(), time.Since(r.born)-began)
	}()
	if err := a.handler(ctx, j); err != nil {
		// A nil pointer in an error can panic too, so this is still guarded.
		o.Verdict, o.Reason, o.Wait = verdictOf(err, context.Cause(ctx), j.Timeout)
	}
	returned = true
}

// verdictOf says what a handler's error means, given why its context ended, if it did.
func verdictOf(err, cause error, timeout time.Duration) (lifecycle.Verdict, string, time.Duration) {
	d, directed := errors.AsType[*VerdictError](err)
	switch {
	case directed && (d.Verdict == lifecycle.Snoozed || cause == nil):
		return d.Verdict, err.Error(), d.Wait
	case errors.Is(cause, ErrShutdown):
		return lifecycle.Interrupted, "its server shut down", 0
	case errors.Is(cause, refusal.ErrLeaseLost):
		return lifecycle.Interrupted, "its server lost touch with the store", 0
	case errors.Is(cause, ErrTimeout):
		verdict := lifecycle.Failure
		if directed {
			verdict = d.Verdict
		}
		return verdict, fmt.Sprintf("timed out after %s: %s", timeout, err), 0
	}
	return lifecycle.Failure, err.Error(), 0
}

func (r *runner) finish(a *Attempt, waited, ran time.Duration) {
	cancelled := errors.Is(context.Cause(a.ctx), ErrCancelled)
	a.cancel(nil)
	a.close()
	verdict := a.outcome.Verdict
	failed := (verdict == lifecycle.Failure || verdict == lifecycle.Fatal) && !cancelled
	if failed {
		r.logFailure(a)
	}
	if failed || verdict == lifecycle.Success {
		r.statistics.count(a.Job.Kind, waited, ran, failed)
	}
	r.roster.finish(a)
}

func (r *runner) logFailure(a *Attempt) {
	o, j := &a.outcome, a.Decode()
	level, message := slog.LevelWarn, "errand: an attempt failed"
	if o.Verdict == lifecycle.Fatal || j.Failures+1 >= j.MaxAttempts() {
		level, message = slog.LevelError, "errand: a job failed"
	}
	if !r.Logger.Enabled(r.base, level) {
		return
	}
	attrs := []slog.Attr{
		slog.String("job", job.Show(j.ID)), slog.String("kind", j.Kind),
		slog.Int("attempt", j.Failures+1), slog.String("error", job.Clip(o.Reason, 1000)),
	}
	if o.Stack != "" {
		attrs = append(attrs, slog.String("stack", o.Stack))
	}
	r.Logger.LogAttrs(r.base, level, message, attrs...)
}
