package web

import (
	"context"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/jsonview"
	"github.com/errand/errand/internal/front/notation"
)

type jobList struct {
	Jobs   []jsonview.Job `json:"jobs"`
	Cursor string         `json:"cursor,omitempty" doc:"Present while there may be more, also on a short or empty page."`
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
	register(h, operation{
		id: "list-jobs", route: "GET /jobs", tag: "Jobs", summary: "List and search jobs",
		notes: "Latest change first. A search answers quickly with what it has found so far, so go on until there is no cursor.",
	}, func(ctx context.Context, in *listInput) (*body[jobList], error) {
		return h.listJobs(ctx, in.Filter, in.Cursor, in.Limit)
	})
	register(h, operation{id: "get-job", route: "GET /jobs/{id}", tag: "Jobs", summary: "Read a job, with its history"}, h.getJob)
	register(h, operation{id: "get-log", route: "GET /jobs/{id}/log", tag: "Jobs", summary: "Read or follow a job's log"}, h.getLog)
	h.addJobActions()
	h.addFailuresAPI()
}

func (h *Handler) listJobs(ctx context.Context, f filter, cursor string, limit int) (*body[jobList], error) {
	s, err := f.search(cursor)
	if err != nil {
		return nil, err
	}
	jobs, err := s.next(ctx, h.client, limit)
	return answer(jobList{jsonview.List(jobs, jsonview.NewJob), s.cursor()}, err)
}

func (h *Handler) job(ctx context.Context, text string) (*errand.Job, error) {
	id, err := notation.ID(text)
	if err != nil {
		return nil, err
	}
	return h.client.Job(ctx, id)
}

func (h *Handler) getJob(ctx context.Context, in *jobInput) (*body[jsonview.Job], error) {
	j, err := h.job(ctx, in.ID)
	if err != nil {
		return nil, err
	}
	return answer(jsonview.NewJobWithHistory(j), nil)
}

func (h *Handler) getLog(ctx context.Context, in *logInput) (*body[logPage], error) {
	id, err := notation.ID(in.ID)
	if err != nil {
		return nil, err
	}
	return answer(readLogPage(ctx, jsonview.JobLog(h.client, id), in.From))
}
