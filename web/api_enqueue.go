package web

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

func (h *Handler) addEnqueueAPI() {
	registerQuiet(h, operation{
		id: "enqueue", route: "POST /jobs", tag: "Jobs", summary: "Enqueue a job", status: http.StatusCreated,
		notes: "Once this answers 201 the job is stored durably. With an idempotency key it is safe to repeat after any failure.",
	}, writeTimeout, h.enqueue)
}

func (h *Handler) enqueue(ctx context.Context, in *enqueueInput) (*body[enqueued], error) {
	job, out := &in.Body, &body[enqueued]{}
	job.IdempotencyKey = cmp.Or(job.IdempotencyKey, in.Key)
	if in.Key != "" && in.Key != job.IdempotencyKey {
		return nil, invalid("the Idempotency-Key header and idempotency_key differ")
	}
	options, err := job.options()
	if err != nil {
		return nil, err
	}
	request, err := h.kinds.request(ctx, h.client, job.Kind, job.Args)
	if errors.Is(err, errand.ErrNotFound) && job.Force {
		request, err = operator.ForcedRequest(job.Kind, job.Args)
	}
	if err != nil {
		return nil, err
	}
	options = append(options, operator.EnqueuedBy(callerOf(ctx).Name), errand.ReportDuplicate(&out.Body.Duplicate))
	out.Body.ID, err = h.acting(ctx).Enqueue(ctx, request.With(options...))
	return out, err
}

func (j *newJob) options() ([]errand.Option, error) {
	var delay, timeout time.Duration
	if err := cmp.Or(parseOptional(&delay, "delay", j.Delay, notation.Duration), parseOptional(&timeout, "timeout", j.Timeout, notation.Duration)); err != nil {
		return nil, err
	}
	options := make([]errand.Option, 0, 4)
	if j.IdempotencyKey != "" {
		options = append(options, errand.IdempotencyKey(j.IdempotencyKey))
	}
	if j.Unique != "" {
		options = append(options, errand.Unique(j.Unique))
	}
	if j.Queue != "" {
		options = append(options, errand.Queue(j.Queue))
	}
	if j.Priority != nil {
		options = append(options, errand.Priority(*j.Priority))
	}
	if j.Retries != nil {
		options = append(options, errand.Retries(*j.Retries))
	}
	if j.Timeout != "" {
		options = append(options, errand.Timeout(timeout))
	}
	if j.Delay != "" {
		options = append(options, errand.Delay(delay))
	}
	if !j.At.IsZero() {
		options = append(options, errand.At(j.At))
	}
	if len(j.After) > 0 {
		options = append(options, errand.After(j.After...))
	}
	if len(j.AfterFailure) > 0 {
		options = append(options, errand.AfterFailure(j.AfterFailure...))
	}
	if len(j.AfterEnd) > 0 {
		options = append(options, errand.AfterEnd(j.AfterEnd...))
	}
	if len(j.Tags) > 0 {
		options = append(options, errand.Tags(j.Tags...))
	}
	return options, nil
}
