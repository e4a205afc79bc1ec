package sqlitedb

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math"

	"github.com/errand/errand/store"
)

// labelWork bounds the jobs that one page of a query by label looks at.
const labelWork = 2000

var errBadCursor = errors.New("the cursor is not one that this query gave")

// Jobs implements [store.Store].
func (o operations) Jobs(ctx context.Context, q store.Query) (jobs []store.Job, cursor string, err error) {
	after, err := base64.RawURLEncoding.DecodeString(q.Cursor)
	if err != nil || len(after) != 0 && len(after) != len(position{}) {
		return nil, "", explain(errBadCursor)
	}
	q.Limit = min(max(q.Limit, 1), math.MaxInt32-1)
	q.Until = cmp.Or(q.Until, store.EndOfTime)
	var l listing
	err = o.read(ctx, func(s *session) error {
		l = listing{session: s, Query: q, after: after}
		switch {
		case len(q.IDs) > 0:
			return l.byID()
		case q.Heads:
			return l.heads()
		case q.Order == store.Soonest:
			return l.byDue()
		case q.Label != "":
			return l.byLabel()
		default:
			return l.byChanged()
		}
	})
	if err != nil {
		return nil, "", err
	}
	return l.jobs, base64.RawURLEncoding.EncodeToString(l.next), nil
}

// position is a place in an order: a job's ID, or a time and a row's number.
type position = [16]byte

// listing reads one page of a query.
type listing struct {
	*session
	store.Query
	after, next []byte // positions, or empty at either end
	jobs        []store.Job
	bytes       int     // of jobs
	lastSeq     integer // the row of the last of jobs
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
		if l.Exceeded(l.bytes) {
			return store.ErrTooLarge
		}
		return nil
	}
}

func (l *listing) lastPosition() []byte {
	j := &l.jobs[len(l.jobs)-1]
	at := j.Changed
	if l.Order == store.Soonest {
		at = j.Due
	} else if l.Label != "" {
		return bytes.Clone(j.ID[:])
	}
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(at)), uint64(l.lastSeq))
}

// byTime fills the page from query, which takes a condition on column, its two
// parameters and a limit. The jobs that tie with the cursor get a query of
// their own: SQLite cannot seek to a time and a row at once, and would pass
// over every earlier job of a bulk insert.
func (l *listing) byTime(column string, query func(condition string, args ...any) error) error {
	since, until := int64(l.Since), int64(l.Until)
	if len(l.after) > 0 {
		at, seq := int64(binary.BigEndian.Uint64(l.after)), int64(binary.BigEndian.Uint64(l.after[8:]))
		if since <= at && at <= until {
			after, _, _ := l.direction()
			if err := query(column+` = `+integerParam+` AND seq`+after+`?`, at, seq, l.Limit+1); err != nil || l.next != nil {
				return err
			}
		}
		if l.Order == store.Newest {
			until = min(until, at-1)
		} else {
			since = max(since, at+1)
		}
	}
	return query(column+` BETWEEN `+integerParam+` AND `+integerParam, since, until, l.Limit+1-len(l.jobs))
}

// direction returns the SQL for "comes after", for its opposite, and for the order.
func (l *listing) direction() (after, notAfter, order string) {
	if l.Order == store.Newest {
		return " < ", " >= ", " DESC"
	}
	return " > ", " <= ", ""
}

func (l *listing) fill(text string, args ...any) error {
	return l.each(statement{text: text}, args, l.receiver())
}

func (l *listing) byID() error {
	l.Limit = math.MaxInt
	l.jobs = make([]store.Job, 0, len(l.IDs))
	return queryAll(l.session, l.columns()+`(VALUES {(?)}) CROSS JOIN errand_jobs j ON id = column1`+joinLanes, l.IDs,
		func(args []any, id *store.ID) []any { return append(args, id[:]) }, l.receiver())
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

func oneOf[T string | int64](values []T) any {
	if len(values) == 0 {
		return nil
	}
	return jsonArray(values)
}

// ofOwner is a condition with one parameter, l.Owner.
func (l *listing) ofOwner() string {
	if l.Owner == (store.ID{}) {
		return ` AND ? IS NOT NULL`
	}
	return ` AND owner = ?`
}

func (l *listing) heads() error {
	l.Limit, l.States = math.MaxInt, []store.State{store.Enqueued}
	return l.fill(withRuns+l.columns()+`runs CROSS JOIN errand_jobs j ON j.seq = (
		SELECT seq FROM errand_jobs h INDEXED BY errand_jobs_order
		WHERE h.state = runs.state AND h.lane = runs.lane AND h.rank = runs.rank ORDER BY changed LIMIT 1
	)`+joinLanes, l.filter()...)
}

// byChanged merges the runs. SQLite leaves each at its first job that does
// not make the page, so the work grows with the runs and not with the jobs.
func (l *listing) byChanged() error {
	_, _, order := l.direction()
	orderBy := ` ORDER BY j.changed` + order + `, j.seq` + order
	return l.byTime("changed", func(condition string, args ...any) error {
		return l.fill(withRuns+l.columns()+`errand_jobs j`+joinLanes+`WHERE j.seq IN (
			SELECT seq FROM `+jobsOfRuns+l.ofOwner()+` WHERE `+condition+orderBy+limit+`)`+orderBy,
			append(l.filter(l.Owner[:]), args...)...)
	})
}

// byLabel walks the label's jobs, or the rest of the filter's if those are
// few. If both are many, it may end a page early.
func (l *listing) byLabel() error {
	after, notAfter, order := l.direction()
	lowest, highest := []byte{}, bytes.Repeat([]byte{0xff}, len(position{})+1)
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
				SELECT seq FROM `+jobsOfRuns+inTime+l.ofOwner()+` AND id`+after+`?
				AND EXISTS (SELECT 1 FROM errand_labels l WHERE label = ? AND l.id = j.id) ORDER BY id`+order+limit+`) ORDER BY j.id`+order,
				l.filter(int64(l.Since), int64(l.Until), l.Owner[:], from, l.Label, l.Limit+1)...)
		}
		to, l.next = stop, stop
	}
	return l.fill(l.columns()+`errand_labels l CROSS JOIN errand_jobs j INDEXED BY errand_jobs_id ON j.id = l.id`+joinLanes+`
		WHERE `+inBuckets+` AND changed BETWEEN ? AND ?`+l.ofOwner()+`
		AND label = ? AND l.id`+after+`? AND l.id`+notAfter+`? ORDER BY l.id`+order+limit,
		l.filter(int64(l.Since), int64(l.Until), l.Owner[:], l.Label, from, to, l.Limit+1)...)
}
