package web

import (
	"context"
	"encoding/json"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/notation"
)

type newTime struct {
	At string `json:"at" doc:"An RFC 3339 time, or a wait from now such as 90s or 7d."`
}

type newArgs struct {
	Args json.RawMessage `json:"args" doc:"All of the copy's arguments. A secret's mask that is left in its place keeps the secret."`
}

// addJobActions adds the routes that change one job.
func (h *Handler) addJobActions() {
	const tag = "Jobs"
	type ( // huma reads only exported fields
		Job       = jobInput
		IfVersion = ifVersion
	)
	type actionInput struct {
		Job
		IfVersion
	}
	type rescheduleInput struct {
		Job
		IfVersion
		Body newTime
	}
	type requeueWithInput struct {
		Job
		IfVersion
		Body newArgs
	}
	add := func(op operation, act func(*errand.Client, context.Context, errand.ID) error) {
		op.tag = tag
		register(h, op, func(ctx context.Context, in *actionInput) (*nothing, error) {
			id, err := notation.ID(in.ID)
			if err != nil {
				return nil, err
			}
			return nil, act(h.acting(ctx), ctx, id)
		})
	}
	register(h, operation{
		id: "requeue-job", route: "POST /jobs/{id}/requeue", tag: tag, summary: "Requeue a job",
		notes: "A failed or cancelled job runs again with fresh retries. Of a succeeded one, a linked copy runs.",
	}, func(ctx context.Context, in *actionInput) (*body[jobRef], error) {
		id, err := notation.ID(in.ID)
		if err == nil {
			id, err = h.acting(ctx).Requeue(ctx, id)
		}
		return answer(jobRef{id}, err)
	})
	register(h, operation{
		id: "requeue-job-with", route: "POST /jobs/{id}/requeue-with", tag: tag, summary: "Run a linked copy of a job with other arguments",
		notes: "For a failed, cancelled or succeeded job, which stays as it is.",
	}, func(ctx context.Context, in *requeueWithInput) (*body[jobRef], error) {
		if in.Body.Args == nil {
			return nil, invalid("args is missing")
		}
		id, err := notation.ID(in.ID)
		if err == nil {
			id, err = h.acting(ctx).RequeueWith(ctx, id, in.Body.Args)
		}
		return answer(jobRef{id}, err)
	})
	add(operation{id: "run-job", route: "POST /jobs/{id}/run", summary: "Run a scheduled or retrying job now"}, (*errand.Client).RunNow)
	register(h, operation{
		id: "reschedule-job", route: "POST /jobs/{id}/reschedule", tag: tag, summary: "Have a waiting job go on at another time",
		notes: "For a scheduled, throttled, enqueued or retrying job. A time in the past means now.",
	}, func(ctx context.Context, in *rescheduleInput) (*nothing, error) {
		return nil, h.reschedule(ctx, in.ID, in.Body.At)
	})
	add(operation{id: "cancel-job", route: "POST /jobs/{id}/cancel", summary: "Cancel a job"}, (*errand.Client).Cancel)
	add(operation{
		id: "give-up-job", route: "POST /jobs/{id}/give-up", summary: "Let a batch go on without a member",
		notes: "The member is skipped for good. For a batch that has ended, all its failed and cancelled members are, also deleted ones.",
	}, (*errand.Client).GiveUp)
	add(operation{id: "delete-job", route: "DELETE /jobs/{id}", summary: "Delete a job, with its log"}, (*errand.Client).Delete)
}

func (h *Handler) reschedule(ctx context.Context, job, when string) error {
	id, err := notation.ID(job)
	if err != nil {
		return err
	}
	now, err := h.client.Store().Now(ctx)
	if err != nil {
		return err
	}
	at, err := notation.Future(when, now.Std(), time.UTC)
	if err != nil {
		return badValue("at", when, err)
	}
	return h.acting(ctx).Reschedule(ctx, id, at)
}
