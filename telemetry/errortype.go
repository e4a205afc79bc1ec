package telemetry

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/engine/worker"
)

// enqueueErrorTypes name the errors that callers tell apart. The first that matches
// counts, since an unknown outcome may wrap a time-out.
var enqueueErrorTypes = []struct {
	err  error
	name string
}{
	{errand.ErrOutcomeUnknown, "outcome_unknown"},
	{errand.ErrInvalid, "invalid"},
	{errand.ErrNotFound, "not_found"},
	{errand.ErrState, "state"},
	{errand.ErrConflict, "conflict"},
	{errand.ErrStoreFull, "store_full"},
	{context.DeadlineExceeded, "timeout"},
	{context.Canceled, "cancelled"},
}

func enqueueErrorType(err error) attribute.KeyValue {
	for _, known := range enqueueErrorTypes {
		if errors.Is(err, known.err) {
			return semconv.ErrorTypeKey.String(known.name)
		}
	}
	return semconv.ErrorType(err)
}

// attemptErrorType takes a handler's error, and why its context ended if it did.
func attemptErrorType(err, cause error) attribute.KeyValue {
	switch {
	case errors.Is(err, errNoReturn):
		return semconv.ErrorTypeKey.String("panic")
	case errors.Is(cause, errand.ErrTimeout):
		return semconv.ErrorTypeKey.String("timeout")
	}
	// Permanent and RetryAfter say what happens next, not what went wrong.
	if directive, ok := errors.AsType[*worker.VerdictError](err); ok {
		err = directive.Err
	}
	return semconv.ErrorType(err)
}
