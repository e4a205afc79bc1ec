package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/notation"
	"github.com/errand/errand/internal/front/operator"
	"github.com/errand/errand/web/internal/problem"
)

type newJob struct {
	Kind           string          `json:"kind" doc:"A kind that a server has published. Its defaults apply."`
	Args           json.RawMessage `json:"args,omitempty" doc:"Any JSON, up to 1 MiB."`
	IdempotencyKey string          `json:"idempotency_key,omitempty" doc:"For 24 h, a repeat with this kind and key stores nothing and returns the first ID."`
	Unique         string          `json:"unique,omitempty" doc:"Stores nothing while a job with this kind and key is unfinished."`
	Queue          string          `json:"queue,omitempty"`
	Priority       *int            `json:"priority,omitempty" doc:"Higher first."`
	Retries        *int            `json:"retries,omitempty"`
	Timeout        string          `json:"timeout,omitempty" doc:"Of each attempt, such as 30s."`
	Delay          string          `json:"delay,omitempty" doc:"Such as 90s or 2h."`
	At             time.Time       `json:"at,omitzero" doc:"Starts no sooner."`
	After          []errand.ID     `json:"after,omitempty" doc:"Waits for these jobs to succeed."`
	AfterFailure   []errand.ID     `json:"after_failure,omitempty" doc:"Waits for these jobs to fail for good."`
	AfterEnd       []errand.ID     `json:"after_end,omitempty" doc:"Waits for these jobs to end in any way."`
	Tags           []string        `json:"tags,omitempty"`
	Force          bool            `json:"force,omitempty" doc:"Takes a kind that no server has published. It gets no defaults, and no field is masked."`
}

type enqueueInput struct {
	Key  string `header:"Idempotency-Key" doc:"The same as idempotency_key."`
	Body newJob
}

type enqueued struct {
	ID        errand.ID `json:"id"`
	Duplicate bool      `json:"duplicate" doc:"An earlier job with the same key stood in."`
}

func (a *API) addEnqueueAPI() {
	registerQuiet(a, operation{
		id: "enqueue", route: "POST /jobs", tag: "Jobs", summary: "Enqueue a job", status: http.StatusCreated,
		notes: "Once this answers 201 the job is stored durably. With an idempotency key it is safe to repeat after any failure.",
	}, writeTimeout, a.enqueue)
}

func (a *API) enqueue(ctx context.Context, in *enqueueInput) (*body[enqueued], error) {
	job, out := &in.Body, &body[enqueued]{}
	job.IdempotencyKey = cmp.Or(job.IdempotencyKey, in.Key)
	if in.Key != "" && in.Key != job.IdempotencyKey {
		return nil, problem.Invalid("the Idempotency-Key header and idempotency_key differ")
	}
	options, err := job.options()
	if err != nil {
		return nil, err
	}
	request, err := a.request(ctx, job.Kind, job.Args)
	if errors.Is(err, errand.ErrNotFound) && job.Force {
		request, err = operator.ForcedRequest(job.Kind, job.Args)
	}
	if err != nil {
		return nil, err
	}
	options = append(options, operator.EnqueuedBy(callerOf(ctx).Name), errand.ReportDuplicate(&out.Body.Duplicate))
	out.Body.ID, err = a.acting(ctx).Enqueue(ctx, request.With(options...))
	return out, err
}

func (j *newJob) options() ([]errand.Option, error) {
	var delay, timeout time.Duration
	if err := cmp.Or(problem.Parse(&delay, "delay", j.Delay, notation.Duration), problem.Parse(&timeout, "timeout", j.Timeout, notation.Duration)); err != nil {
		return nil, err
	}
	return []errand.Option{
		ifSet(j.IdempotencyKey, errand.IdempotencyKey), ifSet(j.Unique, errand.Unique), ifSet(j.Queue, errand.Queue),
		ifSet(j.Priority, func(n *int) errand.Option { return errand.Priority(*n) }),
		ifSet(j.Retries, func(n *int) errand.Option { return errand.Retries(*n) }),
		ifSet(j.Timeout, func(string) errand.Option { return errand.Timeout(timeout) }),
		ifSet(j.Delay, func(string) errand.Option { return errand.Delay(delay) }),
		ifSet(!j.At.IsZero(), func(bool) errand.Option { return errand.At(j.At) }),
		errand.After(j.After...), errand.AfterFailure(j.AfterFailure...), errand.AfterEnd(j.AfterEnd...), errand.Tags(j.Tags...),
	}, nil
}

// ifSet returns the option for a field, or the zero option if the field was left out.
func ifSet[T comparable](field T, option func(T) errand.Option) errand.Option {
	if field == *new(T) {
		return errand.Option{}
	}
	return option(field)
}

type cachedKind struct {
	request errand.Request
	at      time.Time
}

// request reads a kind's defaults once a second, and not for each enqueue. It keeps only
// published kinds, so callers cannot make the cache grow.
func (a *API) request(ctx context.Context, kind string, args json.RawMessage) (errand.Request, error) {
	cached, _ := a.kinds.Load(kind)
	if known, ok := cached.(cachedKind); ok && time.Since(known.at) <= time.Second {
		return known.request.WithArgs(args), nil
	}
	request, err := a.client.RequestByName(ctx, kind, nil)
	if err != nil {
		return request, err
	}
	a.kinds.Store(kind, cachedKind{request, time.Now()})
	return request.WithArgs(args), nil
}
