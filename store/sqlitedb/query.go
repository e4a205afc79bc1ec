package sqlitedb

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/internal/query"
)

// labelWork bounds the jobs that one page of a query by label looks at.
const labelWork = 2000

var errBadCursor = errors.New("the cursor is not one that this query gave")

type lister = query.Lister

// JobsByID implements [store.Store].
func (o operations) JobsByID(ctx context.Context, ids []store.ID, withArgs bool, maxBytes int) ([]store.Job, error) {
	return fetch(ctx, o, func(s *session) ([]store.Job, error) {
		l := listing{session: s, jobs: make([]store.Job, 0, len(ids))}
		l.Page = store.Page{Limit: math.MaxInt, WithArgs: withArgs, MaxBytes: maxBytes}
		err := queryAll(s, l.columns()+`(VALUES {(?)}) CROSS JOIN errand_jobs j ON id = column1`+joinLanes, ids,
			func(args []any, id *store.ID) []any { return append(args, id[:]) }, l.receiver())
		return l.jobs, err
	})
}

// Heads implements [store.Store].
func (o operations) Heads(ctx context.Context) ([]store.Head, error) {
	return fetch(ctx, o, func(s *session) ([]store.Head, error) {
		return collect(s, withRuns+`SELECT queue, kind, min((
			SELECT min(changed) FROM errand_jobs j INDEXED BY errand_jobs_order
			WHERE j.state = runs.state AND j.lane = runs.lane AND j.rank = runs.rank
		)) FROM runs CROSS JOIN errand_lanes USING (lane) WHERE rank IS NOT NULL GROUP BY lane`, []any{"[1]", nil, nil},
			func(rows *sql.Rows, h *store.Head) error { return rows.Scan(&h.Queue, &h.Kind, &h.Since) })
	})
}

func (o operations) list(ctx context.Context, q query.Query) ([]store.Job, string, error) {
	after, err := base64.RawURLEncoding.DecodeString(q.Cursor)
	if err != nil || len(after) != 0 && len(after) != positionSize {
		return nil, "", explain(errBadCursor)
	}
	q.Limit = min(max(q.Limit, 1), math.MaxInt32-1)
	var l listing
	err = o.read(ctx, func(s *session) error {
		l = listing{session: s, Query: q, after: after}
		switch q.By {
		case query.ByLabel:
			return l.byLabel()
		case query.ByDue:
			return l.byDue()
		}
		return l.byChanged()
	})
	if err != nil {
		return nil, "", err
	}
	return l.jobs, base64.RawURLEncoding.EncodeToString(l.next), nil
}

// A position in an order is a job's ID, or a time and a row's number.
const positionSize = 16

// listing reads one page of a query.
type listing struct {
	*session
	query.Query
	after, next []byte // These are positions, or are empty at either end of the listing.
	jobs        []store.Job
	bytes       int   // This is the size of jobs.
	lastSeq     int64 // This is the row's number of the last of jobs.
}

// columns starts a query whose rows are for receiver. It reads errand_jobs as j.
func (l *listing) columns() string {
	args := "NULL"
	if l.WithArgs {
		args = argsColumn
	}
	return `SELECT j.seq, j.id, queue, kind, j.state, j.changed, due, priority, version, claims, owner, labels, ` + args + `, meta FROM `
}

const joinLanes = ` CROSS JOIN errand_lanes ON errand_lanes.lane = j.lane `

// receiver returns a visitor that fills the page. A row past its end shows
// that there is a next one.
func (l *listing) receiver() func(*sql.Rows) error {
	var r jobRow
	var lane store.Lane
	dest := []any{&r.seq, &r.id, &lane.Queue, &lane.Kind, &r.state, &r.changed, &r.due, &r.priority, &r.version, &r.claims,
		&r.owner, &r.labels, &r.args, &r.meta}
	return func(rows *sql.Rows) error {
		if len(l.jobs) == l.Limit {
			l.next = l.lastPosition()
			return nil
		}
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		l.jobs, l.lastSeq = append(l.jobs, r.job(lane, l.WithArgs)), r.seq
		l.bytes += l.jobs[len(l.jobs)-1].Size()
		if query.TooLarge(l.bytes, l.MaxBytes) {
			return store.ErrTooLarge
		}
		return nil
	}
}

func (l *listing) lastPosition() []byte {
	j := &l.jobs[len(l.jobs)-1]
	at := j.Changed
	switch l.By {
	case query.ByDue:
		at = j.Due
	case query.ByLabel:
		return bytes.Clone(j.ID[:])
	}
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(at)), uint64(l.lastSeq))
}

// byTime fills the page from read, which takes a condition on column, its two
// parameters and a limit. The jobs that tie with the cursor get a query of
// their own: SQLite cannot seek to a time and a row at once, and would pass
// over every earlier job of a bulk insert.
func (l *listing) byTime(column string, read func(condition string, args ...any) error) error {
	since, until := int64(l.Since), int64(l.Until)
	if len(l.after) > 0 {
		at, seq := int64(binary.BigEndian.Uint64(l.after)), int64(binary.BigEndian.Uint64(l.after[8:]))
		if since <= at && at <= until {
			after, _, _ := l.direction()
			if err := read(column+` = `+integerParam+` AND seq`+after+`?`, at, seq, l.Limit+1); err != nil || l.next != nil {
				return err
			}
		}
		if l.Order == store.Newest {
			until = min(until, at-1)
		} else {
			since = max(since, at+1)
		}
	}
	return read(column+` BETWEEN `+integerParam+` AND `+integerParam, since, until, l.Limit+1-len(l.jobs))
}

