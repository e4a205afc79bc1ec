package telemetry

import (
	"context"
	"errors"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/worker"
)

// Tracing makes a span of each enqueue and of each attempt. An attempt may come
// days later, so it begins a trace of its own, with a link to its enqueue. The
// link travels in the job's headers as W3C trace context. Arguments are never recorded.
type Tracing struct {
	tracer trace.Tracer
}

// NewTracing returns the middleware that reports to a provider, such as otel.GetTracerProvider().
func NewTracing(provider trace.TracerProvider) *Tracing {
	return &Tracing{provider.Tracer("github.com/errand/errand/telemetry")}
}

// The first of these follow OpenTelemetry's conventions for messaging.
const (
	operationNameKey attribute.Key = "messaging.operation.name"
	operationTypeKey attribute.Key = "messaging.operation.type"
	queueKey         attribute.Key = "messaging.destination.name"
	idKey            attribute.Key = "messaging.message.id"
	countKey         attribute.Key = "messaging.batch.message_count"
	kindKey          attribute.Key = "errand.kind"
	attemptKey       attribute.Key = "errand.attempt"
	scheduleKey      attribute.Key = "errand.schedule"
	outcomeKey       attribute.Key = "errand.outcome"
)

var system = attribute.String("messaging.system", "errand")

// EnqueueMiddleware is an [errand.EnqueueMiddleware]. A call has one span, however many jobs it stores.
func (t *Tracing) EnqueueMiddleware(next errand.EnqueueFunc) errand.EnqueueFunc {
	return func(ctx context.Context, requests []errand.Request) ([]errand.ID, error) {
		name := "enqueue"
		attributes := []attribute.KeyValue{system, operationNameKey.String(name), operationTypeKey.String("send")}
		if kind, ok := shared(requests, errand.Request.Kind); ok {
			name, attributes = name+" "+kind, append(attributes, kindKey.String(kind))
		}
		if queue, ok := shared(requests, errand.Request.Queue); ok {
			attributes = append(attributes, queueKey.String(queue))
		}
		if len(requests) != 1 {
			attributes = append(attributes, countKey.Int(len(requests)))
		}
		ctx, span := t.tracer.Start(ctx, name, trace.WithSpanKind(trace.SpanKindProducer), trace.WithAttributes(attributes...))
		defer span.End()

		ids, err := next(ctx, withTraceHeaders(ctx, requests))
		if err != nil {
			setError(span, err, enqueueErrorType(err))
		} else if len(ids) == 1 {
			span.SetAttributes(idKey.String(ids[0].String()))
		}
		return ids, err
	}
}

// shared returns the value that all requests have, if they have the same.
func shared(requests []errand.Request, of func(errand.Request) string) (value string, ok bool) {
	if len(requests) == 0 {
		return "", false
	}
	value = of(requests[0])
	return value, !slices.ContainsFunc(requests, func(r errand.Request) bool { return of(r) != value })
}

func withTraceHeaders(ctx context.Context, requests []errand.Request) []errand.Request {
	carrier := propagation.MapCarrier{}
	(propagation.TraceContext{}).Inject(ctx, carrier)
	if len(carrier) == 0 {
		return requests
	}
	var headers []errand.Option
	for name, value := range carrier {
		headers = append(headers, errand.Header(name, value))
	}
	traced := make([]errand.Request, len(requests))
	for i, r := range requests {
		traced[i] = r.With(headers...)
	}
	return traced
}

// Middleware is an [errand.Middleware]. The handler's context carries the attempt's span.
func (t *Tracing) Middleware(next errand.Handler) errand.Handler {
	return func(ctx context.Context, a errand.Attempt) error {
		options := []trace.SpanStartOption{
			trace.WithNewRoot(), trace.WithSpanKind(trace.SpanKindConsumer),
			trace.WithAttributes(system, operationNameKey.String("run"), operationTypeKey.String("process"),
				queueKey.String(a.Queue), idKey.String(a.ID.String()), kindKey.String(a.Kind), attemptKey.Int(a.Attempt)),
		}
		if a.Schedule != "" {
			options = append(options, trace.WithAttributes(scheduleKey.String(a.Schedule)))
		}
		enqueued := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier(a.Headers))
		if link := trace.LinkFromContext(enqueued); link.SpanContext.IsValid() {
			options = append(options, trace.WithLinks(link))
		}
		ctx, span := t.tracer.Start(ctx, "run "+a.Kind, options...)
		return observe(ctx, a, next, func(o outcome, err error) {
			defer span.End()
			span.SetAttributes(outcomeKey.String(string(o)))
			if o == retrying || o == failed {
				setError(span, err, attemptErrorType(err, context.Cause(ctx)))
			}
		})
	}
}

func setError(span trace.Span, err error, errorType attribute.KeyValue) {
	span.SetAttributes(errorType)
	span.SetStatus(codes.Error, job.Clip(err.Error(), 1000))
}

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

// attemptErrorType names a handler's error. The cause says why its context ended, if it did.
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
