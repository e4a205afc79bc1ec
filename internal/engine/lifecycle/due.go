package lifecycle

import (
	"context"
	"time"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// StuckPause is the wait when all that is due is locked, or taken by others.
const StuckPause = 5 * time.Millisecond

// A look reads several pages by cursor, since a database keeps the entries of fired
// jobs at the start of its index for a while, and each new look must pass them.
// On a slow store a look ends sooner, well within a server's patience.
const pagesPerLook, longestLook = 8, time.Second

// FireJobs acts on some of the jobs that are due. It returns when to look
// again, or zero if no job has a Due. It does nothing until one is overdue by patience.
func (e *Engine) FireJobs(ctx context.Context, patience time.Duration) (next store.Time, err error) {
	first, _, err := e.Store.DueJobs(ctx, store.EndOfTime, store.Page{Limit: 1})
	if err != nil || len(first) == 0 {
		return 0, err
	}
	now, err := e.Now(ctx)
	if err != nil || first[0].Due.Add(patience) > now {
		return first[0].Due.Add(patience), err
	}
	q, fired := store.Page{Limit: txn.Page}, 0
	for range pagesPerLook {
		var due []store.Job
		if due, q.Cursor, err = e.timers.Read(ctx, e.Store, txn.DueBy(now), q); err != nil {
			return 0, err
		}
		n, err := e.firePage(ctx, due)
		fired += n
		if err != nil {
			return 0, err
		}
		if q.Cursor == "" || e.Estimate().Sub(now) > longestLook {
			break
		}
	}
	if fired == 0 {
		return now.Add(StuckPause), nil
	}
	return now, nil
}

// firePage returns how many of the jobs were not locked or taken by others.
func (e *Engine) firePage(ctx context.Context, due []store.Job) (fired int, err error) {
	now, err := e.Now(ctx)
	if err != nil {
		return 0, err
	}
	var plain, related []store.Job
	offline := newScratch(now)
	defer offline.free()
	tx, j := &offline.tx, &offline.job
	for _, stored := range due {
		tx.Err = nil
		j.Load(stored)
		if !j.State.Ended() {
			tx.fire(j)
		}
		if j.Dirty && tx.Err == nil {
			plain = append(plain, j.Stored())
		} else {
			related = append(related, stored)
		}
	}
	// These go first, since an unresolved call may be meant for a debounced job that is due.
	left, failure := Each(ctx, e, func(tx *Tx, due []store.Job) { tx.fireAll(tx.reread(due)) }, splitStored(related)...)
	var refused []store.ID
	if len(plain) > 0 {
		if refused, _, err = e.Store.Exchange(ctx, store.Exchange{Put: plain, Now: now}); err != nil {
			return 0, err
		}
		e.Announce(plain)
	}
	return len(due) - len(refused) - len(left), failure
}

func (tx *Tx) fireAll(jobs []*job.Job) {
	var unresolved, ended []*job.Job
	for _, j := range jobs {
		if j.Unresolved {
			unresolved = append(unresolved, j)
		}
	}
	tx.prefetchDrafts(unresolved)
	for _, j := range jobs {
		switch {
		case j.Due == 0 || j.Due > tx.Now:
		case j.State.Ended():
			ended = append(ended, j)
		default:
			tx.fire(j)
		}
	}
	tx.expire(ended)
}

// fire moves on an unfinished job whose time has come.
func (tx *Tx) fire(j *job.Job) {
	switch due := j.Due; {
	case j.Damaged:
		tx.FailJob(j, damagedReason, "")
	case j.Unresolved:
		if tx.Online() {
			tx.resolve(j)
		}
	case tx.putBack(j):
	default:
		tx.ready(j, "")
		if j.State == job.Enqueued {
			j.Changed = due // However late the look, jobs run in the order of their times.
		}
	}
}
