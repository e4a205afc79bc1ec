package errand

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/internal/base/payload"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/store"
)

// State is a stage of a job's life. A job passes over those that do not apply.
type State string

// The states.
const (
	Awaiting  State = "awaiting"  // for its parents, or as a batch for its members
	Scheduled State = "scheduled" // for a time
	Throttled State = "throttled" // behind a Limit or a Rate
	Enqueued  State = "enqueued"  // for a worker
	Running   State = "running"
	Retrying  State = "retrying" // for the time of its next attempt
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
	Skipped   State = "skipped" // its parents ruled it out
)

// States returns all states, in the order of a job's life.
func States() []State {
	return []State{Awaiting, Scheduled, Throttled, Enqueued, Running, Retrying, Succeeded, Failed, Cancelled, Skipped}
}

// Final reports whether a job in this state has ended.
func (s State) Final() bool { return s == Succeeded || s == Failed || s == Cancelled || s == Skipped }

func stateOf(s store.State) State { return State(job.StateName(s)) }

// Job is a job or a batch as it was when read.
type Job struct {
	ID       ID
	Kind     string
	Queue    string
	Priority int
	Tags     []string
	Headers  map[string]string
	Args     json.RawMessage

	State State
	// Version is for [Client.IfUnchanged].
	Version string
	// Cancelling says, for people, who cancelled a running job or a batch that has not ended yet.
	Cancelling string
	// WaitingFor says, for people, what an unfinished job waits for. A Running one waits
	// only if its server has stopped answering.
	WaitingFor string
	// Attempts counts those that failed or were cancelled, and one that is running or succeeded.
	Attempts, MaxAttempts int
	Progress              Progress
	Result                json.RawMessage // nil unless the last attempt set one
	Error                 string          // of the last failed attempt, unless the job then succeeded
	History               []Event         // oldest first; at most 100 entries

	Created, Changed time.Time
	RunAt            time.Time // when a Scheduled or Retrying job goes on

	Parents     []ID
	Batch       ID            // the batch that it is a member of
	Members     *MemberCounts // nil unless it is a batch
	Schedule    string        // the schedule that made it
	Tick        time.Time
	CopyOf      ID // the job whose requeue made it
	DuplicateOf ID // of a batch's member that was Skipped: the job with the same key

	secrets, resultSecrets []string
}

// Event is an entry of a job's history: the job entered State at Time. An entry
// with no State marks where entries were left out.
type Event struct {
	Time   time.Time
	State  State
	Reason string // the error, after a failed attempt
	Stack  string // after a panic
	Server string // where an attempt ran, once it has ended
}

// Progress is how far a job has come, by its own account.
type Progress struct {
	Done, Total int64
	Note        string
}

// MemberCounts counts a batch's direct members. Those not counted otherwise are unfinished.
type MemberCounts struct {
	Total, Succeeded, Failed, Cancelled, Skipped int
}

// DecodeArgs decodes the job's arguments into v.
func (j *Job) DecodeArgs(v any) error { return payload.Decode(j.Args, v) }

// DecodeResult decodes the job's result into v. The error matches [ErrNotFound]
// if the job has none.
func (j *Job) DecodeResult(v any) error {
	if j.Result == nil {
		return refusal.NotFound("job %s is %s and has no result", j.ID, j.State)
	}
	return payload.Decode(j.Result, v)
}

// MaskedArgs returns the arguments with the fields tagged `errand:"secret"` hidden:
// those that were when the job was enqueued, and those that its kind publishes now.
func (j *Job) MaskedArgs() json.RawMessage { return payload.Mask(j.Args, j.secrets) }

// MaskedResult is [Job.MaskedArgs] for the result. It also hides the fields that have
// the name of a secret one in the arguments.
func (j *Job) MaskedResult() json.RawMessage {
	if j.Result == nil {
		return nil
	}
	return payload.MaskMembers(payload.Mask(j.Result, j.resultSecrets), j.secrets)
}

