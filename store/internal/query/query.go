package query

import (
	"bytes"
	"cmp"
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
	Label string   // If set, the order is by ID.
	Owner store.ID // If set, only that server's jobs match.
	ByDue bool     // If set, the order and the bounds are of Due, not of Changed.
}

// Jobs returns the query of Store.Jobs.
func Jobs(f store.Filter, p store.Page) Query {
	f.Until = min(cmp.Or(f.Until, store.EndOfTime), store.EndOfTime)
	return Query{Filter: f, Page: p}
}

// ByLabel returns the query of Store.JobsByLabel.
func ByLabel(label string, f store.Filter, p store.Page) Query {
	q := Jobs(f, p)
	q.Label = label
	return q
}

// Running returns the query of Store.RunningJobs.
func Running(owner store.ID, p store.Page) Query {
	q := Jobs(store.Filter{States: []store.State{store.Running}}, p)
	q.Owner = owner
	return q
}

// Due returns the query of Store.DueJobs.
func Due(until store.Time, p store.Page) Query {
	return Query{Filter: store.Filter{Until: until, Order: store.Oldest}, Page: p, ByDue: true}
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
