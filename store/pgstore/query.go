package pgstore

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/internal/query"
)

// labelReach is how many jobs one page of a query by label may look at.
const labelReach = 2000

var lastID = store.ID(bytes.Repeat([]byte{0xff}, len(store.ID{})))

// listing reads one page of a query. Its cursor is the first position not yet listed.
type listing struct {
	query.Query
	low, high query.Position // These bound what is left to list.
	jobRows
	bytes int // This is the size of the jobs read.
}

// add keeps no more rows once they are too large. The rest must still be received.
func (l *listing) add(r row) {
	l.bytes += len(r[11]) + len(r[12])
	if !query.TooLarge(l.bytes, l.MaxBytes) {
		l.jobRows.add(r)
	}
}

type lister = query.Lister

// JobsByID implements [store.Store].
func (o *operations) JobsByID(ctx context.Context, ids []store.ID, withArgs bool, maxBytes int) ([]store.Job, error) {
	var l listing
	l.MaxBytes = maxBytes
	if err := o.read(ctx, o.schema.call("jobs_by_id", l.add, column(ids, func(id *store.ID) pgtype.UUID { return uuid(*id) }), withArgs)); err != nil {
		return nil, err
	}
	if query.TooLarge(l.bytes, maxBytes) {
		return nil, store.ErrTooLarge
	}
	return l.jobs, nil
}

// Heads implements [store.Store].
func (o *operations) Heads(ctx context.Context) (heads []store.Head, err error) {
	counts, err := o.readCounts(ctx, true)
	if err != nil {
		return nil, err
	}
	args := append(streamArgs(withPrioritized(counts)), positionArg(query.Position{}), positionArg(query.Position{Time: store.EndOfTime, ID: lastID}))
	err = o.read(ctx, o.schema.call("first_jobs", func(r row) {
		heads = append(heads, store.Head{Lane: store.Lane{Queue: r.text(1), Kind: r.text(2)}, Since: r.time(9)})
	}, args...))
	return query.Heads(heads), err
}

func (o *operations) list(ctx context.Context, q query.Query) ([]store.Job, string, error) {
	q.Limit = min(max(q.Limit, 1), math.MaxInt32)
	l := &listing{Query: q, low: query.Position{Time: max(q.Since, 0)}, high: query.Position{Time: max(q.Until, 0), ID: lastID}}
	switch from, err := q.Start(); {
	case err != nil:
		return nil, "", fmt.Errorf("pgstore: %w", err)
	case from != nil && q.Order == store.Newest:
		l.high = *from
	case from != nil:
		l.low = *from
	case q.By == query.ByDue:
		l.low.Time = math.MinInt64
	}
	if err := o.fill(ctx, l); err != nil {
		return nil, "", err
	}
	if query.TooLarge(l.bytes, l.MaxBytes) {
		return nil, "", store.ErrTooLarge
	}
	jobs, cursor := l.page()
	return jobs, cursor, nil
}

func positionArg(p query.Position) []byte { return encodePosition(0, p.Time, p.ID) }

func (l *listing) positionOf(j store.Job) query.Position {
	switch l.By {
	case query.ByDue:
		return query.Position{Time: j.Due, ID: j.ID}
	case query.ByLabel:
		return query.Position{ID: j.ID}
	}
	return query.Position{Time: j.Changed, ID: j.ID}
}

// page cuts what was read down to a page.
func (l *listing) page() (jobs []store.Job, cursor string) {
	slices.SortFunc(l.jobs, func(a, b store.Job) int { return l.Compare(l.positionOf(a), l.positionOf(b)) })
	switch {
	case len(l.jobs) > l.Limit:
		return l.jobs[:l.Limit], l.positionOf(l.jobs[l.Limit]).Cursor()
	case len(l.notes) > 0: // The search stopped at a job, which starts the next page.
		stop := store.ID(l.notes[0])
		return slices.DeleteFunc(l.jobs, func(j store.Job) bool { return j.ID == stop }), query.Position{ID: stop}.Cursor()
	}
	return l.jobs, ""
}

