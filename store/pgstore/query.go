package pgstore

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"math"
	"slices"

	"github.com/errand/errand/store"
)

// labelReach is how many jobs one page of a query by label may look at.
const labelReach = 2000

var lastID = store.ID(bytes.Repeat([]byte{0xff}, len(store.ID{})))

// position is a point in a query's order. A cursor is the first one not yet listed.
type position struct {
	time store.Time
	id   store.ID
}

func (p position) compare(q position) int {
	return cmp.Or(cmp.Compare(p.time, q.time), bytes.Compare(p.id[:], q.id[:]))
}

func (p position) place() arg { return bytesType.one(placeOf(0, p.time, p.id)) }

func (p position) cursor() string {
	return base64.RawURLEncoding.EncodeToString(append(wire.AppendUint64(nil, uint64(p.time)), p.id[:]...))
}

func parseCursor(cursor string) (position, error) {
	b, err := base64.RawURLEncoding.DecodeString(cursor)
	if err != nil || len(b) != 8+len(store.ID{}) {
		return position{}, fmt.Errorf("pgstore: %q is not a cursor of this store", cursor)
	}
	return position{store.Time(wire.Uint64(b)), store.ID(b[8:])}, nil
}

// listing is a query, narrowed to what lies beyond its cursor.
type listing struct {
	store.Query
	low, high position
	jobRows
	bytes int // of the jobs read
}

// add keeps no more rows once they are too large. The rest must still be received.
func (l *listing) add(r row) {
	l.bytes += len(r[11]) + len(r[12])
	if !l.Exceeded(l.bytes) {
		l.jobRows.add(r)
	}
}

// Jobs implements [store.Store].
func (o *operations) Jobs(ctx context.Context, q store.Query) ([]store.Job, string, error) {
	l := &listing{Query: q}
	jobs, cursor, err := o.list(ctx, l)
	if err == nil && l.Exceeded(l.bytes) {
		return nil, "", store.ErrTooLarge
	}
	return jobs, cursor, err
}

func (o *operations) list(ctx context.Context, l *listing) ([]store.Job, string, error) {
	q := l.Query
	if len(q.IDs) > 0 {
		if err := o.read(ctx, o.schema.call("jobs_by_id", l.add, idType.array(q.IDs), boolType.one(q.WithArgs))); err != nil {
			return nil, "", err
		}
		return l.jobs, "", nil
	}
	if err := l.narrow(); err != nil {
		return nil, "", err
	}
	if q.Heads {
		err := o.listHeads(ctx, l)
		return l.jobs, "", err
	}
	list := o.listByChange
	if q.Order == store.Soonest {
		list = o.listByDue
	} else if q.Label != "" {
		list = o.listByLabel
	}
	if err := list(ctx, l); err != nil {
		return nil, "", err
	}
	jobs, cursor := l.page()
	return jobs, cursor, nil
}

func (l *listing) narrow() error {
	l.Limit = min(max(l.Limit, 1), math.MaxInt32)
	l.Until = cmp.Or(l.Until, store.EndOfTime)
	l.low, l.high = position{time: max(l.Since, 0)}, position{max(l.Until, 0), lastID}
	if l.Order == store.Soonest && l.Since <= 0 {
		l.low.time = cmp.Or(l.Since, math.MinInt64)
	}
	if l.Cursor == "" {
		return nil
	}
	from, err := parseCursor(l.Cursor)
	if l.Order == store.Newest {
		l.high = from
	} else {
		l.low = from
	}
	return err
}

func (l *listing) positionOf(j store.Job) position {
	switch {
	case l.Order == store.Soonest:
		return position{j.Due, j.ID}
	case l.Label != "":
		return position{id: j.ID}
	}
	return position{j.Changed, j.ID}
}

// page cuts what was read down to a page.
func (l *listing) page() (jobs []store.Job, cursor string) {
	slices.SortFunc(l.jobs, func(a, b store.Job) int {
		if l.Order == store.Newest {
			a, b = b, a
		}
		return l.positionOf(a).compare(l.positionOf(b))
	})
	switch {
	case len(l.jobs) > l.Limit:
		return l.jobs[:l.Limit], l.positionOf(l.jobs[l.Limit]).cursor()
	case len(l.notes) > 0: // the search stopped at a job, which starts the next page
		stop := store.ID(l.notes[0])
		return slices.DeleteFunc(l.jobs, func(j store.Job) bool { return j.ID == stop }), position{id: stop}.cursor()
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
		timeType.one(l.low.time), idType.one(l.low.id), timeType.one(l.Until), limitArg(l.Limit+1), boolType.one(l.WithArgs)))
}

func (o *operations) listByChange(ctx context.Context, l *listing) error {
	bounds := append([]arg{l.low.place(), l.high.place()}, l.pageArgs()...)
	if admits(l.States, store.Running) {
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

func (o *operations) listHeads(ctx context.Context, l *listing) error {
	counts, err := o.readCounts(ctx, true)
	if err != nil {
		return err
	}
	return o.read(ctx, o.schema.call("first_jobs", l.add, append(streamArgs(withPrioritized(counts)), l.low.place(), l.high.place())...))
}

func (o *operations) listByLabel(ctx context.Context, l *listing) error {
	args := slices.Concat(
		[]arg{textType.one(l.Label), idType.one(l.low.id), idType.one(l.high.id), stateType.array(l.States)},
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
		return c.State == store.Running || !admits(l.States, c.State) || !admits(l.Queues, c.Queue) || !admits(l.Kinds, c.Kind)
	}), err
}

func streamArgs(counts []streamCount) []arg {
	return []arg{
		column(bigintType, counts, func(c *streamCount) int64 { return c.stream }),
		column(bytesType, counts, func(c *streamCount) []byte { return c.head }),
	}
}

func admits[T comparable](filter []T, value T) bool {
	return len(filter) == 0 || slices.Contains(filter, value)
}
