package lifecycle

import (
	"cmp"
	"context"
	"math"
	"slices"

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
)

// Act applies an action to one job. It returns the job's ID, or that of the copy
// that requeueing a success makes. by says who asked, if known.
func (e *Engine) Act(ctx context.Context, action Action, id store.ID, by string) (result store.ID, err error) {
	// An import brings a job before the records that tie it to others.
	if err := e.CheckImported(ctx); err != nil {
		return none, err
	}
	if id, err = e.original(ctx, id); err != nil {
		return none, err
	}
	o := newOrder(action, by)
	err = e.update(ctx, func(tx *txn) error {
		j := tx.job(id)
		if result = o.landed(tx, id); result != none {
			return nil
		}
		if j == nil || j.Erasing {
			return NoJob(id)
		}
		result, err = o.apply(tx, j)
		return err
	})
	if err == nil && action == Delete {
		err = e.finishErasing(ctx, id)
	}
	return result, err
}

// An order is an action with a memory of its tries, so that it is not carried
// out again when the store's reply is lost.
type order struct {
	action Action
	by     string
	tried  map[store.ID]*tries
}

type tries struct {
	copyID store.ID
	times  []store.Time
}

func newOrder(action Action, by string) *order {
	return &order{action, by, map[store.ID]*tries{}}
}

func (o *order) apply(tx *txn, j *Job) (store.ID, error) {
	t := o.tried[j.ID]
	if t == nil {
		t = &tries{copyID: NewID()}
	}
	result, err := tx.act(o.action, j, o.by, t.copyID)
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
	case o.action == Requeue && tx.job(t.copyID) != nil:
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

// ActWhere applies an action to the jobs that match s and allow it, at most
// s.Limit of them unless that is 0, and counts them.
func (e *Engine) ActWhere(ctx context.Context, action Action, s Search, by string) (n int, err error) {
	if err := e.CheckImported(ctx); err != nil {
		return 0, err
	}
	most := cmp.Or(s.Limit, math.MaxInt)
	began, err := e.Now(ctx)
	if err != nil {
		return 0, err
	}
	n, err = e.actOnce(ctx, action, s, by, most, func(*Job) bool { return false })
	if action != Cancel && action != Delete || s.Cursor != "" {
		return n, err
	}
	// A job that a server moved on during the walk may have slipped past it.
	for more := 1; more > 0 && err == nil; n += more {
		more, err = e.actOnce(ctx, action, s, by, most-n, func(j *Job) bool {
			return j.Created > began || action == Cancel && j.Cancelling != ""
		})
	}
	return n, err
}

// actOnce walks the jobs that match s once, and passes over those to skip.
func (e *Engine) actOnce(ctx context.Context, action Action, s Search, by string, most int, skip func(*Job) bool) (n int, err error) {
	for s.MaxScan = 0; n < most; {
		var found []*Job
		s.Limit = min(most-n, page)
		if found, s.Cursor, err = e.Find(ctx, s); err != nil {
			return n, err
		}
		found = slices.DeleteFunc(found, skip)
		for len(found) > 0 && err == nil {
			o, acted := newOrder(action, by), make(map[store.ID]bool, len(found))
			found, err = inRuns(ctx, e, found, (*Job).size, func(tx *txn, found []*Job) {
				o.applyToAll(tx, found, s.States, acted)
			})
			for _, j := range found {
				delete(acted, j.ID)
			}
			n += len(acted)
		}
		if err != nil || s.Cursor == "" {
			break
		}
	}
	return n, err
}

// applyToAll passes over jobs that have left the states asked for since they were found.
func (o *order) applyToAll(tx *txn, found []*Job, states []store.State, acted map[store.ID]bool) {
	all := make([]store.ID, len(found))
	for i, j := range found {
		all[i] = j.ID
	}
	tx.jobsOf(all)
	for _, id := range all {
		done := o.landed(tx, id) != none
		if j := tx.job(id); !done && j != nil && !j.Erasing && slices.Contains(states, j.State) {
			_, err := o.apply(tx, j)
			done = err == nil
		}
		if acted[id] = true; !done {
			delete(acted, id)
		}
	}
}

func (tx *txn) act(action Action, j *Job, by string, copyID store.ID) (store.ID, error) {
	if by != "" {
		by = " by " + Clip(by, MaxName)
	}
	switch action {
	case Cancel:
		if j.State.Ended() && j.State != Cancelled {
			return j.ID, Refuse(ErrState, "job %s has already ended as %s", Show(j.ID), StateName(j.State))
		}
		tx.cancel(j, "cancelled"+by)
	case Requeue:
		if j.State == Succeeded && !j.IsBatch {
			return tx.copyJob(j, copyID, "requeued"+by)
		}
		return j.ID, tx.requeue(j, "requeued"+by)
	case RunNow:
		if j.State != Scheduled && j.State != Retrying {
			return j.ID, Refuse(ErrState, "job %s is %s; only a scheduled or retrying job waits for a time", Show(j.ID), StateName(j.State))
		}
		j.NotBefore = 0
		tx.ready(j, "run now"+by)
	case Delete:
		j.Erasing, j.changed = true, true
		tx.forgetKeys(j)
		if tx.cancel(j, "deleted"+by); j.State.Ended() {
			j.kept, j.Due = true, tx.now
			tx.expire([]*Job{j})
		}
	}
	return j.ID, nil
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

// copyJob enqueues a job like j. Its parents come along, since its handler may
// read their results, but its batch and its schedule are done with it.
func (tx *txn) copyJob(j *Job, id store.ID, reason string) (store.ID, error) {
	if holder := tx.keyHolder(j); holder != none && holder != j.ID {
		return j.ID, Refuse(ErrState, "job %s holds the key of job %s", Show(holder), Show(j.ID))
	}
	c := &Job{Job: store.Job{ID: id, Lane: j.Lane, Priority: j.Priority, Args: tx.args(j)}}
	c.Labels = slices.DeleteFunc(slices.Clone(j.Labels), func(label string) bool {
		return label == BatchLabel(j.Batch) || label == ScheduleLabel+j.Schedule
	})
	c.Policy, c.CopyOf, c.Tick = j.Policy, j.ID, j.Tick
	c.UniqueKey, c.UniqueFor, c.DebounceKey = j.UniqueKey, j.UniqueFor, j.DebounceKey
	c.Aliases, c.LenientArgs = j.Aliases, j.LenientArgs
	c.Parents = slices.DeleteFunc(slices.Clone(j.Parents), func(p Parent) bool { return !p.Declared() })
	tx.retakeKeys(c)
	tx.add(c)
	tx.linkParents(c)
	tx.advance(c, reason)
	return id, nil
}

// finishErasing removes a deleted job now, where that needs no server. It stops
// at one whose handler has yet to return.
func (e *Engine) finishErasing(ctx context.Context, id store.ID) error {
	for more := true; more; {
		err := e.update(ctx, func(tx *txn) error {
			j := tx.job(id)
			switch more = j != nil && (j.Spreading || j.State.Ended()); {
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
