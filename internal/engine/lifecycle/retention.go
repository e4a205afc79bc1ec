package lifecycle

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/errand/errand/store"
)

const (
	// shortestKeep is the age below which no job is removed to make room.
	shortestKeep = time.Minute
	// scheduleRuns is how many runs of a schedule are kept whatever their age.
	scheduleRuns = 50
)

// countedStates are those of the jobs that a retention's Count is about. Void jobs go only by age.
var countedStates = []store.State{Succeeded, Cancelled, Skipped}

// Sweep removes the ended jobs and the logs that r no longer covers.
func (e *Engine) Sweep(ctx context.Context, r Retention) error {
	// A full store may take no mark of its clock, and needs the sweep all the more.
	clock, err := e.mendClockStep(ctx)
	return errors.Join(err, e.sweep(ctx, r, clock))
}

func (e *Engine) sweep(ctx context.Context, r Retention, clock clockMark) error {
	now, err := e.Now(ctx)
	if err != nil {
		return err
	}
	// Jobs that ended by a fast clock are at least as old as its step back, and so go first.
	sweepOlderThan := func(age time.Duration, keep int) error {
		if clock.SteppedBack != 0 && now.Sub(clock.SteppedBack) >= age {
			if err := e.sweepBetween(ctx, now.Add(clockSlack), 0, keep); err != nil {
				return err
			}
		}
		return e.sweepBetween(ctx, 0, max(1, now.Add(-age)), keep)
	}
	if err := sweepOlderThan(r.Age, 0); err != nil {
		return err
	}
	excess, err := e.excess(ctx, r.Count)
	if err == nil && excess > 0 {
		err = sweepOlderThan(shortestKeep, r.Count)
	}
	for more := true; more && err == nil; {
		more, err = e.trimLogs(ctx, r.LogBytes)
	}
	if err != nil {
		return err
	}
	return e.foldLogSize(ctx)
}

// excess returns how many jobs a sweep may take and still leave keep.
func (e *Engine) excess(ctx context.Context, keep int) (int, error) {
	counts, err := e.Store.Counts(ctx)
	n := -keep
	for _, c := range counts {
		if slices.Contains(countedStates, c.State) {
			n += c.N
		}
	}
	return max(0, n), err
}

// sweepBetween expires the jobs that ended within a span, oldest first, down to keep jobs.
func (e *Engine) sweepBetween(ctx context.Context, since, until store.Time, keep int) error {
	q := Query{States: countedStates, Since: since, Until: until, Order: store.Oldest, Limit: page}
	if keep == 0 {
		q.States = append(slices.Clip(q.States), Skipped|voidBit)
	}
	for {
		found, cursor, err := e.sweeps.Read(ctx, e.Store, q)
		// The count follows the read, so that what another server sweeps meanwhile
		// is either out of the count or spoils the commit.
		if err == nil && keep > 0 && len(found) > 0 {
			var excess int
			excess, err = e.excess(ctx, keep)
			if excess <= len(found) {
				found, cursor = found[:excess], ""
			}
		}
		if err != nil {
			return err
		}
		err = e.try(ctx, 1, nil, func(tx *txn) error {
			if tx.repeat {
				return nil // a reply was lost; the next sweep sees what is left
			}
			for _, stored := range found {
				tx.adopt(stored)
			}
			tx.expire(tx.jobsOf(ids(found)))
			return nil
		})
		if isConflict(err) {
			return nil // another server is sweeping
		}
		q.Cursor = cursor
		if err != nil || cursor == "" {
			return err
		}
	}
}

// expire erases ended jobs whose time is up, and sets a later look for those
// that are still needed.
func (tx *txn) expire(jobs []*Job) {
	needs := needs{tx: tx, known: map[store.ID]bool{}, newest: map[series][]store.ID{}}
	for _, j := range jobs {
		switch {
		case j.Spreading || slices.Contains(tx.moved, j):
			j.kept, j.Due, j.changed = true, tx.now.Add(time.Second), true
		case !j.Erasing && needs.needed(j):
			// The longer it has been needed, the longer it is likely to be.
			wait := min(max(tx.now.Sub(j.Changed).Abs()/4, time.Second), 24*time.Hour)
			j.kept, j.Due, j.changed = true, tx.now.Add(wait), true
		case !tx.erase(j):
			j.kept, j.Due, j.changed = true, tx.now, true
		}
	}
}

