package api

import (
	"context"
	"encoding/json"
	"math"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/jsonview"
	"github.com/errand/errand/internal/front/notation"
	"github.com/errand/errand/script"
	"github.com/errand/errand/web/internal/lookup"
	"github.com/errand/errand/web/internal/problem"
)

type jobList struct {
	Jobs   []jsonview.Job `json:"jobs"`
	Cursor string         `json:"cursor,omitempty" doc:"Present while there may be more, also on a short or empty page."`
}

// JobInput names a job in a path.
type JobInput struct {
	ID string `path:"id" doc:"The job's ID."`
}

type jobRef struct {
	ID errand.ID `json:"id" doc:"The job that will run."`
}

type logInput struct {
	JobInput
	From int64 `query:"from" doc:"The last page's next. If negative, that many bytes before the end."`
}

func (a *API) addJobAPI() {
	type listInput struct {
		lookup.Filter
		Limit  int    `query:"limit" default:"50" minimum:"1" maximum:"1000" doc:"The most jobs to return."`
		Cursor string `query:"cursor" doc:"From the last page, with the same filter."`
	}
	register(a, operation{
		id: "list-jobs", route: "GET /jobs", tag: "Jobs", summary: "List and search jobs",
		notes: "Latest change first. A search answers quickly with what it has found so far, so go on until there is no cursor.",
	}, func(ctx context.Context, in *listInput) (*body[jobList], error) {
		s, err := in.Search(in.Cursor)
		if err != nil {
			return nil, err
		}
		jobs, err := s.Next(ctx, a.client, in.Limit)
		return answer(jobList{jsonview.List(jobs, jsonview.NewJob), s.NextCursor()}, err)
	})
	register(a, operation{id: "get-job", route: "GET /jobs/{id}", tag: "Jobs", summary: "Read a job, with its history"}, a.getJob)
	register(a, operation{id: "get-log", route: "GET /jobs/{id}/log", tag: "Jobs", summary: "Read or follow a job's log"}, a.getLog)
	a.addJobActions()
	a.addFailuresAPI()
}

func (a *API) getJob(ctx context.Context, in *JobInput) (*body[jsonview.Job], error) {
	j, err := lookup.Job(ctx, a.client, in.ID)
	if err != nil {
		return nil, err
	}
	return answer(jsonview.NewJobWithHistory(j), nil)
}

func (a *API) getLog(ctx context.Context, in *logInput) (*body[logPage], error) {
	id, err := notation.ID(in.ID)
	if err != nil {
		return nil, err
	}
	return answer(readLogPage(ctx, jsonview.JobLog(a.client, id), in.From))
}

type logPage struct {
	Lines []jsonview.LogLine `json:"lines"`
	From  int64              `json:"from" doc:"Where this page starts."`
	Next  int64              `json:"next" doc:"Where to go on from."`
	Size  int64              `json:"size" doc:"Where the log ends for now."`
	Done  bool               `json:"done" doc:"The job has ended and nothing is left to read."`
}

// readLogPage counts a negative position from the end.
func readLogPage(ctx context.Context, log script.Log, from int64) (logPage, error) {
	if from < 0 {
		end, err := log.Read(ctx, math.MaxInt64)
		if err != nil {
			return logPage{}, err
		}
		from = max(0, end.Size+from)
	}
	page, err := log.Read(ctx, from)
	return logPage{jsonview.List(page.Lines, jsonview.NewLogLine), from, page.Next, page.Size, page.Done}, err
}

type failureGroups struct {
	Groups []jsonview.FailureGroup `json:"groups" doc:"Largest first."`
	Read   int                     `json:"read" doc:"How many jobs the groups hold."`
}

func (a *API) addFailuresAPI() {
	type failuresInput struct{ lookup.Filter }
	registerQuiet(a, operation{
		id: "list-failures", route: "GET /failures", tag: "Jobs", summary: "Group failed or retrying jobs by kind and cause",
		notes: "The state is failed unless you name retrying, or both. Errors that differ only in numbers, IDs and addresses share a group, " +
			"but a status or a code keeps them apart. The counts are complete, so an answer may take seconds for each million jobs.",
	}, lookup.LongestGrouping, func(ctx context.Context, in *failuresInput) (*body[failureGroups], error) {
		s, err := in.Search("")
		if err != nil {
			return nil, err
		}
		if len(s.States) == 0 {
			s.States = []errand.State{errand.Failed}
		}
		groups, err := a.client.Failures(ctx, s.Filter)
		all := failureGroups{Groups: jsonview.List(groups, jsonview.NewFailureGroup)}
		for _, g := range groups {
			all.Read += g.Count
		}
		return answer(all, err)
	})
}

