package cli

import (
	"encoding/json"
	"time"

	"github.com/errand/errand"
)

// jobSummary is a job in a listing with --json.
type jobSummary struct {
	ID          errand.ID         `json:"id"`
	Kind        string            `json:"kind"`
	Queue       string            `json:"queue"`
	State       errand.State      `json:"state"`
	WaitingFor  string            `json:"waiting_for,omitzero"`
	Priority    int               `json:"priority"`
	Tags        []string          `json:"tags,omitempty"`
	Headers     map[string]string `json:"headers,omitempty"`
	Args        json.RawMessage   `json:"args,omitempty"`
	Result      json.RawMessage   `json:"result,omitempty"`
	Error       string            `json:"error,omitzero"`
	Attempts    int               `json:"attempts"`
	MaxAttempts int               `json:"max_attempts"`
	Progress    progressJSON      `json:"progress,omitzero"`
	Created     time.Time         `json:"created"`
	Changed     time.Time         `json:"changed"`
	RunAt       time.Time         `json:"run_at,omitzero"`
	Parents     []errand.ID       `json:"parents,omitempty"`
	Batch       errand.ID         `json:"batch,omitzero"`
	Members     *membersJSON      `json:"members,omitzero"`
	Schedule    string            `json:"schedule,omitzero"`
	Tick        time.Time         `json:"tick,omitzero"`
	CopyOf      errand.ID         `json:"copy_of,omitzero"`
	DuplicateOf errand.ID         `json:"duplicate_of,omitzero"`
}

// jobDetail is one job with --json.
type jobDetail struct {
	jobSummary
	History []eventJSON `json:"history"`
}

type progressJSON struct {
	Done  int64  `json:"done"`
	Total int64  `json:"total"`
	Note  string `json:"note,omitzero"`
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
	State  errand.State `json:"state,omitzero"`
	Reason string       `json:"reason,omitzero"`
	Stack  string       `json:"stack,omitzero"`
	Server string       `json:"server,omitzero"`
}

func newJobSummary(j *errand.Job) jobSummary {
	return jobSummary{
		ID: j.ID, Kind: j.Kind, Queue: j.Queue, State: j.State, WaitingFor: j.WaitingFor, Priority: j.Priority, Tags: j.Tags,
		Args: j.MaskedArgs(), Result: j.Result, Error: j.Error, Attempts: j.Attempts, MaxAttempts: j.MaxAttempts,
		Progress: progressJSON(j.Progress), Created: j.Created, Changed: j.Changed, RunAt: j.RunAt,
		Parents: j.Parents, Batch: j.Batch, Members: (*membersJSON)(j.Members), Schedule: j.Schedule, Tick: j.Tick,
		CopyOf: j.CopyOf, DuplicateOf: j.DuplicateOf, Headers: j.Headers,
	}
}

func newJobDetail(j *errand.Job) jobDetail {
	detail := jobDetail{jobSummary: newJobSummary(j)}
	for _, e := range j.History {
		detail.History = append(detail.History, eventJSON(e))
	}
	return detail
}

// rawText returns arguments or a result as one line, or nothing if there are none.
func (o *output) rawText(raw json.RawMessage) string {
	if len(raw) == 0 || string(raw) == "null" {
		return ""
	}
	return o.encode(raw)
}
