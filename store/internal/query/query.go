package query

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/errand/errand/store"
)

// Query is the arguments of one read of a page. Its Until is always a bound,
// even if it is zero.
type Query struct {
	store.Filter
	store.Page
	By    By
	Label string   // A query ByLabel selects the jobs that have it.
	Owner store.ID // If it is set, only that server's jobs match.
}

// By names the index that a query reads.
type By int

// The indexes.
const (
	ByChanged By = iota
	ByLabel      // The order is of IDs.
	ByDue        // The order and the bounds are of Due.
)

// New returns a query by Changed.
func New(f store.Filter, p store.Page) Query {
	f.Until = min(cmp.Or(f.Until, store.EndOfTime), store.EndOfTime)
	return Query{Filter: f, Page: p}
}

// A Lister reads one page. A store embeds it to get the contract's paged reads.
type Lister func(context.Context, Query) (jobs []store.Job, cursor string, err error)

// Jobs implements [store.Store].
func (list Lister) Jobs(ctx context.Context, f store.Filter, p store.Page) ([]store.Job, string, error) {
	return list(ctx, New(f, p))
}

// JobsByLabel implements [store.Store].
func (list Lister) JobsByLabel(ctx context.Context, label string, f store.Filter, p store.Page) ([]store.Job, string, error) {
	return list(ctx, Query{Filter: New(f, p).Filter, Page: p, By: ByLabel, Label: label})
}

// RunningJobs implements [store.Store].
func (list Lister) RunningJobs(ctx context.Context, owner store.ID, p store.Page) ([]store.Job, string, error) {
	return list(ctx, Query{Filter: store.Filter{States: []store.State{store.Running}, Until: store.EndOfTime}, Page: p, Owner: owner})
}

// DueJobs implements [store.Store].
func (list Lister) DueJobs(ctx context.Context, until store.Time, p store.Page) ([]store.Job, string, error) {
	return list(ctx, Query{Filter: store.Filter{Until: until, Order: store.Oldest}, Page: p, By: ByDue})
}

// Allows reports whether a list of a filter is empty or holds v.
func Allows[T comparable](list []T, v T) bool { return len(list) == 0 || slices.Contains(list, v) }

// Selects reports whether jobs of the given state and lane can match.
func (q *Query) Selects(state store.State, lane store.Lane) bool {
	return Allows(q.States, state) && Allows(q.Queues, lane.Queue) && Allows(q.Kinds, lane.Kind)
}

// Spans reports whether t lies within the bounds.
func (q *Query) Spans(t store.Time) bool { return q.Since <= t && t <= q.Until }

// OwnedBy reports whether a job with the given Owner can match.
func (q *Query) OwnedBy(owner store.ID) bool { return q.Owner == store.ID{} || q.Owner == owner }

// Compare orders two positions as the pages do.
func (q *Query) Compare(a, b Position) int {
	if q.Order == store.Newest {
		a, b = b, a
	}
	return cmp.Or(cmp.Compare(a.Time, b.Time), bytes.Compare(a.ID[:], b.ID[:]))
}

// Rank returns the priority by which an index orders a job. Only that of an Enqueued job counts.
func Rank(j *store.Job) int32 {
	if j.State != store.Enqueued {
		return 0
	}
	return j.Priority
}

// TooLarge reports whether jobs of the given size exceed a read's maxBytes.
func TooLarge(size, maxBytes int) bool { return maxBytes > 0 && size > maxBytes }

// Position is a point in the order of a query. In an order by ID its Time is zero.
type Position struct {
	Time store.Time
	ID   store.ID
}

// Cursor returns p as text.
func (p Position) Cursor() string {
	return base64.RawURLEncoding.EncodeToString(append(binary.BigEndian.AppendUint64(nil, uint64(p.Time)), p.ID[:]...))
}

// Start returns the position in the query's cursor, or nil for the first page.
func (q *Query) Start() (*Position, error) {
	if q.Cursor == "" {
		return nil, nil
	}
	b, err := base64.RawURLEncoding.DecodeString(q.Cursor)
	if err != nil || len(b) != 8+len(store.ID{}) {
		return nil, fmt.Errorf("%.80q is not a cursor of this store", q.Cursor)
	}
	return &Position{store.Time(binary.BigEndian.Uint64(b)), store.ID(b[8:])}, nil
}

// Heads keeps the earliest head of each lane. It reuses the slice.
func Heads(heads []store.Head) []store.Head {
	slices.SortFunc(heads, func(a, b store.Head) int {
		return cmp.Or(cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Since, b.Since))
	})
	return slices.CompactFunc(heads, func(a, b store.Head) bool { return a.Lane == b.Lane })
}

// InStep returns a record for each key: the one found, or else an absent one.
func InStep(keys []string, found []store.Record) []store.Record {
	byKey := make(map[string]store.Record, len(found))
	for _, record := range found {
		byKey[record.Key] = record
	}
	records := make([]store.Record, len(keys))
	for i, key := range keys {
		records[i] = byKey[key]
		records[i].Key = key
	}
	return records
}
