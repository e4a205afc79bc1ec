package web

import (
	"context"
	"encoding/json"
	"time"

	"github.com/errand/errand"
)

type jobJSON struct {
	ID          errand.ID         `json:"id"`
	Kind        string            `json:"kind"`
	Queue       string            `json:"queue"`
	State       errand.State      `json:"state" enum:"awaiting,scheduled,throttled,enqueued,running,retrying,succeeded,failed,cancelled,skipped"`
	WaitingFor  string            `json:"waiting_for,omitempty"`
	Args        json.RawMessage   `json:"args,omitempty" doc:"With secrets masked."`
	Result      json.RawMessage   `json:"result,omitempty"`
	Error       string            `json:"error,omitempty" doc:"Of the last failed attempt."`
	Attempts    int               `json:"attempts"`
	MaxAttempts int               `json:"max_attempts"`
	Priority    int               `json:"priority"`
	Tags        []string          `json:"tags,omitempty"`
	Headers     map[string]string `json:"headers,omitempty"`
	Progress    progressJSON      `json:"progress,omitzero"`
	Created     time.Time         `json:"created"`
	Changed     time.Time         `json:"changed"`
	RunAt       time.Time         `json:"run_at,omitzero" doc:"When a scheduled or retrying job goes on."`
	Parents     []errand.ID       `json:"parents,omitempty"`
	Batch       errand.ID         `json:"batch,omitzero" doc:"The batch that it is a member of."`
	Members     *membersJSON      `json:"members,omitempty" doc:"Only for a batch."`
	Schedule    string            `json:"schedule,omitempty"`
	Tick        time.Time         `json:"tick,omitzero"`
	CopyOf      errand.ID         `json:"copy_of,omitzero"`
	DuplicateOf errand.ID         `json:"duplicate_of,omitzero"`
	History     []eventJSON       `json:"history,omitempty" doc:"Oldest first. Listings leave it out."`
}

type progressJSON struct {
	Done  int64  `json:"done"`
	Total int64  `json:"total"`
	Note  string `json:"note,omitempty"`
}

type membersJSON struct {
	Total     int `json:"total"`
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	Cancelled int `json:"cancelled"`
	Skipped   int `json:"skipped"`
}

type eventJSON struct {
	Time   time.Time    `json:"time"`
	State  errand.State `json:"state,omitempty" doc:"Absent where entries were left out."`
	Reason string       `json:"reason,omitempty"`
	Stack  string       `json:"stack,omitempty"`
	Server string       `json:"server,omitempty"`
}

func newJobJSON(j *errand.Job) jobJSON {
	return jobJSON{
		ID: j.ID, Kind: j.Kind, Queue: j.Queue, State: j.State, WaitingFor: j.WaitingFor,
		Args: j.MaskedArgs(), Result: j.Result, Error: j.Error, Attempts: j.Attempts, MaxAttempts: j.MaxAttempts,
		Priority: j.Priority, Tags: j.Tags, Headers: j.Headers, Progress: progressJSON(j.Progress),
		Created: j.Created, Changed: j.Changed, RunAt: j.RunAt, Parents: j.Parents, Batch: j.Batch,
		Members: (*membersJSON)(j.Members), Schedule: j.Schedule, Tick: j.Tick, CopyOf: j.CopyOf, DuplicateOf: j.DuplicateOf,
	}
}

type jobList struct {
	Jobs   []jobJSON `json:"jobs"`
	Cursor string    `json:"cursor,omitempty" doc:"Present while there may be more, also on a short or empty page."`
}

type jobInput struct {
	ID string `path:"id" doc:"The job's ID."`
}

type jobRef struct {
	ID errand.ID `json:"id" doc:"The job that will run."`
}

type logInput struct {
	ID   string `path:"id" doc:"The job's ID."`
	From int64  `query:"from" doc:"The last page's next. If negative, that many bytes before the end."`
}

