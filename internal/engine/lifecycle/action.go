package lifecycle

import (
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/internal/base/payload"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/joblog"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// Action is something that a person does to a job.
type Action uint8

// The actions.
const (
	Cancel Action = iota
	Requeue
	RunNow
	Delete
	GiveUp
	reschedule
	requeueWith
)

// Act applies an action to one job. It returns the job's ID, or that of the copy
// that requeueing a success makes.
func (e *Engine) Act(ctx context.Context, action Action, id store.ID, by txn.Actor) (store.ID, error) {
	return e.actOn(ctx, id, newCommand(action, by))
}

// Reschedule has a waiting job go on at another time.
func (e *Engine) Reschedule(ctx context.Context, id store.ID, at store.Time, by txn.Actor) error {
	c := newCommand(reschedule, by)
	c.at = at
	_, err := e.actOn(ctx, id, c)
	return err
}

// RequeueWith enqueues a copy of an ended job with other arguments, in which the named
// members are secret too, and returns its ID.
func (e *Engine) RequeueWith(ctx context.Context, id store.ID, args []byte, secrets []string, by txn.Actor) (store.ID, error) {
	c := newCommand(requeueWith, by)
	c.args, c.secrets = args, secrets
	return e.actOn(ctx, id, c)
}

func (e *Engine) actOn(ctx context.Context, id store.ID, c *command) (result store.ID, err error) {
	// An import brings a job before the records that tie it to others.
	if err := e.CheckImported(ctx); err != nil {
		return job.None, err
	}
	if id, err = e.original(ctx, id); err != nil {
		return job.None, err
	}
	err = e.Update(ctx, func(tx *Tx) error {
		j := tx.Job(id)
		result = c.landed(tx, id)
		if result != job.None {
			return nil
		}
		if j == nil || j.Erasing {
			return job.Missing(id)
		}
		if err := checkVersion(c.by, j, c.action); err != nil {
			return err
		}
		result, err = c.apply(tx, j)
		return err
	})
	if err == nil && c.action == Delete {
		err = e.finishErasing(ctx, id)
		if err == nil && !e.InTx() {
			_ = joblog.Trim(ctx, e.DB, math.MaxInt64) // This takes its log off the size. Failing that, the sweep does.
		}
	}
	return result, err
}

// A command is an action with a memory of its tries, so that it is not carried
// out again when the store's reply is lost.
type command struct {
	action  Action
	by      txn.Actor
	at      store.Time // for reschedule
	args    []byte     // for requeueWith
	secrets []string   // for requeueWith
	tried   map[store.ID]*tries
}

type tries struct {
	copyID store.ID
	times  []store.Time
}

func newCommand(action Action, by txn.Actor) *command {
	return &command{action: action, by: by, tried: map[store.ID]*tries{}}
}

func (c *command) apply(tx *Tx, j *job.Job) (store.ID, error) {
	t := c.tried[j.ID]
	if t == nil {
		t = &tries{copyID: job.NewID()}
	}
	result, err := c.carryOut(tx, j, t.copyID)
	if err == nil {
		t.times, c.tried[j.ID] = append(t.times, tx.Now), t
	}
	return result, err
}

// landed returns the result of an earlier try on a job, if one was committed.
func (c *command) landed(tx *Tx, id store.ID) store.ID {
	t, j := c.tried[id], tx.Job(id)
	switch {
	case t == nil || !tx.Unsure:
	case c.action == Delete:
		if j == nil || j.Erasing {
			return id
		}
	case (c.action == Requeue || c.action == requeueWith) && tx.Job(t.copyID) != nil:
		return t.copyID
	case j != nil && slices.ContainsFunc(j.History.Events(), func(e job.Event) bool { return slices.Contains(t.times, e.Time) }):
		return id
	}
	return job.None
}

const runNowDeed, copiedDeed = "run now", "copied to "

func (c *command) carryOut(tx *Tx, j *job.Job, copyID store.ID) (store.ID, error) {
	switch c.action {
	case Cancel:
		if j.State.Ended() && j.State != job.Cancelled {
			return j.ID, refusal.State("job %s has already ended as %s", job.Show(j.ID), job.StateName(j.State))
		}
		tx.Cancel(j, c.by.Did("cancelled"))
	case Requeue:
		switch {
		case j.State == job.Succeeded && !j.IsBatch:
			same := *j
			same.Args = tx.args(j)
			return tx.copyJob(j, &same, copyID, c.by.Did("requeued"), c.by)
		case j.IsBatch && j.State.Ended() && tx.lostMembers(j):
			return j.ID, refusal.State("batch %s has nothing to requeue, since its failed and cancelled members are gone; "+
				"give up on them to let it go on", job.Show(j.ID))
		case j.IsBatch && !j.State.Ended():
			tx.remark(j, c.by.Did("requeued"))
		}
		return j.ID, tx.requeue(j, c.by.Did("requeued"))
	case requeueWith:
		switch {
		case j.IsBatch:
			return j.ID, refusal.State("batch %s has no arguments; choose one of its members", job.Show(j.ID))
		case j.Damaged:
			return j.ID, refusal.State("job %s is damaged; enqueue it again", job.Show(j.ID))
		case !j.State.Ended() || j.State == job.Skipped:
			return j.ID, refusal.State("job %s is %s; only a failed, cancelled or succeeded job can run again with other arguments", job.Show(j.ID), job.StateName(j.State))
		}
		// A key stands for the old arguments, and would swallow a real call with those.
		edited := *j
		edited.Args, edited.Secrets, edited.UniqueKey, edited.DebounceKey = c.args, payload.Union(j.Secrets, c.secrets), "", ""
		return tx.copyJob(j, &edited, copyID, c.by.Did("requeued with edited arguments"), c.by)
	case RunNow:
		if j.State != job.Scheduled && j.State != job.Retrying {
			return j.ID, refusal.State("job %s is %s; only a scheduled or retrying job waits for a time", job.Show(j.ID), job.StateName(j.State))
		}
		j.NotBefore = 0
		tx.ready(j, c.by.Did(runNowDeed))
	case Delete:
		j.Erasing, j.Dirty = true, true
		tx.forgetKeys(j)
		tx.Cancel(j, c.by.Did("deleted"))
		if j.State.Ended() {
			j.Kept, j.Due = true, tx.Now
			tx.expire([]*job.Job{j})
		}
	case GiveUp:
		return j.ID, tx.giveUp(j, c.by.Did("given up"))
	case reschedule:
		return j.ID, tx.reschedule(j, max(c.at, tx.Now), c.by)
	}
	return j.ID, nil
}

// remark records an action that leaves j in its state.
func (tx *Tx) remark(j *job.Job, reason string) {
	j.History.Add(job.Event{Time: tx.Now, State: j.State, Reason: reason})
	j.Dirty = true
}

func (tx *Tx) reschedule(j *job.Job, at store.Time, by txn.Actor) error {
	state := job.Scheduled
	switch j.State {
	case job.Retrying:
		state = job.Retrying
	case job.Scheduled, job.Throttled, job.Enqueued:
		j.NotBefore = at
	default:
		return refusal.State("job %s is %s; only a scheduled, throttled, enqueued or retrying job can be given a time", job.Show(j.ID), job.StateName(j.State))
	}
	tx.leaveGates(j, j.StrictOrder && j.Claims > 0) // A strict job keeps its slot between attempts.
	tx.enter(j, state, at, by.Did("moved to "+at.Std().Format(time.RFC3339)))
	return nil
}

func (tx *Tx) requeue(j *job.Job, reason string) error {
	var err error
	switch {
	case j.Damaged || j.Error == damagedReason:
		return refusal.State("job %s is damaged; enqueue it again", job.Show(j.ID))
	case j.State == job.Failed || j.State == job.Cancelled:
		err = tx.revive(j, reason)
	case j.IsBatch && !j.State.Ended():
		err = tx.mayRevive(j)
	case j.State == job.Skipped && j.SkippedBy == job.None && j.DuplicateOf == job.None && !j.IsBatch:
		return refusal.State("job %s was given up; enqueue it again", job.Show(j.ID))
	case j.State == job.Skipped:
		return refusal.State("job %s was skipped; requeue the parent that skipped it", job.Show(j.ID))
	case j.IsBatch:
		return refusal.State("batch %s succeeded and has no member to requeue", job.Show(j.ID))
	default:
		return refusal.State("job %s is %s and has not ended", job.Show(j.ID), job.StateName(j.State))
	}
	if err == nil && j.IsBatch {
		tx.actOnMembers(j, job.RequeueMembers)
	}
	return err
}

// copyJob enqueues a job like j, and notes that in the original. Its parents come along, since its handler may
// read their results, but its batch and its schedule are done with it.
func (tx *Tx) copyJob(original, j *job.Job, id store.ID, reason string, by txn.Actor) (store.ID, error) {
	if holder := tx.keyHolder(j); holder != job.None && holder != j.ID {
		return j.ID, refusal.State("job %s holds the key of job %s", job.Show(holder), job.Show(j.ID))
	}
	copied := &job.Job{Job: store.Job{ID: id, Lane: j.Lane, Priority: j.Priority, Args: j.Args}}
	copied.Labels = slices.DeleteFunc(slices.Clone(j.Labels), func(label string) bool {
		return label == job.BatchLabel(j.Batch) || label == job.ScheduleLabel+j.Schedule
	})
	copied.Policy, copied.CopyOf, copied.Tick = j.Policy, j.ID, j.Tick
	copied.UniqueKey, copied.UniqueFor, copied.DebounceKey = j.UniqueKey, j.UniqueFor, j.DebounceKey
	copied.Aliases, copied.LenientArgs, copied.Secrets = j.Aliases, j.LenientArgs, j.Secrets
	copied.Parents = slices.DeleteFunc(slices.Clone(j.Parents), func(p job.Parent) bool { return !p.Declared() })
	tx.retakeKeys(copied)
	tx.Add(copied)
	tx.linkParents(copied)
	tx.advance(copied, reason)
	tx.remark(original, by.Did(copiedDeed+job.Show(id)))
	return id, nil
}

// finishErasing removes a deleted job now, where that needs no server. It stops
// at one whose handler has yet to return.
func (e *Engine) finishErasing(ctx context.Context, id store.ID) error {
	for more := true; more; {
		err := e.Update(ctx, func(tx *Tx) error {
			j := tx.Job(id)
			more = j != nil && (j.Propagating || j.State.Ended())
			switch {
			case more && j.Propagating:
				tx.resumePropagation(propagationKey(id))
			case more:
				tx.expire([]*job.Job{j})
				more = !j.Deleted && j.Due <= tx.Now
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// checkVersion refuses an action on a job that has changed since the actor saw it.
func checkVersion(a txn.Actor, j *job.Job, action Action) error {
	if a.Accepts(j.ShownVersion()) {
		return nil
	}
	events, known := j.EventsSince(a.Saw)
	// A job that retries quickly is never as it was shown, yet must be stoppable.
	// So a cancel is stale only if the job has ended and been brought back.
	cameBack := !j.State.Ended() && slices.ContainsFunc(events, func(e job.Event) bool { return e.State.Ended() })
	if action == Cancel && known && !cameBack {
		return nil
	}
	news := "it is now " + job.StateName(j.State)
	if i := slices.IndexFunc(events, func(e job.Event) bool { return e.Reason != "" }); i >= 0 {
		news += " (" + job.Clip(events[i].Reason, 200) + ")"
	}
	return txn.Stale("job "+job.Show(j.ID), news)
}

// Underwent reports whether an action has been applied to j after a time, unless that is zero.
func Underwent(j *job.Job, action Action, after store.Time) bool {
	switch {
	case action == Requeue && j.State != job.Succeeded && strings.HasPrefix(j.LastReason(), copiedDeed):
		return true // An edited copy has replaced it, and both must not run.
	case after == 0 || action == Delete:
		return false
	case action == Cancel:
		return j.Cancelling != ""
	}
	return slices.ContainsFunc(j.History.Events(), func(e job.Event) bool {
		// Whatever has happened to a job that had ended, and has ended now, was a requeue.
		return e.Time > after && (action == Requeue || strings.HasPrefix(e.Reason, runNowDeed))
	})
}

// ActOnAll applies an action to those of some jobs for which applies still holds when
// the commit reads them, and adds those to done.
func (e *Engine) ActOnAll(ctx context.Context, action Action, jobs []*job.Job, by txn.Actor, applies func(*job.Job) bool, done map[store.ID]bool) (err error) {
	for len(jobs) > 0 && err == nil {
		c := newCommand(action, by)
		jobs, err = Each(ctx, e, func(tx *Tx, jobs []*job.Job) {
			all := make([]store.ID, len(jobs))
			for i, j := range jobs {
				all[i] = j.ID
			}
			tx.jobsOf(all)
			for _, id := range all {
				delete(done, id) // An earlier try may have added it.
				if c.landed(tx, id) != job.None {
					done[id] = true
				} else if j := tx.Job(id); j != nil && !j.Erasing && applies(j) {
					if _, err := c.apply(tx, j); err == nil {
						done[id] = true
					}
				}
			}
		}, txn.Split(jobs, (*job.Job).Weight)...)
		for _, j := range jobs {
			delete(done, j.ID)
		}
	}
	return err
}
