package errandtest

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/errand/errand"
)

// Outcome is what came of one attempt.
type Outcome struct {
	// Err is the error that the handler returned. After a panic or runtime.Goexit
	// it has the reason and the stack.
	Err error
	// Job is the job after the attempt, with its result and progress. It is
	// Retrying after a plain error, Failed after a permanent one, and Scheduled
	// after a snooze.
	Job *errand.Job
	Log []errand.LogLine
}

// Run calls handler once, as the first attempt of a job with the given arguments
// and options, on a store of its own. The arguments go through JSON, the kind's
// time-out holds, and Logger, Current, SetResult, SetProgress and Step work as on
// a server. A delay is not waited for.
func Run[T any](tb testing.TB, kind *errand.Kind[T], handler func(context.Context, T) error, args T, opts ...errand.Option) Outcome {
	tb.Helper()
	ctx, client := tb.Context(), NewClient(tb)
	id, err := client.Enqueue(ctx, kind.With(args, opts...).With(errand.Delay(0), errand.Keep(time.Hour)))
	check(tb, err)

	var o Outcome
	returned := false
	var server *errand.Server
	once := func(next errand.Handler) errand.Handler {
		return func(ctx context.Context, a errand.Attempt) error {
			kind.Unhandle(server)
			o.Err = next(ctx, a)
			returned = true
			return o.Err
		}
	}
	server = errand.NewServer(client, errand.ServerConfig{
		Middleware: []errand.Middleware{once}, Logger: slog.New(slog.DiscardHandler),
	})
	kind.Handle(server, handler)
	Drain(tb, server)

	o.Job, err = client.Job(ctx, id)
	check(tb, err)
	for _, e := range o.Job.History {
		if !returned && e.Stack != "" {
			o.Err = errors.New(e.Reason + "\n" + e.Stack)
		}
	}
	for page := (errand.LogPage{Size: 1}); page.Next < page.Size; {
		page, err = client.Log(ctx, id, page.Next)
		check(tb, err)
		o.Log = append(o.Log, page.Lines...)
	}
	return o
}
