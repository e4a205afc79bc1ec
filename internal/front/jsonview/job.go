package jsonview

import (
	"encoding/json"
	"time"

	"github.com/errand/errand"
)

// Job is a job or a batch.
type Job struct {
	ID          errand.ID         `json:"id"`
	Kind        string            `json:"kind"`
	Queue       string            `json:"queue"`
	State       errand.State      `json:"state" enum:"awaiting,scheduled,throttled,enqueued,running,retrying,succeeded,failed,cancelled,skipped"`
	Version     string            `json:"version" doc:"Send it with an action, which is then refused if the job has changed."`
	Cancelling  string            `json:"cancelling,omitempty" doc:"Who cancelled a running job or a batch that has not ended yet."`
	WaitingFor  string            `json:"waiting_for,omitempty"`
	Priority    int               `json:"priority"`
	Tags        []string          `json:"tags,omitempty"`
	Headers     map[string]string `json:"headers,omitempty"`
	Args        json.RawMessage   `json:"args,omitempty" doc:"With secrets masked."`
	Result      json.RawMessage   `json:"result,omitempty"`
	Error       string            `json:"error,omitempty" doc:"Of the last failed attempt."`
	Attempts    int               `json:"attempts"`
	MaxAttempts int               `json:"max_attempts"`
	Progress    Progress          `json:"progress,omitzero"`
	Created     time.Time         `json:"created"`
	Changed     time.Time         `json:"changed"`
	RunAt       time.Time         `json:"run_at,omitzero" doc:"When a scheduled or retrying job goes on."`
	Parents     []errand.ID       `json:"parents,omitempty"`
	Batch       errand.ID         `json:"batch,omitzero" doc:"The batch that it is a member of."`
	Members     *Members          `json:"members,omitempty" doc:"Only for a batch."`
	Schedule    string            `json:"schedule,omitempty"`
	Tick        time.Time         `json:"tick,omitzero"`
	CopyOf      errand.ID         `json:"copy_of,omitzero"`
	DuplicateOf errand.ID         `json:"duplicate_of,omitzero"`
	History     []Event           `json:"history,omitempty" doc:"Oldest first. Listings leave it out."`
}

// Progress is how far a job has come.
type Progress struct {
	Done  int64  `json:"done"`
	Total int64  `json:"total"`
	Note  string `json:"note,omitempty"`
}

// Members counts a batch's members.
type Members struct {
	Total     int `json:"total"`
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	Cancelled int `json:"cancelled"`
	Skipped   int `json:"skipped"`
}

// Event is an entry of a job's history.
type Event struct {
	Time   time.Time    `json:"time"`
	State  errand.State `json:"state,omitempty" doc:"Absent where entries were left out."`
	Reason string       `json:"reason,omitempty"`
	Stack  string       `json:"stack,omitempty"`
	Server string       `json:"server,omitempty"`
}

// NewJob leaves out the history, as listings do.
func NewJob(j *errand.Job) Job {
	return Job{
		ID: j.ID, Kind: j.Kind, Queue: j.Queue, State: j.State, Version: j.Version, Cancelling: j.Cancelling, WaitingFor: j.WaitingFor,
		Args: j.MaskedArgs(), Result: j.MaskedResult(), Error: j.Error, Attempts: j.Attempts, MaxAttempts: j.MaxAttempts,
		Priority: j.Priority, Tags: j.Tags, Headers: j.Headers, Progress: Progress(j.Progress),
		Created: j.Created, Changed: j.Changed, RunAt: j.RunAt, Parents: j.Parents, Batch: j.Batch,
		Members: (*Members)(j.Members), Schedule: j.Schedule, Tick: j.Tick, CopyOf: j.CopyOf, DuplicateOf: j.DuplicateOf,
	}
}

// NewJobWithHistory is for a job that is shown alone.
func NewJobWithHistory(j *errand.Job) Job {
	job := NewJob(j)
	job.History = List(j.History, func(e errand.Event) Event { return Event(e) })
	return job
}

// ErrorOf also covers a job that failed with no attempt of its own, such as a batch.
func ErrorOf(j *errand.Job) string {
	if j.Error == "" && j.State == errand.Failed && len(j.History) > 0 {
		return j.History[len(j.History)-1].Reason
	}
	return j.Error
}
