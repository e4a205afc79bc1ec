package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/store"
)

func isConflict(err error) bool { return errors.Is(err, store.ErrConflict) }

// pagesPerLook are read by cursor, since a database keeps the entries of fired
// jobs at the start of its index for a while, and each look must pass them.
// On a slow store a look ends sooner, well within a server's patience.
const pagesPerLook, longestLook = 8, time.Second

// FireJobs acts on some of the jobs that are due. It returns when to look
// again, or zero if no job has a Due.
func (e *Engine) FireJobs(ctx context.Context) (next store.Time, err error) {
	first, _, err := e.Store.DueJobs(ctx, store.EndOfTime, store.Page{Limit: 1})
	if err != nil || len(first) == 0 {
		return 0, err
	}
	now, err := e.Now(ctx)
	if err != nil || first[0].Due > now {
		return first[0].Due, err
	}
	q, fired := Query{ByDue: true, Until: now, Limit: page}, 0
	for range pagesPerLook {
		var due []store.Job
		if due, q.Cursor, err = e.timers.Read(ctx, e.Store, q); err != nil {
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
		return now.Add(stuckPause), nil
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
	j := new(Job)
	for _, stored := range due {
		tx := txn{now: now}
		j.Load(stored)
		if !j.State.Ended() {
			tx.fire(j)
		}
		if j.changed && tx.err == nil {
			plain = append(plain, j.stored())
		} else {
			related = append(related, stored)
		}
	}
	stuck := 0
	if len(plain) > 0 {
		refused, _, err := e.Store.Exchange(ctx, store.Exchange{Put: plain, Now: now})
		if err != nil {
			return 0, err
		}
		stuck = len(refused)
		e.Announce(plain)
	}
	left, err := inRuns(ctx, e, related, storedSize, func(tx *txn, due []store.Job) {
		if !tx.repeat {
			for _, stored := range due {
				tx.adopt(stored)
			}
		}
		tx.fireAll(tx.jobsOf(ids(due)))
	})
	return len(due) - stuck - len(left), err
}

// stuckPause is the wait when all that is due is locked, or taken by others.
const stuckPause = 5 * time.Millisecond

func storedSize(j store.Job) (items, bytes int) { return 1, len(j.Meta) }

func (tx *txn) fireAll(jobs []*Job) {
	var unresolved, ended []*Job
	for _, j := range jobs {
		if j.Unresolved {
			unresolved = append(unresolved, j)
		}
	}
	tx.prefetchDrafts(unresolved)
	for _, j := range jobs {
		switch {
		case j.Due == 0 || j.Due > tx.now:
		case j.State.Ended():
			ended = append(ended, j)
		default:
			tx.fire(j)
		}
	}
	tx.expire(ended)
}

// fire moves on an unfinished job whose time has come.
func (tx *txn) fire(j *Job) {
	switch due := j.Due; {
	case j.Damaged:
		tx.failJob(j, damagedReason, "")
	case j.Unresolved:
		if tx.online() {
			tx.resolve(j)
		}
	case tx.putBack(j):
	default:
		tx.ready(j, "")
		if j.State == Enqueued {
			j.Changed = due // however late the look, jobs run in the order of their times
		}
	}
}

// FireRecords is FireJobs for records: schedules, follow-ups, gates and expiries.
func (e *Engine) FireRecords(ctx context.Context) (next store.Time, err error) {
	first, err := e.Store.DueRecords(ctx, store.EndOfTime, 1)
	if err != nil || len(first) == 0 {
		return 0, err
	}
	now, err := e.Now(ctx)
	if err != nil || first[0].Due > now {
		return first[0].Due, err
	}
	due, err := e.Store.DueRecords(ctx, now, page/2)
	if err != nil {
		return 0, err
	}

	// Ticks go first, and the records that can fill a write get one each.
	var ticks, light []store.Record
	var groups [][]store.Record
	for _, r := range due {
		switch {
		case strings.HasPrefix(r.Key, schedulePrefix):
			ticks = append(ticks, r)
		case strings.HasPrefix(r.Key, stagePrefix):
			groups = append(groups, []store.Record{r})
		default:
			light = append(light, r)
		}
	}
	stuck := 0
	for _, group := range slices.Concat(slices.Collect(slices.Chunk(ticks, 100)), [][]store.Record{light}, groups) {
		left, failure := updateEach(ctx, e, group, (*txn).fireRecords)
		if errors.Is(failure, errDamaged) {
			left, failure = nil, e.fireSingly(ctx, left)
		}
		stuck, err = stuck+len(left), errors.Join(err, failure)
	}
	if stuck == len(due) {
		return now.Add(stuckPause), err
	}
	return now, err
}

// putOff is how long a record that this version cannot act on is left alone.
const putOff = time.Minute

// fireSingly keeps a damaged record from holding up those due with it.
func (e *Engine) fireSingly(ctx context.Context, due []store.Record) (err error) {
	for i, r := range due {
		_, failure := updateEach(ctx, e, due[i:i+1], (*txn).fireRecords)
		if errors.Is(failure, errDamaged) {
			failure = errors.Join(fmt.Errorf("record %q is put off: %w", r.Key, failure), e.update(ctx, func(tx *txn) error {
				if r := tx.record(r.Key); r.exists {
					r.put(r.Value, tx.now.Add(putOff))
				}
				return nil
			}))
		}
		err = errors.Join(err, failure)
	}
	return err
}

func (tx *txn) fireRecords(due []store.Record) {
	keys := make([]string, len(due))
	for i, r := range due {
		keys[i] = r.Key
		if !tx.repeat {
			tx.adoptRecord(r)
		}
	}
	tx.loadRecords(keys...)
	var ticks []string
	var idempotency []*record
	for _, key := range keys {
		r := tx.record(key)
		if !r.exists || r.Due == 0 || r.Due > tx.now {
			continue
		}
		switch class, _, _ := strings.Cut(key, "/"); class + "/" {
		case schedulePrefix:
			ticks = append(ticks, key)
		case followUpPrefix:
			tx.resumeFollowUp(key)
		case stagePrefix:
			tx.resumeStage(key)
		case limitPrefix, ratePrefix:
			tx.gate(key)
		case idempotencyPrefix:
			idempotency = append(idempotency, r)
		case uniquePrefix, ExpiringPrefix:
			r.delete()
		default:
			r.put(r.Value, tx.now.Add(putOff)) // a later version's
		}
	}
	tx.tickAll(ticks)
	tx.expireIdempotency(idempotency)
}

// ExpiringPrefix starts the keys of records that are deleted when they are due.
const ExpiringPrefix = "expiring/"