// direction returns the SQL for "comes after", for its opposite, and for the order.
func (l *listing) direction() (after, notAfter, order string) {
	if l.Order == store.Newest {
		return " < ", " >= ", " DESC"
	}
	return " > ", " <= ", ""
}

func (l *listing) fill(text string, args ...any) error {
	return l.each(text, args, l.receiver())
}

func (l *listing) byDue() error {
	return l.byTime("due", func(condition string, args ...any) error {
		return l.fill(l.columns()+`errand_jobs j INDEXED BY errand_jobs_due`+joinLanes+`
			WHERE due != 0 AND `+condition+` ORDER BY due, seq`+limit, args...)
	})
}

// inBuckets is the condition on states and lanes, with the values of l.filter.
const inBuckets = `(?1 IS NULL OR state IN (SELECT value FROM json_each(?1)))
	AND (?2 IS NULL OR queue IN (SELECT value FROM json_each(?2)))
	AND (?3 IS NULL OR kind IN (SELECT value FROM json_each(?3)))`

// withRuns lists the stretches of errand_jobs_order that match. Each is in
// order of Changed: a bucket, or for Enqueued jobs, one priority in a bucket.
const withRuns = `WITH RECURSIVE runs (state, lane, rank) AS (
	SELECT state, lane, (SELECT min(rank) FROM errand_jobs j WHERE j.state = c.state AND j.lane = c.lane)
	FROM errand_counts c CROSS JOIN errand_lanes USING (lane) WHERE ` + inBuckets + `
	UNION ALL
	SELECT state, lane, (SELECT min(rank) FROM errand_jobs j WHERE j.state = 1 AND j.lane = runs.lane AND j.rank > runs.rank)
	FROM runs WHERE state = 1 AND rank IS NOT NULL
) `

const jobsOfRuns = `runs CROSS JOIN errand_jobs j INDEXED BY errand_jobs_order
	ON j.state = runs.state AND j.lane = runs.lane AND j.rank = runs.rank `

// filter returns the parameters of inBuckets, followed by more.
func (l *listing) filter(more ...any) []any {
	states := make([]int64, len(l.States))
	for i, state := range l.States {
		states[i] = int64(state)
	}
	return append([]any{oneOf(states), oneOf(l.Queues), oneOf(l.Kinds)}, more...)
}

func oneOf[T string | int64](values []T) any { return nullIf(len(values) == 0, jsonArray(values)) }

// byChanged merges the runs. SQLite leaves each at its first job that does
// not make the page, so the work grows with the runs and not with the jobs.
func (l *listing) byChanged() error {
	_, _, order := l.direction()
	orderBy := ` ORDER BY j.changed` + order + `, j.seq` + order
	ofOwner := ` AND owner = ?`
	if l.Owner == (store.ID{}) {
		ofOwner = ` AND ? IS NOT NULL`
	}
	return l.byTime("changed", func(condition string, args ...any) error {
		return l.fill(withRuns+l.columns()+`errand_jobs j`+joinLanes+`WHERE j.seq IN (
			SELECT seq FROM `+jobsOfRuns+ofOwner+` WHERE `+condition+orderBy+limit+`)`+orderBy,
			append(l.filter(l.Owner[:]), args...)...)
	})
}

// byLabel walks the label's jobs. If the label has many and the filter matches
// few, it walks the filter's instead. If both are many, it may end a page early.
func (l *listing) byLabel() error {
	after, notAfter, order := l.direction()
	lowest, highest := []byte{}, bytes.Repeat([]byte{0xff}, positionSize+1)
	from, to := lowest, highest
	if l.Order == store.Newest {
		from, to = highest, lowest
	}
	if len(l.after) > 0 {
		from = l.after
	}

	var stop []byte
	err := l.row(`SELECT id FROM errand_labels WHERE label = ? AND id`+after+`? ORDER BY id`+order+` LIMIT 1 OFFSET ?`,
		[]any{l.Label, from, labelWork}, &stop)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	if stop != nil {
		const inTime = `WHERE changed BETWEEN ? AND ?`
		var matches int
		err := l.row(withRuns+`SELECT count(*) FROM (SELECT 1 FROM `+jobsOfRuns+inTime+limit+`)`,
			l.filter(int64(l.Since), int64(l.Until), labelWork), &matches)
		if err != nil {
			return err
		}
		if matches < labelWork {
			return l.fill(withRuns+l.columns()+`errand_jobs j`+joinLanes+`WHERE j.seq IN (
				SELECT seq FROM `+jobsOfRuns+inTime+` AND id`+after+`?
				AND EXISTS (SELECT 1 FROM errand_labels l WHERE label = ? AND l.id = j.id) ORDER BY id`+order+limit+`) ORDER BY j.id`+order,
				l.filter(int64(l.Since), int64(l.Until), from, l.Label, l.Limit+1)...)
		}
		to, l.next = stop, stop
	}
	return l.fill(l.columns()+`errand_labels l CROSS JOIN errand_jobs j INDEXED BY errand_jobs_id ON j.id = l.id`+joinLanes+`
		WHERE `+inBuckets+` AND changed BETWEEN ? AND ?
		AND label = ? AND l.id`+after+`? AND l.id`+notAfter+`? ORDER BY l.id`+order+limit,
		l.filter(int64(l.Since), int64(l.Until), l.Label, from, to, l.Limit+1)...)
}
