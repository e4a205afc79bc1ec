package pgstore

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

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

// JobsByID implements [store.Store].
func (o *operations) JobsByID(ctx context.Context, ids []store.ID, withArgs bool, maxBytes int) ([]store.Job, error) {
	var l listing
	l.MaxBytes = maxBytes
	if err := o.read(ctx, o.schema.call("jobs_by_id", l.add, idType.array(ids), boolType.one(withArgs))); err != nil {
		return nil, err
	}
	if query.TooLarge(l.bytes, maxBytes) {
		return nil, store.ErrTooLarge
	}
	return l.jobs, nil
}

// Jobs implements [store.Store].
func (o *operations) Jobs(ctx context.Context, f store.Filter, p store.Page) ([]store.Job, string, error) {
	return o.list(ctx, query.Jobs(f, p), o.listByChange)
}

// JobsByLabel implements [store.Store].
func (o *operations) JobsByLabel(ctx context.Context, label string, f store.Filter, p store.Page) ([]store.Job, string, error) {
	return o.list(ctx, query.ByLabel(label, f, p), o.listByLabel)
}

// RunningJobs implements [store.Store].
func (o *operations) RunningJobs(ctx context.Context, owner store.ID, p store.Page) ([]store.Job, string, error) {
	return o.list(ctx, query.Running(owner, p), o.listByChange)
}

// DueJobs implements [store.Store].
func (o *operations) DueJobs(ctx context.Context, until store.Time, p store.Page) ([]store.Job, string, error) {
	return o.list(ctx, query.Due(until, p), o.listByDue)
}

// Heads implements [store.Store].
func (o *operations) Heads(ctx context.Context) (heads []store.Head, err error) {
	counts, err := o.readCounts(ctx, true)
	if err != nil {
		return nil, err
	}
	args := append(streamArgs(withPrioritized(counts)), placeArg(query.Position{}), placeArg(query.Position{Time: store.EndOfTime, ID: lastID}))
	err = o.read(ctx, o.schema.call("first_jobs", func(r row) {
		heads = append(heads, store.Head{Lane: store.Lane{Queue: r.text(1), Kind: r.text(2)}, Since: r.time(9)})
	}, args...))
	return query.Heads(heads), err
}

func (o *operations) list(ctx context.Context, q query.Query, fill func(context.Context, *listing) error) ([]store.Job, string, error) {
	q.Limit = min(max(q.Limit, 1), math.MaxInt32)
	l := &listing{Query: q, low: query.Position{Time: max(q.Since, 0)}, high: query.Position{Time: max(q.Until, 0), ID: lastID}}
	switch from, err := q.Start(); {
	case err != nil:
		return nil, "", fmt.Errorf("pgstore: %w", err)
	case from != nil && q.Order == store.Newest:
		l.high = *from
	case from != nil:
		l.low = *from
	case q.ByDue:
		l.low.Time = math.MinInt64
	}
	if err := fill(ctx, l); err != nil {
		return nil, "", err
	}
	if query.TooLarge(l.bytes, l.MaxBytes) {
		return nil, "", store.ErrTooLarge
	}
	jobs, cursor := l.page()
	return jobs, cursor, nil
}

func placeArg(p query.Position) arg { return bytesType.one(placeOf(0, p.Time, p.ID)) }

func (l *listing) positionOf(j store.Job) query.Position {
	switch {
	case l.ByDue:
		return query.Position{Time: j.Due, ID: j.ID}
	case l.Label != "":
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
	case len(l.notes) > 0: // the search stopped at a job, which starts the next page
		stop := store.ID(l.notes[0])
		return slices.DeleteFunc(l.jobs, func(j store.Job) bool { return j.ID == stop }), query.Position{ID: stop}.Cursor()
	}
	return l.jobs, ""
}

// pageArgs asks for one job more than the page, to learn whether another follows.
func (l *listing) pageArgs() []arg {
	return []arg{boolType.one(l.Order == store.Newest), limitArg(l.Limit + 1), boolType.one(l.WithArgs)}
}

func (l *listing) ownerAndLaneArgs() []arg {
	return []arg{idType.one(l.Owner), idType.one(cmp.Or(l.Owner, lastID)), textType.array(l.Queues), textType.array(l.Kinds)}
}

func (o *operations) listByDue(ctx context.Context, l *listing) error {
	return o.read(ctx, o.schema.call("jobs_by_due", l.add,
		timeType.one(l.low.Time), idType.one(l.low.ID), timeType.one(l.Until), limitArg(l.Limit+1), boolType.one(l.WithArgs)))
}

func (o *operations) listByChange(ctx context.Context, l *listing) error {
	bounds := append([]arg{placeArg(l.low), placeArg(l.high)}, l.pageArgs()...)
	if query.Allows(l.States, store.Running) {
		known, _ := o.bookmarks.countWriters()
		counts := []arg{bigintType.one(known.first), bigintType.array(known.others)}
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

// withPrioritized adds the streams that have enqueued jobs with a priority in order of time.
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
		[]arg{textType.one(l.Label), idType.one(l.low.ID), idType.one(l.high.ID), stateType.array(l.States)},
		l.ownerAndLaneArgs(), []arg{timeType.one(l.Since), timeType.one(l.Until)}, l.pageArgs())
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

func streamArgs(counts []streamCount) []arg {
	return []arg{
		column(bigintType, counts, func(c *streamCount) int64 { return c.stream }),
		column(bytesType, counts, func(c *streamCount) []byte { return c.head }),
	}
}
