package jsonview

import (
	"encoding/json"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/script"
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

// ErrorOf returns a job's error, or the reason why it failed with no attempt of its own, as a batch does.
func ErrorOf(j *errand.Job) string {
	if j.Error == "" && j.State == errand.Failed && len(j.History) > 0 {
		return j.History[len(j.History)-1].Reason
	}
	return j.Error
}

// FailureGroup is the jobs of one kind and state whose errors have one cause.
type FailureGroup struct {
	ID       string           `json:"id" doc:"Selects the group's jobs, as the filter's group. Empty for the jobs beyond 10,000 groups."`
	Kind     string           `json:"kind"`
	State    errand.State     `json:"state" enum:"failed,retrying"`
	Error    string           `json:"error" doc:"The start of the latest job's error."`
	Count    int              `json:"count"`
	Latest   time.Time        `json:"latest"`
	Example  errand.ID        `json:"example" doc:"The latest job."`
	Variants []FailureVariant `json:"variants" doc:"Up to 10 of the ways in which its errors start, commonest first."`
}

// FailureVariant is one wording of a group's error.
type FailureVariant struct {
	Error   string    `json:"error"`
	Count   int       `json:"count"`
	Example errand.ID `json:"example"`
}

// NewFailureGroup keeps every field.
func NewFailureGroup(g errand.FailureGroup) FailureGroup {
	variants := List(g.Variants, func(v errand.FailureVariant) FailureVariant { return FailureVariant(v) })
	return FailureGroup{g.ID, g.Kind, g.State, g.Error, g.Count, g.Latest, g.Example, variants}
}

// LogLine is a line of a job's or a script's log.
type LogLine struct {
	Time   time.Time `json:"time"`
	Level  string    `json:"level"`
	Text   string    `json:"text"`
	Server string    `json:"server,omitempty" doc:"Only in a script's log."`
}

// NewLogLine spells the level as slog does.
func NewLogLine(l script.LogLine) LogLine { return LogLine{l.Time, l.Level.String(), l.Text, l.Server} }

// JobLog returns any job's log as that of a script's run, so that one reader serves both.
func JobLog(client *errand.Client, id errand.ID) script.Log {
	return script.NewClient(client).RunLog(script.Run{Job: &errand.Job{ID: id}})
}