// pageArgs asks for one job more than the page, to learn whether another follows.
func (l *listing) pageArgs() []any {
	return []any{l.Order == store.Newest, limitArg(l.Limit + 1), l.WithArgs}
}

func (l *listing) ownerAndLaneArgs() []any {
	return []any{uuid(l.Owner), uuid(cmp.Or(l.Owner, lastID)), l.Queues, l.Kinds}
}

func (o *operations) fill(ctx context.Context, l *listing) error {
	switch l.By {
	case query.ByChanged:
		return o.listByChange(ctx, l)
	case query.ByLabel:
		return o.listByLabel(ctx, l)
	}
	return o.read(ctx, o.schema.call("jobs_by_due", l.add,
		int64(l.low.Time), uuid(l.low.ID), int64(l.Until), limitArg(l.Limit+1), l.WithArgs))
}

func (o *operations) listByChange(ctx context.Context, l *listing) error {
	bounds := append([]any{positionArg(l.low), positionArg(l.high)}, l.pageArgs()...)
	if query.Allows(l.States, store.Running) {
		known, _ := o.bookmarks.countWriters()
		counts := []any{known.first, known.others}
		err := o.read(ctx, o.schema.call("running_jobs", l.add, slices.Concat(l.ownerAndLaneArgs(), bounds, counts)...))
		if err != nil || len(l.States) == 1 {
			return err
		}
	}
	counts, err := o.matchingStreams(ctx, l)
	if err != nil || len(counts) == 0 {
		return err
	}
	// A job that stopped running between the two reads is listed once.
	running := make(map[store.ID]bool, len(l.jobs))
	for _, j := range l.jobs {
		running[j.ID] = true
	}
	return o.read(ctx, o.schema.call("jobs_by_stream", func(r row) {
		if !running[r.id(0)] {
			l.add(r)
		}
	}, append(streamArgs(withPrioritized(counts)), bounds...)...))
}

// withPrioritized adds a stream for each Enqueued one. It has the lane's jobs
// whose priority is not zero, in order of time.
func withPrioritized(counts []streamCount) []streamCount {
	for _, c := range counts {
		if c.State == store.Enqueued {
			counts = append(counts, streamCount{stream: c.stream &^ stateBits})
		}
	}
	return counts
}

func (o *operations) listByLabel(ctx context.Context, l *listing) error {
	args := slices.Concat(
		[]any{l.Label, uuid(l.low.ID), uuid(l.high.ID), column(l.States, func(s *store.State) int16 { return int16(*s) })},
		l.ownerAndLaneArgs(), []any{int64(l.Since), int64(l.Until)}, l.pageArgs())
	err := o.read(ctx, o.schema.call("jobs_by_label", l.add, append(args, limitArg(max(labelReach, l.Limit+1)))...))
	if err != nil || len(l.notes) == 0 {
		return err
	}

	// The label is common and matches are rare. The other filters may leave fewer jobs to look at.
	counts, err := o.matchingStreams(ctx, l)
	candidates := 0
	for _, c := range counts {
		candidates += c.N
	}
	if err != nil || candidates > labelReach {
		return err
	}
	l.jobRows, l.bytes = jobRows{}, 0
	return o.read(ctx, o.schema.call("jobs_by_label_among", l.add, append(args, streamArgs(counts)...)...))
}

// matchingStreams leaves out Running, which has no streams in the index.
func (o *operations) matchingStreams(ctx context.Context, l *listing) ([]streamCount, error) {
	counts, err := o.readCounts(ctx, false)
	return slices.DeleteFunc(counts, func(c streamCount) bool {
		return c.State == store.Running || !l.Selects(c.State, c.Lane)
	}), err
}

func streamArgs(counts []streamCount) []any {
	return []any{
		column(counts, func(c *streamCount) int64 { return c.stream }),
		column(counts, func(c *streamCount) []byte { return blob(&c.head) }),
	}
}