func newJob(j *job.Job) *Job {
	shown := &Job{
		ID: ID(j.ID), Kind: j.Kind, Queue: j.Queue, Priority: int(j.Priority),
		Tags: tagsOf(j), Headers: headersOf(j), Args: slices.Clone(j.Args),
		State: stateOf(j.State), Version: j.ShownVersion(), Cancelling: j.Cancelling, WaitingFor: waitingFor(j),
		Attempts: j.Failures, MaxAttempts: j.MaxAttempts(),
		Progress: Progress(j.Progress), Result: slices.Clone(j.Result), Error: j.Error,
		Created: j.Created.Std(), Changed: j.Changed.Std(),
		Batch: ID(j.Batch), Schedule: j.Schedule, Tick: j.Tick.Std(),
		CopyOf: ID(j.CopyOf), DuplicateOf: ID(j.DuplicateOf), secrets: j.Secrets, resultSecrets: j.ResultSecrets,
	}
	if (shown.State == Running || shown.State == Succeeded) && !j.IsBatch {
		shown.Attempts++
	}
	if shown.State == Scheduled || shown.State == Retrying {
		shown.RunAt = j.Due.Std()
	}
	for _, e := range j.Timeline() {
		shown.History = append(shown.History, Event{e.Time.Std(), stateOf(e.State), e.Reason, e.Stack, e.Server})
	}
	for _, p := range j.Parents {
		if p.Declared() {
			shown.Parents = append(shown.Parents, ID(p.ID))
		}
	}
	if m := j.Members; j.IsBatch {
		shown.MaxAttempts = 0
		shown.Members = &MemberCounts{m.Total, m.Succeeded, max(m.Failed, 0), max(m.Cancelled, 0), max(m.Skipped, 0)}
		shown.Progress = Progress{Done: int64(m.Total - m.Unfinished()), Total: int64(m.Total)}
	}
	return shown
}

func tagsOf(j *job.Job) (tags []string) {
	for _, label := range j.Labels {
		if tag, ok := strings.CutPrefix(label, job.TagLabel); ok {
			tags = append(tags, tag)
		}
	}
	if len(tags) > 1 {
		slices.Sort(tags)
	}
	return tags
}

func headersOf(j *job.Job) map[string]string {
	if len(j.Headers) == 0 {
		return nil
	}
	headers := make(map[string]string, len(j.Headers))
	for _, h := range j.Headers {
		headers[h.Name] = h.Value
	}
	return headers
}

func waitingFor(j *job.Job) string {
	switch stateOf(j.State) {
	case Awaiting:
		return awaited(j)
	case Scheduled:
		return "its time, " + j.Due.Std().Format(time.RFC3339)
	case Retrying:
		return "its next attempt, at " + j.Due.Std().Format(time.RFC3339)
	case Throttled:
		if j.LimitKey != "" && !j.HoldsSlot {
			return fmt.Sprintf("a slot of the limit %q (%d at once)", j.LimitKey, j.LimitN)
		}
		return fmt.Sprintf("its turn under the rate %q (%d in %s)", j.RateKey, j.RateN, j.RatePer)
	case Enqueued:
		return fmt.Sprintf("a free worker on the queue %q", j.Queue)
	}
	return ""
}

func awaited(j *job.Job) string {
	if j.Unresolved {
		return "a server to look at its parents, keys and limits"
	}
	unmet := slices.DeleteFunc(slices.Clone(j.Parents), func(p job.Parent) bool { return p.Met })
	if len(unmet) == 0 || j.Members.Open || j.Cancelling != "" {
		return fmt.Sprintf("%d of its %d members", j.Members.Unfinished(), j.Members.Total)
	}
	what := fmt.Sprintf(map[job.Condition]string{
		job.OnSuccess: "job %s to succeed",
		job.OnFailure: "job %s to fail",
		job.OnEnd:     "job %s to end",
		job.NoOverlap: "the run before it, %s, to end",
		job.OnOpen:    "its batch %s to start",
	}[unmet[0].When], ID(unmet[0].ID))
	if len(unmet) > 1 {
		what += fmt.Sprintf(", and %d more", len(unmet)-1)
	}
	return what
}

// failure returns the error of a job that has ended, if it did not succeed.
func (j *Job) failure() error {
	if j.State == Succeeded {
		return nil
	}
	reason := j.Error
	if n := len(j.History); n > 0 {
		reason = cmp.Or(j.History[n-1].Reason, reason)
	}
	return &JobError{ID: j.ID, Kind: j.Kind, State: j.State, Reason: reason}
}