// erase deletes j and all that is its own, or as much as fits in this txn.
func (tx *txn) erase(j *Job) (done bool) {
	if j.IsBatch && j.Erasing && !tx.eraseMembers(j) {
		return false
	}
	if j.HasChildren {
		if tx.spent >= maxWrite {
			return false
		}
		edges := tx.scan(edgePrefix(j.ID), "", page)
		tx.spent += len(edges) + 1
		if len(edges) == page {
			for _, edge := range edges {
				tx.deletePrefix(edge.Key, false)
			}
			return false
		}
	}
	if j.HasChildren || j.HasSteps {
		tx.deletePrefix(jobPrefix(j.ID), false)
	}
	tx.dropLog(j)
	for _, p := range j.Parents {
		tx.deletePrefix(edgeKey(p.ID, j.ID), false)
	}
	j.deleted = true
	return true
}

func (tx *txn) eraseMembers(batch *Job) (done bool) {
	if tx.spent >= page {
		return false
	}
	members, cursor := tx.members(batch, "", page-tx.spent)
	done = cursor == ""
	// The budget is spent as members go, so that some is left for a nested batch.
	for _, j := range members {
		if tx.spent >= page {
			return false
		}
		j.Erasing = true
		tx.forgetKeys(j)
		tx.expire([]*Job{j})
		done = done && j.deleted
		tx.spent++
	}
	tx.spent += scanCost
	return done
}

// needs answers whether ended jobs are still needed, and remembers what many share.
// Its reads guard nothing: a job that gains a child is rewritten, and so is safe.
type needs struct {
	tx     *txn
	known  map[store.ID]bool
	newest map[series][]store.ID
}

// series is the newest n jobs with a label.
type series struct {
	label string
	n     int
}

// mayRun reports whether a job is unfinished, or failed and may be requeued.
func mayRun(j *Job) bool { return j != nil && (!j.State.Ended() || j.State == Failed) }

func (n *needs) needed(j *Job) bool {
	skipper := n.tx.peek(j.SkippedBy)
	return skipper != nil && skipper.State != Succeeded ||
		j.void && n.tx.peek(j.DuplicateOf) != nil ||
		(j.HasChildren || j.Batch != none) && n.neededByOthers(j) ||
		j.KeepLast > 0 && n.among(j, series{kindLabel + j.Kind, j.KeepLast}) ||
		j.Schedule != "" && n.among(j, series{ScheduleLabel + j.Schedule, scheduleRuns}) && n.tx.hasSchedule(j.Schedule)
}

// neededByOthers reports whether a job that may run has j as a parent or a
// member, or the same holds for a batch around j.
func (n *needs) neededByOthers(j *Job) bool {
	needed, ok := n.known[j.ID]
	if ok {
		return needed
	}
	for after := ""; j.HasChildren && !needed; {
		edges := n.tx.scan(edgePrefix(j.ID), after, page)
		children := make([]store.ID, len(edges))
		for i, edge := range edges {
			children[i], after = idAtEnd(edge.Key), edge.Key
		}
		var found []store.Job
		if len(children) > 0 {
			found, _ = n.tx.query(Query{IDs: children})
		}
		needed = slices.ContainsFunc(found, func(stored store.Job) bool {
			child := Load(stored)
			return mayRun(child) && slices.ContainsFunc(child.Parents, func(p Parent) bool {
				return p.ID == j.ID && p.When != OnTurn
			})
		})
		if len(edges) < page {
			break
		}
	}
	if outer := n.tx.peek(j.Batch); !needed && outer != nil {
		needed = mayRun(outer) || n.neededByOthers(outer)
	}
	n.known[j.ID] = needed
	return needed
}

func (n *needs) among(j *Job, s series) bool {
	newest, ok := n.newest[s]
	if !ok {
		for q := (Query{Label: s.label, Limit: s.n}); q.Limit > 0; q.Limit = s.n - len(newest) {
			var found []store.Job
			found, q.Cursor = n.tx.query(q)
			found = slices.DeleteFunc(found, func(j store.Job) bool { return IsVoid(j.State) })
			newest = append(newest, ids(found)...)
			if q.Cursor == "" {
				break
			}
		}
		n.newest[s] = newest
	}
	return slices.Contains(newest, j.ID)
}
