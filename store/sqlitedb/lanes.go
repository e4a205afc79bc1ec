package sqlitedb

import (
	"context"
	"database/sql"
	"errors"

	"github.com/errand/errand/store"
)

// Lanes implements [store.Store].
func (o operations) Lanes(ctx context.Context) ([]store.Lane, error) {
	return fetch(ctx, o, func(s *session) ([]store.Lane, error) {
		return collect(s, `SELECT queue, kind FROM errand_counts CROSS JOIN errand_lanes USING (lane) WHERE state = 1`, nil,
			func(rows *sql.Rows, l *store.Lane) error { return rows.Scan(&l.Queue, &l.Kind) })
	})
}

// Counts implements [store.Store].
func (o operations) Counts(ctx context.Context) ([]store.Count, error) {
	return fetch(ctx, o, func(s *session) ([]store.Count, error) {
		return collect(s, `SELECT queue, kind, state, n FROM errand_counts CROSS JOIN errand_lanes USING (lane) WHERE n > 0`, nil,
			func(rows *sql.Rows, c *store.Count) error { return rows.Scan(&c.Queue, &c.Kind, &c.State, &c.N) })
	})
}

// bucket is the jobs of one lane in one state.
type bucket struct {
	state store.State
	lane  int64
}

// jobWriter writes jobs in one transaction, and then their counts.
type jobWriter struct {
	*session
	lanes  map[store.Lane]int64
	deltas map[bucket]int64
	shrunk map[int64]bool // Jobs were deleted from these lanes.
}

func (o operations) writeJobs(ctx context.Context, fn func(*jobWriter) error) error {
	return o.write(ctx, func(s *session) error {
		w := &jobWriter{s, map[store.Lane]int64{}, map[bucket]int64{}, map[int64]bool{}}
		if err := fn(w); err != nil {
			return err
		}
		if err := w.writeCounts(); err != nil {
			return err
		}
		return w.dropEmptyLanes()
	})
}

// number returns the number that stands for l in other tables. It is looked up
// in each transaction, since the one that gave it out may have been rolled back.
func (w *jobWriter) number(l store.Lane) (int64, error) {
	if lane, ok := w.lanes[l]; ok {
		return lane, nil
	}
	var lane int64
	names := []any{l.Queue, l.Kind}
	err := w.row(`SELECT lane FROM errand_lanes WHERE queue = ? AND kind = ?`, names, &lane)
	if errors.Is(err, sql.ErrNoRows) {
		err = w.row(`INSERT INTO errand_lanes (queue, kind) VALUES (?, ?) RETURNING lane`, names, &lane)
	}
	w.lanes[l] = lane
	return lane, err
}

// count notes that a job moved between states, where 0 means that it is absent.
func (w *jobWriter) count(l store.Lane, from, to store.State) error {
	if from == to {
		return nil
	}
	lane, err := w.number(l)
	if from != 0 {
		w.deltas[bucket{from, lane}]--
	}
	if to != 0 {
		w.deltas[bucket{to, lane}]++
	} else {
		w.shrunk[lane] = true
	}
	return err
}

// writeCounts also drops the counts of empty buckets. It looks at the jobs to tell
// which are empty, so that a count that was changed from outside hides no job.
func (w *jobWriter) writeCounts() error {
	var changed, shrunk []bucket
	for b, delta := range w.deltas {
		if delta != 0 {
			changed = append(changed, b)
		}
		if delta < 0 {
			shrunk = append(shrunk, b)
		}
	}
	bind := func(args []any, b *bucket) []any { return append(args, int64(b.state), b.lane) }
	_, err := changeAll(w.session, `INSERT OR FAIL INTO errand_counts VALUES {(?, ?, ?)} ON CONFLICT DO UPDATE SET n = n + excluded.n`,
		changed, func(args []any, b *bucket) []any { return append(bind(args, b), w.deltas[*b]) })
	if err != nil {
		return err
	}
	var empty []bucket
	err = queryAll(w.session, `SELECT column1, column2 FROM (VALUES {(?, ?)})
		WHERE NOT EXISTS (SELECT 1 FROM errand_jobs WHERE state = column1 AND lane = column2)`, shrunk, bind,
		appendRows(&empty, func(rows *sql.Rows, b *bucket) error { return rows.Scan(&b.state, &b.lane) }))
	for _, b := range empty {
		if err == nil {
			err = w.exec(`DELETE FROM errand_counts WHERE state = ? AND lane = ?`, bind(nil, &b)...)
		}
	}
	return err
}

// dropEmptyLanes keeps short-lived queues from piling up. Naming each state lets
// SQLite seek in errand_jobs_order.
func (w *jobWriter) dropEmptyLanes() error {
	for lane := range w.shrunk {
		err := w.exec(`WITH RECURSIVE states (state) AS (SELECT 1 UNION ALL SELECT state + 1 FROM states WHERE state < ?)
			DELETE FROM errand_lanes WHERE lane = ? AND NOT EXISTS (
			SELECT 1 FROM states CROSS JOIN errand_jobs j INDEXED BY errand_jobs_order
			ON j.state = states.state AND j.lane = errand_lanes.lane)`, int64(store.MaxState), lane)
		if err != nil {
			return err
		}
	}
	return nil
}
