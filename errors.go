package errand

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/worker"
	"github.com/errand/errand/store"
)

// A call that errand refuses changes nothing, and its error matches one of these
// under [errors.Is]. Any other error comes from the store or the context.
var (
	// ErrInvalid means that the input is wrong in itself, or past a limit.
	ErrInvalid = refusal.ErrInvalid
	// ErrNotFound means that a job, parent, batch, schedule or kind does not exist.
	ErrNotFound = refusal.ErrNotFound
	// ErrState means that the job's state, or another job's hold on its key, rules the call out.
	ErrState = refusal.ErrState
)

// The troubles of a store that a program may want to tell apart, by [errors.Is].
var (
	// ErrOutcomeUnknown means that a write was sent and never answered, so it may
	// have happened. After any other error nothing was written.
	ErrOutcomeUnknown = store.ErrUnknown
	// ErrStoreFull means that the store has no room, on disk or in memory.
	ErrStoreFull = store.ErrFull
	// ErrConflict means that others changed what a caller's transaction needs. Roll
	// it back and try again.
	ErrConflict = store.ErrConflict
)

// When a handler's context ends, [context.Cause] returns one of these.
var (
	// ErrCancelled means that someone cancelled or deleted the job.
	ErrCancelled = worker.ErrCancelled
	// ErrTimeout means that the attempt outlasted its [Timeout].
	ErrTimeout = worker.ErrTimeout
	// ErrShutdown means that the server is stopping. If the handler returns an
	// error now, the job goes back to its queue at no cost in attempts.
	ErrShutdown = worker.ErrShutdown
	// ErrLeaseLost means that another server may start the job, or already has.
	ErrLeaseLost = refusal.ErrLeaseLost
)

// JobError is the error of [Client.Wait] for a job that ended without success.
type JobError struct {
	ID     ID
	Kind   string
	State  State
	Reason string
}

func (e *JobError) Error() string {
	if e.State == Cancelled && strings.HasPrefix(e.Reason, string(Cancelled)) {
		return fmt.Sprintf("job %s (%s) %s", e.ID, e.Kind, e.Reason)
	}
	return fmt.Sprintf("job %s (%s) %s: %s", e.ID, e.Kind, e.State, e.Reason)
}

// Permanent wraps a handler's error so that the job fails without a retry.
// Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &worker.VerdictError{Err: err, Verdict: lifecycle.Fatal}
}

// RetryAfter wraps a handler's error so that the next attempt comes after d
// instead of the usual back-off. RetryAfter(nil, d) is nil.
func RetryAfter(err error, d time.Duration) error {
	if err == nil {
		return nil
	}
	return &worker.VerdictError{Err: err, Verdict: lifecycle.Failure, Wait: max(d, 1)}
}

// Snooze returns the error with which a handler asks to run again after d, at no
// cost in attempts.
func Snooze(d time.Duration) error {
	return &worker.VerdictError{Err: errors.New("snoozed for " + d.String()), Verdict: lifecycle.Snoozed, Wait: d}
}
