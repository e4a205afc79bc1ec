package lifecycle

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/errand/errand/store"
)

const (
	// DefaultAttempts is a first try and ten retries.
	DefaultAttempts = 11
	// maxLosses is the loss of a server at which its job fails.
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
	Log      []LogPart
	Progress *Progress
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

// MaxAttempts returns how many attempts the policy allows.
func (p *Policy) MaxAttempts() int {
	switch {
	case p.AtMostOnce:
		return 1
	case p.Attempts == 0:
		return DefaultAttempts
	}
	return p.Attempts
}

// backoff returns the wait after a job's nth failure.
func (p *Policy) backoff(n int) time.Duration {
	first, most, growth := 3*time.Second, 2*time.Hour, 2.4
	if p.BackoffMost > 0 {
		first, most, growth = p.BackoffFirst, p.BackoffMost, 2
	}
	wait := min(float64(first)*math.Pow(growth, float64(min(n-1, 200))), float64(most))
	return time.Duration(wait * (0.9 + 0.2*rand.Float64()))
}

// isAttempt reports whether j is still in the attempt of a claim.
func (j *Job) isAttempt(claimed *store.Job) bool {
	return j != nil && j.State == Running && j.Claims == claimed.Claims && j.Owner == claimed.Owner
}

// PlainOutcome returns the write that records o, if that is all it takes. scratch is
// room to work in.
func PlainOutcome(o *Outcome, now store.Time, scratch *Job) (store.Job, bool) {
	if o.Stale {
		return store.Job{}, false
	}
	tx := txn{now: now}
	scratch.Load(o.Claimed)
	tx.conclude(scratch, o)
	if tx.err != nil {
		return store.Job{}, false
	}
	return scratch.stored(), true
}

// Conclude records outcomes with all that follows from them, and drops those of
// attempts that are no longer current. It returns those to try again.
func (e *Engine) Conclude(ctx context.Context, outcomes []*Outcome) (left []*Outcome, err error) {
	return inRuns(ctx, e, outcomes, (*Outcome).size, (*txn).concludeAll)
}

// ConcludeQuickly is Conclude for a caller that others wait on: it leaves a group
// in conflict whole, rather than search it for the outcomes at fault.
func (e *Engine) ConcludeQuickly(ctx context.Context, outcomes []*Outcome) (left []*Outcome, err error) {
	for _, run := range runs(outcomes, (*Outcome).size) {
		if err == nil {
			err = e.tryAll(ctx, func(tx *txn) { tx.concludeAll(run) })
		}
		if err != nil {
			left = append(left, run...)
		}
	}
	if blamesItems(err) {
		err = nil
	}
	return left, err
}

func (tx *txn) concludeAll(outcomes []*Outcome) {
	reports := make([]*Report, len(outcomes))
	for i, o := range outcomes {
		reports[i] = &o.Report
	}
	tx.e.recent.offer(tx)
	tx.loadAttempts(reports)
	for _, o := range outcomes {
		if j := tx.job(o.Claimed.ID); j.isAttempt(&o.Claimed) {
			tx.conclude(j, o)
		}
	}
}

// Checkpoint records reports of attempts that go on. It returns those to try again.
func (e *Engine) Checkpoint(ctx context.Context, reports []*Report) (left []*Report, err error) {
	return inRuns(ctx, e, reports, (*Report).size, func(tx *txn, reports []*Report) {
		tx.loadAttempts(reports)
		for _, r := range reports {
			if j := tx.job(r.Claimed.ID); j.isAttempt(&r.Claimed) {
				tx.note(j, r)
			}
		}
	})
}

// Complete records a success inside a caller's transaction.
func (e *Engine) Complete(ctx context.Context, o *Outcome) error {
	return e.update(ctx, func(tx *txn) error {
		j := tx.job(o.Claimed.ID)
		if !j.isAttempt(&o.Claimed) {
			return Refuse(ErrLeaseLost, "this attempt of job %s is no longer its current one; roll the transaction back", Show(o.Claimed.ID))
		}
		tx.conclude(j, o)
		return nil
	})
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

// loadAttempts brings the jobs of reports into the txn. The first try trusts
// the claims, and saves a read; a commit that they spoil is tried again.
func (tx *txn) loadAttempts(reports []*Report) {
	all := make([]store.ID, len(reports))
	for i, r := range reports {
		all[i] = r.Claimed.ID
		if !r.Stale && !tx.repeat {
			tx.adopt(r.Claimed)
		}
	}
	tx.jobsOf(all)
}

func (tx *txn) note(j *Job, r *Report) {
	tx.spendToken(j)
	tx.appendLog(j, r.Log)
	if r.Progress != nil {
		j.Progress, j.changed = *r.Progress, true
	}
}

func (tx *txn) conclude(j *Job, o *Outcome) {
	if o.Verdict != Unstarted {
		j.history.add(Event{Time: j.Changed, State: Running, Server: o.Server})
		tx.note(j, &o.Report)
	}
	reason, stack := Clip(o.Reason, maxErrorText), Clip(o.Stack, maxStackText)
	switch {
	case j.Damaged:
		tx.failJob(j, damagedReason, "")
	case o.Verdict == Success && o.Completed:
		// The job is still running, so the handler's writes were not committed either.
		tx.retry(j, o, "the handler called Complete and returned nil, but its transaction did not commit", "")
	case o.Verdict == Success:
		j.Error, j.Result, j.ResultSecrets = "", o.Result.JSON, o.Result.Secrets
		success := Event{State: Succeeded}
		if j.Cancelling != "" {
			success.Reason = "it was " + j.Cancelling + ", but its handler finished"
		}
		tx.end(j, success)
	case j.Cancelling != "":
		if o.Verdict != Unstarted {
			j.Failures++
		}
		tx.end(j, Event{State: Cancelled, Reason: j.Cancelling})
	case o.Verdict == Failure || o.Verdict == Fatal:
		tx.retry(j, o, reason, stack)
	case j.AtMostOnce && o.Verdict != Unstarted:
		j.Failures++
		tx.failJob(j, reason+"; it runs at most once", "")
	case o.Verdict == Interrupted && j.Restarts >= freeRestarts:
		tx.retry(j, o, fmt.Sprintf("%s; after %d interruptions with no step finished, each spends an attempt", reason, freeRestarts), "")
	case o.Verdict == Interrupted:
		j.Restarts++
		tx.handBack(j, reason)
	case o.Verdict == Snoozed:
		j.Restarts = 0
		tx.wait(j, o.Wait, Event{State: Scheduled, Reason: reason})
	case o.Verdict == Lost:
		tx.lose(j, reason, o.Wait)
	default:
		tx.handBack(j, reason)
	}
}

const damagedReason = "its stored data is damaged or missing"

func (tx *txn) retry(j *Job, o *Outcome, reason, stack string) {
	j.Result, j.ResultSecrets = o.Result.JSON, o.Result.Secrets
	j.Failures++
	if o.Verdict == Fatal || j.Failures >= j.MaxAttempts() {
		tx.failJob(j, reason, stack)
		return
	}
	j.Error = reason
	wait := o.Wait
	if wait <= 0 {
		wait = j.backoff(j.Failures)
	}
	tx.wait(j, wait, Event{State: Retrying, Reason: reason, Stack: stack})
}

// maxWait keeps a due time within what stores hold.
const maxWait = 100 * 365 * 24 * time.Hour

func (tx *txn) wait(j *Job, d time.Duration, e Event) {
	tx.leaveGates(j, j.StrictOrder)
	tx.enterWith(j, tx.now.Add(min(max(d, 0), maxWait)), e)
}

// lose handles the death of j's server. Jobs that died together come back at
// different times, so that one that kills its process soon does so alone.
func (tx *txn) lose(j *Job, reason string, lease time.Duration) {
	j.Losses++
	switch {
	case j.Losses == 1:
		tx.handBack(j, reason)
	case j.Losses >= maxLosses:
		tx.failJob(j, fmt.Sprintf("its server was lost %d times while it ran; the job may be what kills the process", j.Losses), "")
	default:
		spread := float64(lease) * math.Pow(3, float64(j.Losses-2))
		tx.wait(j, time.Duration(spread*rand.Float64()), Event{State: Retrying, Reason: reason})
	}
}

// handBack returns j to its queue, ahead of the jobs that came after it.
func (tx *txn) handBack(j *Job, reason string) {
	since := j.enqueuedSince()
	tx.ready(j, reason)
	if j.State == Enqueued {
		j.Changed = min(since, j.Changed)
	}
}

// enqueuedSince returns when a running job first waited for nothing but a worker.
func (j *Job) enqueuedSince() store.Time {
	since := j.Changed
	for _, e := range slices.Backward(j.history.decode()) {
		if e.State != Enqueued && e.State != Running {
			break
		}
		since = e.Time
	}
	return since
}

// Rescue takes back jobs from a server that is dead, or that never got them.
func (e *Engine) Rescue(ctx context.Context, jobs []store.Job, verdict Verdict, reason string, lease time.Duration) error {
	outcomes := make([]*Outcome, len(jobs))
	for i, j := range jobs {
		outcomes[i] = &Outcome{Report: Report{Claimed: j}, Verdict: verdict, Reason: reason, Wait: lease}
	}
	left, err := e.Conclude(ctx, outcomes)
	if err == nil && len(left) > 0 {
		err = fmt.Errorf("%d jobs are locked by a transaction: %w", len(left), store.ErrConflict)
	}
	return err
}
