package host

import (
	"context"
	"log/slog"
	"time"
)

// ServiceKey is the log attribute that holds the name of a service.
const ServiceKey = "service"

// A scope is what a host hands to a service through its context.
type scope struct {
	log      *slog.Logger
	shutdown *shutdown
}

type scopeKey struct{}

// loggerKey lets a package that does not import this one find a service's logger.
var loggerKey *slog.Logger

func withScope(ctx context.Context, s scope) context.Context {
	return context.WithValue(context.WithValue(ctx, loggerKey, s.log), scopeKey{}, s)
}

// Logger returns the logger of the service that ctx belongs to, which adds the
// service's name to each record. Outside a host it returns slog.Default.
func Logger(ctx context.Context) *slog.Logger {
	if s, ok := ctx.Value(scopeKey{}).(scope); ok {
		return s.log
	}
	return slog.Default()
}

// Grace returns a context for work that a service wants to finish after ctx is
// cancelled. It has the values of ctx and ends when nine tenths of the shutdown
// budget are spent, which leaves the rest for cleaning up. If no host is
// shutting down, the budget counts from the end of ctx.
func Grace(ctx context.Context) (context.Context, context.CancelFunc) {
	hostGrace, timeout := context.Background(), DefaultShutdownTimeout
	if s, ok := ctx.Value(scopeKey{}).(scope); ok {
		hostGrace, timeout = s.shutdown.grace, s.shutdown.timeout
	}
	grace, cancel := context.WithCancelCause(splice{hostGrace, ctx, ctx})
	unwatch := context.AfterFunc(ctx, func() {
		select {
		case <-time.After(graceWithin(timeout)):
			cancel(errGraceOver)
		case <-grace.Done():
		}
	})
	return grace, func() { unwatch(); cancel(nil) }
}

// A splice is a context that ends with one context, has the values of a second
// and belongs to the service of a third.
type splice struct {
	context.Context
	values, service context.Context
}

func (s splice) Value(key any) any {
	if key == (scopeKey{}) || key == loggerKey {
		return s.service.Value(key)
	}
	// WithoutCancel hides the key through which context.Cause finds the cause.
	if value := context.WithoutCancel(s.values).Value(key); value != nil {
		return value
	}
	return s.Context.Value(key)
}
