package errand

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"reflect"
	"time"

	"github.com/errand/errand/internal/base/payload"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/search"
	"github.com/errand/errand/internal/engine/worker"
	"github.com/errand/errand/store"
)

// Attempt describes one run of a job's handler.
type Attempt struct {
	ID    ID // of the job
	Kind  string
	Queue string
	// Attempt counts from 1 up to MaxAttempts. A snooze, a shutdown or a lost
	// server does not advance it.
	Attempt, MaxAttempts int
	Args                 json.RawMessage // must not be changed in place
	Tags                 []string
	Headers              map[string]string
	Batch                ID // the batch that the job is a member of
	Schedule             string
	// Tick is the time for which a schedule made the job, the same on every retry.
	Tick    time.Time
	Created time.Time
}

func newAttempt(j *job.Job) Attempt {
	return Attempt{
		ID: ID(j.ID), Kind: j.Kind, Queue: j.Queue, Attempt: j.Failures + 1, MaxAttempts: j.MaxAttempts(),
		Args: j.Args, Tags: tagsOf(j), Headers: headersOf(j),
		Batch: ID(j.Batch), Schedule: j.Schedule, Tick: j.Tick.Std(), Created: j.Created.Std(),
	}
}

// Current returns the attempt that ctx belongs to. Outside a handler it is zero.
func Current(ctx context.Context) Attempt {
	if a := worker.From(ctx); a != nil {
		return newAttempt(a.Decode())
	}
	return Attempt{}
}

// Logger returns a logger whose lines, of every level, are kept with the job;
// see [Client.Log]. A log holds 10 MiB: its first MiB and its newest lines.
// Outside a handler it returns slog's default.
func Logger(ctx context.Context) *slog.Logger {
	if a := worker.From(ctx); a != nil {
		return a.Logger()
	}
	return slog.Default()
}

// SetProgress reports that done of total units are done, with an optional note.
// It is cheap: only the latest is stored, a few times a second.
func SetProgress(ctx context.Context, done, total int64, note string) {
	if a := worker.From(ctx); a != nil {
		a.SetProgress(job.Progress{Done: done, Total: total, Note: job.Clip(note, 1<<10)})
	}
}

// SetResult sets the value that is stored, as JSON, with the attempt's outcome.
// Fields tagged `errand:"secret"` are hidden by [Job.MaskedResult]. It refuses one
// that JSON cannot hold exactly or that is over 1 MiB, with an error that is
// [Permanent], since a retry would only repeat the handler's work.
func SetResult[T any](ctx context.Context, v T) error {
	if payload.Opaque[T]() {
		return Permanent(refusal.Invalid("the result would be lost: %T has no exported field", v))
	}
	result, err := encode("the result", v)
	if a := worker.From(ctx); a != nil && err == nil {
		a.SetResult(lifecycle.Result{JSON: result, Secrets: payload.SecretsIn(&v)})
	}
	return Permanent(err)
}

func encode[T any](what string, v T) ([]byte, error) {
	encoded, err := payload.EncodeExactly(v)
	if err != nil {
		return nil, refusal.Invalid("%s cannot be encoded: %w", what, err)
	}
	return encoded, refusal.CheckPayload(what, encoded)
}

// Parents returns the jobs that this one waited for, in the order named, with
// their results and errors. One that has been deleted is left out.
func Parents(ctx context.Context) ([]*Job, error) {
	a := worker.From(ctx)
	if a == nil {
		return nil, nil
	}
	var ids []store.ID
	for _, p := range a.Decode().Parents {
		if p.Declared() {
			ids = append(ids, p.ID)
		}
	}
	byID, err := search.GetAll(ctx, a.Engine().DB, ids, true)
	var parents []*Job
	for _, id := range ids {
		if j := byID[id]; j != nil {
			parents = append(parents, newJob(j))
		}
	}
	return parents, err
}

// Step runs fn unless an earlier attempt of this job finished the step of this
// name, and returns the step's result. A retry, a rescue or a requeue thus goes on
// after the last finished step. A step that is cut short runs again.
//
// The result is stored as JSON, up to 1 MiB. One that cannot be stored fails the job
// at once, since a retry would repeat the step. A stored result with a field that T
// lacks is an error, unless the kind is [Lenient]. Each name is one step, so in a
// loop put the item into it. Outside a handler, Step just calls fn.
func Step[T any](ctx context.Context, name string, fn func(context.Context) (T, error)) (result T, err error) {
	if err := refusal.CheckKey("the step's name", name); err != nil {
		return result, err
	}
	if t := reflect.TypeFor[T](); payload.Opaque[T]() || t.Kind() == reflect.Interface && t.NumMethod() > 0 {
		return result, Permanent(refusal.Invalid("step %q: JSON cannot bring back a %s; return a type with exported fields", name, t))
	}
	a := worker.From(ctx)
	if a == nil {
		return fn(ctx)
	}
	stored, err := a.BeginStep(ctx, name)
	if err != nil {
		return result, err
	}
	if stored == nil {
		fresh, err := fn(ctx)
		if err == nil {
			stored, err = encode(fmt.Sprintf("step %q", name), fresh)
			if err != nil {
				return fresh, a.AbandonStep(err)
			}
		}
		if err := a.EndStep(ctx, name, stored, err); err != nil {
			return fresh, err
		}
	}
	// The first run also gets what was stored, so that it cannot rely on more.
	if a.LenientSteps {
		err = payload.Decode(stored, &result)
	} else {
		err = payload.StrictDecoder[T]()(stored, &result)
	}
	if err != nil {
		return result, fmt.Errorf("errand: the result of step %q does not decode into %s: %w", name, reflect.TypeFor[T](), err)
	}
	return result, nil
}

// DoStep is [Step] for a function with no result.
func DoStep(ctx context.Context, name string, fn func(context.Context) error) error {
	_, err := Step(ctx, name, func(ctx context.Context) (struct{}, error) { return struct{}{}, fn(ctx) })
	return err
}

// Complete marks the job of a handler's ctx as Succeeded inside the handler's own
// transaction, so that the handler's writes and the job's success commit together:
//
//	err = client.In(pgstore.Tx(tx)).Complete(ctx)
//
// After an error, roll back; it matches [ErrLeaseLost] if the attempt is no longer
// the job's current one. Once the transaction has committed, what the handler
// returns or logs is ignored. If the transaction does not commit, the attempt has
// failed, even if the handler returns nil.
//
// On PostgreSQL use READ COMMITTED. At a stricter level it fails with
// [ErrConflict] if the job, or its log or progress, changed after the
// transaction's first statement.
func (c *Client) Complete(ctx context.Context) error {
	a := worker.From(ctx)
	switch {
	case a == nil:
		return refusal.Invalid("Complete needs a handler's context")
	case !c.engine.InTx():
		return refusal.Invalid("Complete needs a client inside a transaction; see Client.In")
	}
	return a.Complete(ctx, c.engine)
}