func (h *Handler) addJobAPI() {
	type Filter = filter // huma reads only exported fields
	type listInput struct {
		Filter
		Limit  int    `query:"limit" default:"50" minimum:"1" maximum:"1000" doc:"The most jobs to return."`
		Cursor string `query:"cursor" doc:"From the last page, with the same filter."`
	}
	type failuresInput struct {
		Filter
		Cursor string `query:"cursor" doc:"From the last answer, with the same filter."`
	}
	register(h, operation{
		id: "list-jobs", route: "GET /jobs", tag: "Jobs", summary: "List and search jobs",
		notes: "Latest change first. A search answers quickly with what it has found so far, so go on until there is no cursor.",
	}, func(ctx context.Context, in *listInput) (*body[jobList], error) {
		return h.listJobs(ctx, in.Filter, in.Cursor, in.Limit)
	})
	register(h, operation{id: "get-job", route: "GET /jobs/{id}", tag: "Jobs", summary: "Read a job, with its history"}, h.getJob)
	register(h, operation{id: "get-log", route: "GET /jobs/{id}/log", tag: "Jobs", summary: "Read or follow a job's log"}, h.getLog)
	register(h, operation{
		id: "requeue-job", route: "POST /jobs/{id}/requeue", tag: "Jobs", summary: "Requeue a job",
		notes: "A failed or cancelled job runs again with fresh retries. Of a succeeded one, a linked copy runs.",
	}, func(ctx context.Context, in *jobInput) (*body[jobRef], error) {
		id, err := parseID("id", in.ID)
		if err == nil {
			id, err = h.acting(ctx).Requeue(ctx, id)
		}
		return answer(jobRef{id}, err)
	})
	h.addJobAction(operation{id: "run-job", route: "POST /jobs/{id}/run", summary: "Run a scheduled or retrying job now"}, (*errand.Client).RunNow)
	h.addJobAction(operation{id: "cancel-job", route: "POST /jobs/{id}/cancel", summary: "Cancel a job"}, (*errand.Client).Cancel)
	h.addJobAction(operation{id: "delete-job", route: "DELETE /jobs/{id}", summary: "Delete a job, with its log"}, (*errand.Client).Delete)
	register(h, operation{
		id: "list-failures", route: "GET /failures", tag: "Jobs", summary: "Group failed jobs by kind and error",
		notes: "Errors that differ only in numbers, IDs and addresses share a group. Each answer reads up to 5,000 jobs, newest first.",
	}, func(ctx context.Context, in *failuresInput) (*body[failureGroups], error) {
		return answer(h.groupFailures(ctx, in.Filter, in.Cursor))
	})
}

func (h *Handler) addJobAction(op operation, act func(*errand.Client, context.Context, errand.ID) error) {
	op.tag = "Jobs"
	register(h, op, func(ctx context.Context, in *jobInput) (*nothing, error) {
		id, err := parseID("id", in.ID)
		if err != nil {
			return nil, err
		}
		return nil, act(h.acting(ctx), ctx, id)
	})
}

func (h *Handler) listJobs(ctx context.Context, f filter, cursor string, limit int) (*body[jobList], error) {
	s, err := f.search(cursor)
	if err != nil {
		return nil, err
	}
	jobs, err := s.next(ctx, h.client, limit)
	return answer(jobList{convert(jobs, newJobJSON), s.cursor()}, err)
}

func (h *Handler) job(ctx context.Context, text string) (*errand.Job, error) {
	id, err := parseID("id", text)
	if err != nil {
		return nil, err
	}
	return h.client.Job(ctx, id)
}

func (h *Handler) getJob(ctx context.Context, in *jobInput) (*body[jobJSON], error) {
	j, err := h.job(ctx, in.ID)
	if err != nil {
		return nil, err
	}
	out := newJobJSON(j)
	out.History = convert(j.History, func(e errand.Event) eventJSON { return eventJSON(e) })
	return answer(out, nil)
}

func (h *Handler) getLog(ctx context.Context, in *logInput) (*body[logPage], error) {
	return answer(h.jobLog(in.ID).page(ctx, in.From))
}
