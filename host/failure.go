package host

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
)

type panicError struct {
	text  string
	stack []byte
}

func (e *panicError) Error() string { return "panic: " + e.text }

// protect calls fn and turns a panic into an error.
func protect(ctx context.Context, fn func(context.Context) error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &panicError{fmt.Sprint(value), debug.Stack()}
		}
	}()
	return fn(ctx)
}

// failed reports whether err is more than the echo of ctx having ended.
func failed(ctx context.Context, err error) bool {
	return err != nil && !errors.Is(err, ctx.Err()) && !errors.Is(err, context.Cause(ctx))
}

func logFailure(ctx context.Context, message string, err error, attrs ...slog.Attr) {
	attrs = append(attrs, slog.Any("error", err))
	if p, ok := errors.AsType[*panicError](err); ok {
		attrs = append(attrs, slog.String("stack", string(p.stack)))
	}
	Logger(ctx).LogAttrs(ctx, slog.LevelError, message, attrs...)
}
