package host

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"runtime/debug"
	"slices"
)

// An abortError is a panic or a runtime.Goexit.
type abortError struct {
	text  string
	stack []byte
}

func (e *abortError) Error() string { return e.text }

// observe calls fn and then ended, however fn ends. It stops a panic, but after
// runtime.Goexit it does not return.
func observe(ctx context.Context, fn func(context.Context) error, ended func(error)) {
	var err error
	returned := false
	defer func() {
		if !returned {
			text := "runtime.Goexit was called"
			if value := recover(); value != nil {
				text = fmt.Sprint("panic: ", value)
			}
			err = &abortError{text, debug.Stack()}
		}
		ended(err)
	}()
	err = fn(ctx)
	returned = true
}

// protect calls fn on a goroutine of its own, so that a panic or runtime.Goexit is only an error.
func protect(ctx context.Context, fn func(context.Context) error) error {
	result := make(chan error, 1)
	go observe(ctx, fn, func(err error) { result <- err })
	return <-result
}

// joined is the type that errors.Join returns. Its parts are separate errors, where
// those of fmt.Errorf with several %w describe one.
var joined = reflect.TypeOf(errors.Join(context.Canceled))

// failed reports whether err says more than that ctx has ended.
func failed(ctx context.Context, err error) bool {
	for inner := err; inner != nil; inner = errors.Unwrap(inner) {
		if reflect.TypeOf(inner) == joined {
			parts := inner.(interface{ Unwrap() []error }).Unwrap()
			return slices.ContainsFunc(parts, func(part error) bool { return failed(ctx, part) })
		}
	}
	return err != nil && !errors.Is(err, ctx.Err()) && !errors.Is(err, context.Cause(ctx))
}

func logFailure(ctx context.Context, message string, err error, attrs ...slog.Attr) {
	attrs = append(attrs, slog.Any("error", err))
	if p, ok := errors.AsType[*abortError](err); ok {
		attrs = append(attrs, slog.String("stack", string(p.stack)))
	}
	Logger(ctx).LogAttrs(ctx, slog.LevelError, message, attrs...)
}
