package telemetry

import (
	"context"
	"errors"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/internal/engine/worker"
)

// An outcome is how an attempt ended.
type outcome string

const (
	succeeded   outcome = "succeeded"
	retrying    outcome = "retrying" // in error, with attempts left
	failed      outcome = "failed"   // in error, for good
	snoozed     outcome = "snoozed"
	cancelled   outcome = "cancelled"
	interrupted outcome = "interrupted" // by a shutdown or a lost lease
)

var outcomes = []outcome{succeeded, retrying, failed, snoozed, cancelled, interrupted}

var errNoReturn = errors.New("the handler panicked or called runtime.Goexit")

// observe runs a handler and then calls ended, also after a panic. It does not
// recover one, so that the server records the stack as it was.
func observe(ctx context.Context, a errand.Attempt, next errand.Handler, ended func(outcome, error)) (err error) {
	err = errNoReturn
	defer func() { ended(outcomeOf(a, err, context.Cause(ctx)), err) }()
	return next(ctx, a)
}

// outcomeOf reads a handler's error, and why its context ended if it did, as the server will.
func outcomeOf(a errand.Attempt, err, cause error) outcome {
	verdict := lifecycle.Failure
	if directive, ok := errors.AsType[*worker.VerdictError](err); ok {
		verdict = directive.Verdict
	}
	cutShort := errors.Is(cause, errand.ErrShutdown) || errors.Is(cause, errand.ErrLeaseLost)
	switch {
	case err == nil:
		return succeeded
	case errors.Is(cause, errand.ErrCancelled):
		return cancelled
	case verdict == lifecycle.Snoozed:
		return snoozed
	case cutShort && !errors.Is(err, errNoReturn):
		return interrupted
	case verdict == lifecycle.Fatal, a.Attempt >= a.MaxAttempts:
		return failed
	}
	return retrying
}
