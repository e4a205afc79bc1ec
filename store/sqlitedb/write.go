package sqlitedb

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/internal/query"
)

// maxInlineArgs is the most that is kept in a job's row, which SQLite writes
// anew at each change. Longer arguments are written once, in errand_args.
const maxInlineArgs = 1024

// Insert implements [store.Store].
func (o operations) Insert(ctx context.Context, jobs []store.Job) error {
	return o.writeJobs(ctx, func(w *jobWriter) error { return w.insert(jobs) })
}

// Commit implements [store.Store].
func (o operations) Commit(ctx context.Context, c store.Change) error {
	return o.writeJobs(ctx, func(w *jobWriter) error {
		if err := w.checkJobs(c.CheckJobs); err != nil {
			return err
		}
		if err := w.changeRecords(c); err != nil {
			return err
		}
		if err := w.delete(c.DeleteJobs); err != nil {
			return err
		}
		var fresh []store.Job
		for i := range c.PutJobs {
			if job := &c.PutJobs[i]; job.Version == 0 {
				fresh = append(fresh, *job)
			} else if err := w.update(job); err != nil {
				return err
			}
		}
		return w.insert(fresh)
	})
}

// Exchange implements [store.Store].
func (o operations) Exchange(ctx context.Context, x store.Exchange) (refused []store.ID, claimed []store.Job, err error) {
	err = o.writeJobs(ctx, func(w *jobWriter) (err error) {
		refused, claimed = nil, nil
		for i := range x.Put {
			if err := w.update(&x.Put[i]); errors.Is(err, store.ErrConflict) {
				refused = append(refused, x.Put[i].ID)
			} else if err != nil {
				return err
			}
		}
		claimed, err = w.claim(x)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	return refused, claimed, nil
}

// OR IGNORE and OR FAIL spare SQLite a journal for undoing half a statement.
const (
	insertJobs = `INSERT OR IGNORE INTO errand_jobs
		(id, lane, state, rank, changed, due, priority, version, claims, owner, labels, args, meta)
		VALUES {(?, ?, ?, ?, ?, ?, ?, 1, ?, ?, ?, ?, ?)}`
	updateJob = `UPDATE OR FAIL errand_jobs
		SET state = ?, rank = ?, changed = ?, due = ?, claims = ?, owner = ?, meta = ?, version = version + 1
		WHERE id = ? AND version = ?`
)

func (w *jobWriter) insert(jobs []store.Job) error {
	for i := range jobs {
		job := &jobs[i]
		if err := w.count(job.Lane, 0, job.State); err != nil {
			return err
		}
		if err := w.putLongArgs(job); err != nil {
			return err
		}
	}
	n, err := changeAll(w.session, insertJobs, jobs, func(args []any, j *store.Job) []any {
		return append(args, j.ID[:], w.lanes[j.Lane], int64(j.State), rank(j), int64(j.Changed), int64(j.Due),
			int64(j.Priority), int64(j.Claims), owner(j), labelLines(j), inlineArgs(j), j.Meta)
	})
	if err != nil || n != len(jobs) {
		return cmp.Or(err, store.ErrConflict)
	}
	_, err = changeAll(w.session, `INSERT OR IGNORE INTO errand_labels VALUES {(?, ?)}`, labelsOf(jobs),
		func(args []any, l *label) []any { return append(args, l.text, l.id[:]) })
	return err
}

// update writes nothing if it returns a conflict.
func (w *jobWriter) update(j *store.Job) error {
	n, err := w.change(updateJob,
		int64(j.State), rank(j), int64(j.Changed), int64(j.Due), int64(j.Claims), owner(j), j.Meta, j.ID[:], j.Version)
	if err != nil || n != 1 {
		return cmp.Or(err, store.ErrConflict)
	}
	if j.Args != nil {
		if err := w.replaceArgs(j); err != nil {
			return err
		}
	}
	return w.count(j.Lane, j.Was, j.State)
}

func (w *jobWriter) replaceArgs(j *store.Job) error {
	if err := w.exec(`UPDATE OR FAIL errand_jobs SET args = ? WHERE id = ?`, inlineArgs(j), j.ID[:]); err != nil {
		return err
	}
	if len(j.Args) <= maxInlineArgs {
		return w.exec(`DELETE FROM errand_args WHERE id = ?`, j.ID[:])
	}
	return w.putLongArgs(j)
}

func (w *jobWriter) putLongArgs(j *store.Job) error {
	if len(j.Args) <= maxInlineArgs {
		return nil
	}
	return w.exec(`INSERT INTO errand_args VALUES (?, ?)
		ON CONFLICT DO UPDATE SET args = excluded.args WHERE args != excluded.args`, j.ID[:], j.Args)
}

func (w *jobWriter) delete(jobs []store.Job) error {
	if err := w.checkJobs(jobs); err != nil {
		return err
	}
	for i := range jobs {
		if job := &jobs[i]; job.Version != 0 {
			if err := w.count(job.Lane, job.Was, 0); err != nil {
				return err
			}
		}
	}
	for _, l := range labelsOf(jobs) {
		if err := w.exec(`DELETE FROM errand_labels WHERE label = ? AND id = ?`, l.text, l.id[:]); err != nil {
			return err
		}
	}
	bindID := func(args []any, j *store.Job) []any { return append(args, j.ID[:]) }
	if _, err := changeAll(w.session, `DELETE FROM errand_args WHERE id IN ({?})`, jobs, bindID); err != nil {
		return err
	}
	_, err := changeAll(w.session, `DELETE FROM errand_jobs WHERE id IN ({?})`, jobs, bindID)
	return err
}

func (s *session) checkJobs(jobs []store.Job) error {
	return queryAll(s, `SELECT 1 FROM (VALUES {(?, ?)}) LEFT JOIN errand_jobs ON id = column1
		WHERE coalesce(version, 0) != column2`, jobs,
		func(args []any, j *store.Job) []any { return append(args, j.ID[:], j.Version) }, stale)
}

type label struct {
	text string
	id   *store.ID
}

func labelsOf(jobs []store.Job) (labels []label) {
	for i := range jobs {
		for _, text := range jobs[i].Labels {
			labels = append(labels, label{text, &jobs[i].ID})
		}
	}
	return labels
}

// nullIf returns the value of a column or a parameter, which may be NULL.
func nullIf[T any](null bool, value T) any {
	if null {
		return nil
	}
	return value
}

func rank(j *store.Job) int64     { return -int64(query.Rank(j)) }
func owner(j *store.Job) any      { return nullIf(j.Owner == store.ID{}, j.Owner[:]) }
func labelLines(j *store.Job) any { return nullIf(len(j.Labels) == 0, strings.Join(j.Labels, "\n")) }
func inlineArgs(j *store.Job) any { return nullIf(len(j.Args) > maxInlineArgs, j.Args) }