type newTime struct {
	At string `json:"at" doc:"An RFC 3339 time, or a wait from now such as 90s or 7d."`
}

type newArgs struct {
	Args json.RawMessage `json:"args" doc:"All of the copy's arguments. A secret's mask that is left in its place keeps the secret."`
}

// addJobActions adds the routes that change one job.
func (a *API) addJobActions() {
	const tag = "Jobs"
	type actionInput struct {
		JobInput
		IfVersion
	}
	type bodyInput[B any] struct {
		JobInput
		IfVersion
		Body B
	}
	add := func(op operation, act func(*errand.Client, context.Context, errand.ID) error) {
		op.tag = tag
		register(a, op, func(ctx context.Context, in *actionInput) (*nothing, error) {
			id, err := notation.ID(in.ID)
			if err != nil {
				return nil, err
			}
			return nil, act(a.acting(ctx), ctx, id)
		})
	}
	register(a, operation{
		id: "requeue-job", route: "POST /jobs/{id}/requeue", tag: tag, summary: "Requeue a job",
		notes: "A failed or cancelled job runs again with fresh retries. Of a succeeded one, a linked copy runs.",
	}, func(ctx context.Context, in *actionInput) (*body[jobRef], error) {
		id, err := notation.ID(in.ID)
		if err == nil {
			id, err = a.acting(ctx).Requeue(ctx, id)
		}
		return answer(jobRef{id}, err)
	})
	register(a, operation{
		id: "requeue-job-with", route: "POST /jobs/{id}/requeue-with", tag: tag, summary: "Run a linked copy of a job with other arguments",
		notes: "For a failed, cancelled or succeeded job, which stays as it is.",
	}, func(ctx context.Context, in *bodyInput[newArgs]) (*body[jobRef], error) {
		if in.Body.Args == nil {
			return nil, problem.Invalid("args is missing")
		}
		id, err := notation.ID(in.ID)
		if err == nil {
			id, err = a.acting(ctx).RequeueWith(ctx, id, in.Body.Args)
		}
		return answer(jobRef{id}, err)
	})
	add(operation{id: "run-job", route: "POST /jobs/{id}/run", summary: "Run a scheduled or retrying job now"}, (*errand.Client).RunNow)
	register(a, operation{
		id: "reschedule-job", route: "POST /jobs/{id}/reschedule", tag: tag, summary: "Have a waiting job go on at another time",
		notes: "For a scheduled, throttled, enqueued or retrying job. A time in the past means now.",
	}, func(ctx context.Context, in *bodyInput[newTime]) (*nothing, error) {
		return nil, a.reschedule(ctx, in.ID, in.Body.At)
	})
	add(operation{id: "cancel-job", route: "POST /jobs/{id}/cancel", summary: "Cancel a job"}, (*errand.Client).Cancel)
	add(operation{
		id: "give-up-job", route: "POST /jobs/{id}/give-up", summary: "Let a batch go on without a member",
		notes: "The member is skipped for good. For a batch that has ended, all its failed and cancelled members are, also deleted ones.",
	}, (*errand.Client).GiveUp)
	add(operation{id: "delete-job", route: "DELETE /jobs/{id}", summary: "Delete a job, with its log"}, (*errand.Client).Delete)
}

func (a *API) reschedule(ctx context.Context, job, when string) error {
	id, err := notation.ID(job)
	if err != nil {
		return err
	}
	now, err := a.client.Store().Now(ctx)
	if err != nil {
		return err
	}
	at, err := notation.Future(when, now.Std(), time.UTC)
	if err != nil {
		return problem.BadValue("at", when, err)
	}
	return a.acting(ctx).Reschedule(ctx, id, at)
}
