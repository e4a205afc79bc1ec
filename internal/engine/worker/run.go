package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/errand/errand/internal/engine/lifecycle"
)

// VerdictError is a handler's error that also says what should happen next.
type VerdictError struct {
	Err     error
	Verdict lifecycle.Verdict
	Wait    time.Duration
}

func (d *VerdictError) Error() string { return d.Err.Error() }
func (d *VerdictError) Unwrap() error { return d.Err }

// run calls a's handler and hands in the outcome, however the handler ends.
func (s *Server) run(a *Attempt, goroutine string) {
	ctx, j := a.ctx, a.Decode()
	defer lifecycle.Recycle(j)
	if j.Damaged {
		s.Logger.Error("errand: a job's stored data is damaged", "job", lifecycle.Show(j.ID), "kind", j.Kind)
		a.outcome.Verdict = lifecycle.Unstarted
		s.finish(a)
		return
	}
	a.logEnd = j.LogEnd()
	if j.Timeout > 0 {
		var stop context.CancelFunc
		ctx, stop = context.WithTimeoutCause(ctx, j.Timeout, ErrTimeout)
		defer stop()
	}
	a.mu.Lock()
	a.running = handlerState{ctx: ctx, goroutine: goroutine}
	a.mu.Unlock()
	if j.HoldsToken {
		s.starts.add(a)
	}
	o, returned := &a.outcome, false
	began := time.Since(s.born)
	defer func() {
		a.waited, a.ran = j.Waited(), time.Since(s.born)-began
		if !returned {
			o.Verdict, o.Reason = lifecycle.Failure, "the handler called runtime.Goexit"
			if p := recover(); p != nil {
				o.Reason = fmt.Sprint("panic: ", p)
			}
			o.Stack = fromHandler(string(debug.Stack()))
		}
		s.finish(a)
	}()
	if err := a.handler(ctx, j); err != nil {
		// A nil pointer in an error can panic too, so this is still guarded.
		o.Verdict, o.Reason, o.Wait = judge(err, context.Cause(ctx), j.Timeout)
	}
	returned = true
}

// judge says what a handler's error means, given why its context ended, if it did.
func judge(err, cause error, timeout time.Duration) (lifecycle.Verdict, string, time.Duration) {
	d, directed := errors.AsType[*VerdictError](err)
	switch {
	case directed && (d.Verdict == lifecycle.Snoozed || cause == nil):
		return d.Verdict, err.Error(), d.Wait
	case errors.Is(cause, ErrShutdown):
		return lifecycle.Interrupted, "its server shut down", 0
	case errors.Is(cause, lifecycle.ErrLeaseLost):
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

func (s *Server) finish(a *Attempt) {
	cancelled := errors.Is(context.Cause(a.ctx), ErrCancelled)
	a.cancel(nil)
	a.close()
	verdict := a.outcome.Verdict
	failed := (verdict == lifecycle.Failure || verdict == lifecycle.Fatal) && !cancelled
	if failed {
		s.logFailure(a)
	}
	s.mu.Lock()
	if failed || verdict == lifecycle.Success {
		s.count(a, failed)
	}
	s.running--
	s.lanes.release(a.queue, 1)
	s.finished = append(s.finished, a)
	s.tellWaiters()
	s.mu.Unlock()
	s.wakeClaim.Send()
}

func (s *Server) logFailure(a *Attempt) {
	o, j := &a.outcome, a.Decode()
	level, message := slog.LevelWarn, "errand: an attempt failed"
	if o.Verdict == lifecycle.Fatal || j.Failures+1 >= j.MaxAttempts() {
		level, message = slog.LevelError, "errand: a job failed"
	}
	if !s.Logger.Enabled(s.base, level) {
		return
	}
	attrs := []slog.Attr{
		slog.String("job", lifecycle.Show(j.ID)), slog.String("kind", j.Kind),
		slog.Int("attempt", j.Failures+1), slog.String("error", lifecycle.Clip(o.Reason, 1000)),
	}
	if o.Stack != "" {
		attrs = append(attrs, slog.String("stack", o.Stack))
	}
	s.Logger.LogAttrs(s.base, level, message, attrs...)
}
