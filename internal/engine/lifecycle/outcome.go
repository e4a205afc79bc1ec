package lifecycle

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/joblog"
	"github.com/errand/errand/store"
)

const (
	// A job fails when it has lost this many servers.
	maxLosses = 5
	// freeRestarts is how often in a row a job may be interrupted at no cost. One
	// that can never finish between two interruptions must not go round for ever.
	freeRestarts = 25

	maxErrorText = 4 << 10
	maxStackText = 8 << 10
)

// Verdict is how an attempt ended.
type Verdict uint8

// The verdicts.
const (
	Success     Verdict = iota
	Failure             // spends an attempt
	Fatal               // a failure that no retry will mend
	Snoozed             // the handler asked for later
	Interrupted         // its server stopped it, through no fault of the job
	Lost                // its server died
	Unstarted           // the claim never reached a worker
)

// Report is news of an attempt.
type Report struct {
	// Claimed is the job as the claim returned it.
	Claimed store.Job
	// Stale says that the stored job is known to have changed since.
	Stale    bool
	Log      []joblog.Part
	Progress *job.Progress
}

// Result is what a handler leaves with its job.
type Result struct {
	JSON    []byte
	Secrets []string
}

// Outcome is the last report of an attempt.
type Outcome struct {
	Report
	Verdict Verdict
	Reason  string
	Stack   string
	Result  Result
	// Wait is the time asked for by a snooze or a failure. For a loss it is the
	// lease, by which further delays scale.
	Wait   time.Duration
	Server string
	// Completed says that the handler recorded its success in a transaction.
	Completed bool
}

// isAttempt reports whether j is still in the attempt of a claim.
func isAttempt(j *job.Job, claimed *store.Job) bool {
	return j != nil && j.State == job.Running && j.Claims == claimed.Claims && j.Owner == claimed.Owner
}

func (r *Report) size() (items, bytes int) {
	for _, part := range r.Log {
		bytes += len(part.Data)
	}
	return 1, bytes + len(r.Claimed.Meta)
}

func (o *Outcome) size() (items, bytes int) {
	items, bytes = o.Report.size()
	return items, bytes + len(o.Result.JSON) + len(o.Reason) + len(o.Stack)
}

func (tx *Tx) applyReport(j *job.Job, r *Report) {
	tx.spendToken(j)
	joblog.Append(tx.Tx, j, r.Log)
	if r.Progress != nil {
		j.Progress, j.Dirty = *r.Progress, true
	}
}

func (tx *Tx) conclude(j *job.Job, o *Outcome) {
	if o.Verdict != Unstarted {
		j.History.Add(job.Event{Time: j.Changed, State: job.Running, Server: o.Server})
		tx.applyReport(j, &o.Report)
	}
	reason, stack := job.Clip(o.Reason, maxErrorText), job.Clip(o.Stack, maxStackText)
	switch {
	case j.Damaged:
		tx.FailJob(j, damagedReason, "")
	case o.Verdict == Success && o.Completed:
		// The job is still running, so the handler's writes were not committed either.
		tx.retry(j, o, "the handler called Complete and returned nil, but its transaction did not commit", "")
	case o.Verdict == Success:
		j.Error, j.Result, j.ResultSecrets = "", o.Result.JSON, o.Result.Secrets
		success := job.Event{State: job.Succeeded}
		if j.Cancelling != "" {
			success.Reason = "it was " + j.Cancelling + ", but its handler finished"
		}
		tx.end(j, success)
	case j.Cancelling != "":
		if o.Verdict != Unstarted {
			j.Failures++
		}
		tx.end(j, job.Event{State: job.Cancelled, Reason: j.Cancelling})
	case o.Verdict == Failure || o.Verdict == Fatal:
		tx.retry(j, o, reason, stack)
	case j.AtMostOnce && o.Verdict != Unstarted:
		j.Failures++
		tx.FailJob(j, reason+"; it runs at most once", "")
	case o.Verdict == Interrupted && j.Restarts >= freeRestarts:
		tx.retry(j, o, fmt.Sprintf("%s; after %d interruptions with no step finished, each spends an attempt", reason, freeRestarts), "")
	case o.Verdict == Interrupted:
		j.Restarts++
		tx.handBack(j, reason)
	case o.Verdict == Snoozed:
		j.Restarts = 0
		tx.wait(j, o.Wait, job.Event{State: job.Scheduled, Reason: reason})
	case o.Verdict == Lost:
		tx.lose(j, reason, o.Wait)
	default:
		tx.handBack(j, reason)
	}
}

const damagedReason = "its stored data is damaged or missing"

func (tx *Tx) retry(j *job.Job, o *Outcome, reason, stack string) {
	j.Result, j.ResultSecrets = o.Result.JSON, o.Result.Secrets
	j.Failures++
	if o.Verdict == Fatal || j.Failures >= j.MaxAttempts() {
		tx.FailJob(j, reason, stack)
		return
	}
	j.Error = reason
	wait := o.Wait
	if wait <= 0 {
		wait = j.Backoff(j.Failures)
	}
	tx.wait(j, wait, job.Event{State: job.Retrying, Reason: reason, Stack: stack})
}

// maxWait keeps a due time within what stores hold.
const maxWait = 100 * 365 * 24 * time.Hour

func (tx *Tx) wait(j *job.Job, d time.Duration, e job.Event) {
	tx.leaveGates(j, j.StrictOrder)
	tx.enterWith(j, tx.Now.Add(min(max(d, 0), maxWait)), e)
}

// lose handles the death of j's server. Jobs that died together come back at
// different times, so that one that kills its process soon does so alone.
func (tx *Tx) lose(j *job.Job, reason string, lease time.Duration) {
	j.Losses++
	switch {
	case j.Losses == 1:
		tx.handBack(j, reason)
	case j.Losses >= maxLosses:
		tx.FailJob(j, fmt.Sprintf("its server was lost %d times while it ran; the job may be what kills the process", j.Losses), "")
	default:
		spread := float64(lease) * math.Pow(3, float64(j.Losses-2))
		tx.wait(j, time.Duration(spread*rand.Float64()), job.Event{State: job.Retrying, Reason: reason})
	}
}

// handBack returns j to its queue, ahead of the jobs that came after it.
func (tx *Tx) handBack(j *job.Job, reason string) {
	since := enqueuedSince(j)
	tx.ready(j, reason)
	if j.State == job.Enqueued {
		j.Changed = min(since, j.Changed)
	}
}

// enqueuedSince returns when a running job first waited for nothing but a worker.
func enqueuedSince(j *job.Job) store.Time {
	since := j.Changed
	for _, e := range slices.Backward(j.History.Events()) {
		if e.State != job.Enqueued && e.State != job.Running {
			break
		}
		since = e.Time
	}
	return since
}
