package search

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// heldAsOf reports whether j matched at s.AsOf. An unfinished job keeps changing state, so it
// usually needs only to have existed then. Two sorts of job must also have been in one of
// s.States: one that has ended since, and one that may have taken a worker or a slot that the
// action itself freed.
func (s *Query) heldAsOf(j *job.Job) bool {
	switch {
	case s.AsOf == 0:
		return true
	case j.Created > s.AsOf:
		return false
	case j.Changed <= s.AsOf:
		return true
	}
	then := job.Awaiting // as an unresolved job is, which has no history yet
	for _, e := range j.History.Events() {
		if e.Time <= s.AsOf {
			then = e.State
		}
	}
	if then.Ended() && j.State.Ended() {
		return false // it was requeued, and this end is a new one
	}
	movedUp := j.State == job.Running || j.State == job.Enqueued && (then == job.Throttled || then == job.Awaiting)
	return allows(s.States, then) || !j.State.Ended() && !movedUp
}

// ActWhere applies an action to the jobs that match s and allow it, at most
// s.Limit of them unless that is 0, and counts them.
//
// It acts on a job once. With s.AsOf, so do all calls with that time together.
func ActWhere(ctx context.Context, e *lifecycle.Engine, action lifecycle.Action, s Query, by txn.Actor) (n int, err error) {
	if err := e.CheckImported(ctx); err != nil {
		return 0, err
	}
	began, err := e.Now(ctx)
	if err != nil {
		return 0, err
	}
	most, done := cmp.Or(s.Limit, math.MaxInt), map[store.ID]bool{}
	applies := func(j *job.Job) bool {
		return slices.Contains(s.States, j.State) && s.heldAsOf(j) && !lifecycle.Underwent(j, action, s.AsOf)
	}
	walk := func(s Query) (err error) {
		for more := true; more && len(done) < most && err == nil; more = s.Cursor != "" {
			var found []*job.Job
			s.Limit, s.MaxScan = min(most-len(done), txn.Page), 0
			if found, s.Cursor, err = Find(ctx, e.DB, s); err == nil {
				found = slices.DeleteFunc(found, func(j *job.Job) bool { return done[j.ID] || lifecycle.Underwent(j, action, s.AsOf) })
				err = e.ActOnAll(ctx, action, found, by, applies, done)
			}
		}
		return err
	}
	err = walk(s)
	if !slices.ContainsFunc(s.States, func(state store.State) bool { return !state.Ended() }) || s.Cursor != "" || len(s.IDs) > 0 {
		return len(done), err
	}
	// An unfinished job that a server moved on during the walk may have slipped past it.
	s.AsOf = cmp.Or(s.AsOf, began)
	for before := -1; len(done) > before && err == nil; {
		before = len(done)
		err = walk(s)
	}
	return len(done), err
}
