package lifecycle

import (
	"context"
	"slices"
	"time"

	"github.com/errand/errand/internal/base/payload"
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
func (e *Engine) Act(ctx context.Context, action Action, id store.ID, by Actor) (store.ID, error) {
	return e.actOn(ctx, id, newOrder(action, by))
}

// Reschedule has a waiting job go on at another time.
func (e *Engine) Reschedule(ctx context.Context, id store.ID, at store.Time, by Actor) error {
	o := newOrder(reschedule, by)
	o.at = at
	_, err := e.actOn(ctx, id, o)
	return err
}

// RequeueWith enqueues a copy of an ended job with other arguments, in which the named
// members are secret too, and returns its ID.
func (e *Engine) RequeueWith(ctx context.Context, id store.ID, args []byte, secrets []string, by Actor) (store.ID, error) {
	o := newOrder(requeueWith, by)
	o.args, o.secrets = args, secrets
	return e.actOn(ctx, id, o)
}

func (e *Engine) actOn(ctx context.Context, id store.ID, o *order) (result store.ID, err error) {
	// An import brings a job before the records that tie it to others.
	if err := e.CheckImported(ctx); err != nil {
		return none, err
	}
	if id, err = e.original(ctx, id); err != nil {
		return none, err
	}
	err = e.update(ctx, func(tx *txn) error {
		j := tx.job(id)
		result = o.landed(tx, id)
		if result != none {
			return nil
		}
		if j == nil || j.Erasing {
			return NoJob(id)
		}
		if err := o.by.checkJob(j, o.action); err != nil {
			return err
		}
		result, err = o.apply(tx, j)
		return err
	})
	if err == nil && o.action == Delete {
		err = e.finishErasing(ctx, id)
	}
	return result, err
}

// An order is an action with a memory of its tries, so that it is not carried
// out again when the store's reply is lost.
type order struct {
	action  Action
	by      Actor
	at      store.Time // for reschedule
	args    []byte     // for requeueWith
	secrets []string   // for requeueWith
	tried   map[store.ID]*tries
}

type tries struct {
	copyID store.ID
	times  []store.Time
}

func newOrder(action Action, by Actor) *order {
	return &order{action: action, by: by, tried: map[store.ID]*tries{}}
}

func (o *order) apply(tx *txn, j *Job) (store.ID, error) {
	t := o.tried[j.ID]
	if t == nil {
		t = &tries{copyID: NewID()}
	}
	result, err := o.carryOut(tx, j, t.copyID)
	if err == nil {
		t.times, o.tried[j.ID] = append(t.times, tx.now), t
	}
	return result, err
}

// landed returns the result of an earlier try on a job, if one was committed.
func (o *order) landed(tx *txn, id store.ID) store.ID {
	t, j := o.tried[id], tx.job(id)
	switch {
	case t == nil || !tx.unsure:
	case o.action == Delete:
		if j == nil || j.Erasing {
			return id
		}
	case (o.action == Requeue || o.action == requeueWith) && tx.job(t.copyID) != nil:
		return t.copyID
	case j != nil && slices.ContainsFunc(j.history.decode(), func(e Event) bool { return slices.Contains(t.times, e.Time) }):
		return id
	}
	return none
}

// NoJob is the refusal for an ID that names nothing.
func NoJob(id store.ID) error {
	return Refuse(ErrNotFound, "there is no job %s; it may have been deleted or have expired", Show(id))
}

const runNowDeed, copiedDeed = "run now", "copied to "

func (o *order) carryOut(tx *txn, j *Job, copyID store.ID) (store.ID, error) {
	switch o.action {
	case Cancel:
		if j.State.Ended() && j.State != Cancelled {
			return j.ID, Refuse(ErrState, "job %s has already ended as %s", Show(j.ID), StateName(j.State))
		}
		tx.cancel(j, o.by.did("cancelled"))
	case Requeue:
		switch {
		case j.State == Succeeded && !j.IsBatch:
			same := *j
			same.Args = tx.args(j)
			return tx.copyJob(j, &same, copyID, o.by.did("requeued"), o.by)
		case j.IsBatch && j.State.Ended() && tx.lostMembers(j):
			return j.ID, Refuse(ErrState, "batch %s has nothing to requeue, since its failed and cancelled members are gone; "+
				"give up on them to let it go on", Show(j.ID))
		case j.IsBatch && !j.State.Ended():
			tx.remark(j, o.by.did("requeued"))
		}
		return j.ID, tx.requeue(j, o.by.did("requeued"))
	case requeueWith:
		switch {
		case j.IsBatch:
			return j.ID, Refuse(ErrState, "batch %s has no arguments; choose one of its members", Show(j.ID))
		case j.Damaged:
			return j.ID, Refuse(ErrState, "job %s is damaged; enqueue it again", Show(j.ID))
		case !j.State.Ended() || j.State == Skipped:
			return j.ID, Refuse(ErrState, "job %s is %s; only a failed, cancelled or succeeded job can run again with other arguments", Show(j.ID), StateName(j.State))
		}
		// A key stands for the old arguments, and would swallow a real call with those.
		edited := *j
		edited.Args, edited.Secrets, edited.UniqueKey, edited.DebounceKey = o.args, payload.Union(j.Secrets, o.secrets), "", ""
		return tx.copyJob(j, &edited, copyID, o.by.did("requeued with edited arguments"), o.by)
	case RunNow:
		if j.State != Scheduled && j.State != Retrying {
			return j.ID, Refuse(ErrState, "job %s is %s; only a scheduled or retrying job waits for a time", Show(j.ID), StateName(j.State))
		}
		j.NotBefore = 0
		tx.ready(j, o.by.did(runNowDeed))
	case Delete:
		j.Erasing, j.changed = true, true
		tx.forgetKeys(j)
		tx.cancel(j, o.by.did("deleted"))
		if j.State.Ended() {
			j.kept, j.Due = true, tx.now
			tx.expire([]*Job{j})
		}
	case GiveUp:
		return j.ID, tx.giveUp(j, o.by.did("given up"))
	case reschedule:
		return j.ID, tx.reschedule(j, max(o.at, tx.now), o.by)
	}
	return j.ID, nil
}

// remark records an action that leaves j in its state.
func (tx *txn) remark(j *Job, reason string) {
	j.history.add(Event{Time: tx.now, State: j.State, Reason: reason})
	j.changed = true
}

func (tx *txn) reschedule(j *Job, at store.Time, by Actor) error {
	state := Scheduled
	switch j.State {
	case Retrying:
		state = Retrying
	case Scheduled, Throttled, Enqueued:
		j.NotBefore = at
	default:
		return Refuse(ErrState, "job %s is %s; only a scheduled, throttled, enqueued or retrying job can be given a time", Show(j.ID), StateName(j.State))
	}
	tx.leaveGates(j, j.StrictOrder && j.Claims > 0) // a strict job keeps its slot between attempts
	tx.enter(j, state, at, by.did("moved to "+at.Std().Format(time.RFC3339)))
	return nil
}

func (tx *txn) requeue(j *Job, reason string) error {
	var err error
	switch {
	case j.Damaged || j.Error == damagedReason:
		return Refuse(ErrState, "job %s is damaged; enqueue it again", Show(j.ID))
	case j.State == Failed || j.State == Cancelled:
		err = tx.revive(j, reason)
	case j.IsBatch && !j.State.Ended():
		err = tx.mayRevive(j)
	case j.State == Skipped && j.SkippedBy == none && j.DuplicateOf == none && !j.IsBatch:
		return Refuse(ErrState, "job %s was given up; enqueue it again", Show(j.ID))
	case j.State == Skipped:
		return Refuse(ErrState, "job %s was skipped; requeue the parent that skipped it", Show(j.ID))
	case j.IsBatch:
		return Refuse(ErrState, "batch %s succeeded and has no member to requeue", Show(j.ID))
	default:
		return Refuse(ErrState, "job %s is %s and has not ended", Show(j.ID), StateName(j.State))
	}
	if err == nil && j.IsBatch {
		tx.orderMembers(j, requeueMembers)
	}
	return err
}

// copyJob enqueues a job like j, and notes that in the original. Its parents come along, since its handler may
// read their results, but its batch and its schedule are done with it.
func (tx *txn) copyJob(original, j *Job, id store.ID, reason string, by Actor) (store.ID, error) {
	if holder := tx.keyHolder(j); holder != none && holder != j.ID {
		return j.ID, Refuse(ErrState, "job %s holds the key of job %s", Show(holder), Show(j.ID))
	}
	c := &Job{Job: store.Job{ID: id, Lane: j.Lane, Priority: j.Priority, Args: j.Args}}
	c.Labels = slices.DeleteFunc(slices.Clone(j.Labels), func(label string) bool {
		return label == BatchLabel(j.Batch) || label == ScheduleLabel+j.Schedule
	})
	c.Policy, c.CopyOf, c.Tick = j.Policy, j.ID, j.Tick
	c.UniqueKey, c.UniqueFor, c.DebounceKey = j.UniqueKey, j.UniqueFor, j.DebounceKey
	c.Aliases, c.LenientArgs, c.Secrets = j.Aliases, j.LenientArgs, j.Secrets
	c.Parents = slices.DeleteFunc(slices.Clone(j.Parents), func(p Parent) bool { return !p.Declared() })
	tx.retakeKeys(c)
	tx.add(c)
	tx.linkParents(c)
	tx.advance(c, reason)
	tx.remark(original, by.did(copiedDeed+Show(id)))
	return id, nil
}

// finishErasing removes a deleted job now, where that needs no server. It stops
// at one whose handler has yet to return.
func (e *Engine) finishErasing(ctx context.Context, id store.ID) error {
	for more := true; more; {
		err := e.update(ctx, func(tx *txn) error {
			j := tx.job(id)
			more = j != nil && (j.Spreading || j.State.Ended())
			switch {
			case more && j.Spreading:
				tx.resumeFollowUp(followUpKey(id))
			case more:
				tx.expire([]*Job{j})
				more = !j.deleted && j.Due <= tx.now
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
