package lifecycle

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"github.com/errand/errand/store"
)

// ActWhere applies an action to the jobs that match s and allow it, at most
// s.Limit of them unless that is 0, and counts them.
//
// It acts on a job once. With s.AsOf, so do all calls with that time together.
func (e *Engine) ActWhere(ctx context.Context, action Action, s Search, by Actor) (n int, err error) {
	if err := e.CheckImported(ctx); err != nil {
		return 0, err
	}
	most, done := cmp.Or(s.Limit, math.MaxInt), map[store.ID]bool{}
	began, err := e.Now(ctx)
	if err != nil {
		return 0, err
	}
	err = e.actOnce(ctx, action, s, by, most, done)
	if !slices.ContainsFunc(s.States, func(state store.State) bool { return !state.Ended() }) || s.Cursor != "" || len(s.IDs) > 0 {
		return len(done), err
	}
	// An unfinished job that a server moved on during the walk may have slipped past it.
	s.AsOf = cmp.Or(s.AsOf, began)
	for before := -1; len(done) > before && err == nil; {
		before = len(done)
		err = e.actOnce(ctx, action, s, by, most, done)
	}
	return len(done), err
}

// actOnce walks the jobs that match s once, and adds those that it acts on to done.
func (e *Engine) actOnce(ctx context.Context, action Action, s Search, by Actor, most int, done map[store.ID]bool) (err error) {
	for s.MaxScan = 0; len(done) < most; {
		var found []*Job
		s.Limit = min(most-len(done), page)
		if found, s.Cursor, err = e.Find(ctx, s); err != nil {
			return err
		}
		found = slices.DeleteFunc(found, func(j *Job) bool { return done[j.ID] || j.underwent(action, s.AsOf) })
		for len(found) > 0 && err == nil {
			o := newOrder(action, by)
			found, err = inRuns(ctx, e, found, (*Job).size, func(tx *txn, found []*Job) { o.applyToAll(tx, found, &s, done) })
			for _, j := range found {
				delete(done, j.ID)
			}
		}
		if err != nil || s.Cursor == "" {
			break
		}
	}
	return err
}

// applyToAll passes over jobs that have stopped matching since they were found.
func (o *order) applyToAll(tx *txn, found []*Job, s *Search, done map[store.ID]bool) {
	all := make([]store.ID, len(found))
	for i, j := range found {
		all[i] = j.ID
	}
	tx.jobsOf(all)
	for _, id := range all {
		acted, j := o.landed(tx, id) != none, tx.job(id)
		if !acted && j != nil && !j.Erasing && slices.Contains(s.States, j.State) && s.heldAsOf(j) && !j.underwent(o.action, s.AsOf) {
			_, err := o.apply(tx, j)
			acted = err == nil
		}
		if acted {
			done[id] = true
		} else {
			delete(done, id) // an earlier try may have added it
		}
	}
}

// heldAsOf reports whether j was there to be counted at s.AsOf. An unfinished job goes
// round and round, so it mostly needs only to have existed. But one must have been in one
// of the states if it has ended since, or a new failure would go with the old. So must one
// that may have moved up because of the action itself, into a worker or a slot that it freed.
func (s *Search) heldAsOf(j *Job) bool {
	switch {
	case s.AsOf == 0:
		return true
	case j.Created > s.AsOf:
		return false
	case j.Changed <= s.AsOf:
		return true
	}
	then := Awaiting // as an unresolved job is, which has no history yet
	for _, e := range j.history.decode() {
		if e.Time <= s.AsOf {
			then = e.State
		}
	}
	if then.Ended() && j.State.Ended() {
		return false // it was requeued, and this end is a new one
	}
	movedUp := j.State == Running || j.State == Enqueued && (then == Throttled || then == Awaiting)
	return allows(s.States, then) || !j.State.Ended() && !movedUp
}

// underwent reports whether an action has been applied to j after a time, unless that is zero.
func (j *Job) underwent(action Action, after store.Time) bool {
	switch {
	case action == Requeue && j.State != Succeeded && strings.HasPrefix(j.lastReason(), copiedDeed):
		return true // an edited copy has taken its place, and both must not run
	case after == 0 || action == Delete:
		return false
	case action == Cancel:
		return j.Cancelling != ""
	}
	return slices.ContainsFunc(j.history.decode(), func(e Event) bool {
		// Whatever has happened to a job that had ended, and has ended now, was a requeue.
		return e.Time > after && (action == Requeue || strings.HasPrefix(e.Reason, runNowDeed))
	})
}
