package redisstore

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/internal/query"
)

// index is a sorted set of job IDs.
type index struct {
	key   string
	state store.State // It is set if the index is a shelf.
	label string      // It is set if the index is one label's part of the labels.
}

// entry is a job as an index has it.
type entry struct {
	query.Position        // The Time is the score.
	index          *index // It is nil if the ID came from elsewhere.
}

func orderOf(q *query.Query) func(a, b entry) int {
	return func(a, b entry) int { return q.Compare(a.Position, b.Position) }
}

// member is a name in a sorted set.
type member struct{ key, name string }

func (e entry) member() member {
	if e.index.label != "" {
		return member{e.index.key, labelMember(e.index.label, e.ID)}
	}
	return member{e.index.key, string(e.ID[:])}
}

// number returns a score or a count, which is zero if it is nil.
func (c column) number(i int) int64 {
	n, _ := strconv.ParseFloat(c.text(i), 64)
	return int64(n)
}

// scores returns the score of each member, or nil where there is none.
func (s *Store) scores(ctx context.Context, members []member) (all column, err error) {
	for part := range slices.Chunk(members, chunk/2) {
		args := make([]any, 0, 2*len(part))
		for _, m := range part {
			args = append(args, m.key, m.name)
		}
		r, err := s.read(ctx, "scores", args...)
		if err != nil {
			return nil, err
		}
		all = append(all, r.column(0)...)
	}
	return all, nil
}

// shelves returns the shelves that hold jobs of q's states, lanes and owner.
func (s *Store) shelves(ctx context.Context, q *query.Query) (shelves []shelf, err error) {
	from, to := "-", "+"
	if q.Owner != (store.ID{}) {
		start := string(codeOf(store.Running)) + string(q.Owner[:])
		from, to = "["+start, "("+start+"\xff"
	} else if len(q.States) > 0 {
		if first := slices.Min(q.States); first != store.Enqueued {
			from = "[" + string(codeOf(first))
		}
		to = "(" + string(codeOf(slices.Max(q.States)+1))
	}
	for {
		r, err := s.read(ctx, "range", s.keys.shelves, from, to, chunk)
		if err != nil {
			return nil, err
		}
		names := r.column(0)
		for i := range names {
			if sh, ok := parseShelf(names.text(i)); ok && q.Selects(sh.code.state(), sh.lane) {
				shelves = append(shelves, sh)
			}
		}
		if len(names) < chunk {
			return shelves, nil
		}
		from = "(" + names.text(chunk-1)
	}
}

// Lanes implements [store.Store].
func (s *Store) Lanes(ctx context.Context) (lanes []store.Lane, err error) {
	shelves, err := s.shelves(ctx, &everyEnqueued)
	for _, sh := range shelves {
		lanes = append(lanes, sh.lane)
	}
	slices.SortFunc(lanes, func(a, b store.Lane) int {
		return cmp.Or(cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Kind, b.Kind))
	})
	return slices.Compact(lanes), err
}

// Counts implements [store.Store]. One script lists the shelves and measures them,
// since a job that moved to a new shelf between two reads would be counted nowhere.
func (s *Store) Counts(ctx context.Context) ([]store.Count, error) {
	r, err := s.read(ctx, "shelf sizes")
	if err != nil {
		return nil, err
	}
	names, sizes := r.column(0), r.column(1)
	totals := map[store.Count]int{}
	for i := range names {
		if sh, ok := parseShelf(names.text(i)); ok {
			totals[store.Count{Lane: sh.lane, State: sh.code.state()}] += int(sizes.number(i))
		}
	}
	var counts []store.Count
	for count, n := range totals {
		count.N = n
		if n > 0 {
			counts = append(counts, count)
		}
	}
	return counts, nil
}

func (s *Store) indexesOf(shelves []shelf) []*index {
	indexes := make([]*index, len(shelves))
	for i, sh := range shelves {
		indexes[i] = &index{key: s.keys.shelf(sh), state: sh.code.state()}
	}
	return indexes
}

// pages returns, for each index, its first limit entries that follow after.
func (s *Store) pages(ctx context.Context, indexes []*index, q *query.Query, after *query.Position, limit int) (map[*index][]entry, error) {
	direction, from, bound := "up", []any{int64(q.Since), ""}, q.Until
	if q.Order == store.Newest {
		direction, from, bound = "down", []any{int64(q.Until), strings.Repeat("\xff", 17)}, q.Since
	}
	if after != nil {
		from = []any{int64(after.Time), after.ID[:]}
	}
	pages := make(map[*index][]entry, len(indexes))
	for part := range slices.Chunk(indexes, 100) {
		args := []any{direction, limit, from[0], from[1], int64(bound)}
		for _, x := range part {
			args = append(args, x.key)
		}
		r, err := s.read(ctx, "pages", args...)
		if err != nil {
			return nil, err
		}
		for i, x := range part {
			scored := r.column(i)
			page := make([]entry, len(scored)/2)
			for j := range page {
				page[j] = entry{query.Position{Time: store.Time(scored.number(2*j + 1))}, x}
				copy(page[j].ID[:], scored.text(2*j))
			}
			if q.Order == store.Newest {
				slices.Reverse(page)
			}
			pages[x] = page
		}
	}
	return pages, nil
}

// first merges indexes, and returns their first limit entries that follow after.
func (s *Store) first(ctx context.Context, indexes []*index, q *query.Query, after *query.Position, limit int) ([]entry, error) {
	if len(indexes) == 0 {
		return nil, nil
	}
	// Reading ahead in all of them at once saves a round trip for each.
	ahead := min(limit, 2*limit/len(indexes)+2)
	firstPages, err := s.pages(ctx, indexes, q, after, ahead)
	if err != nil {
		return nil, err
	}
	return query.Merge(indexes, limit, orderOf(q), func(x *index, last *entry, n int) ([]entry, error) {
		known, rest, from := firstPages[x], firstPages[x], after
		if last != nil {
			at, found := slices.BinarySearchFunc(known, *last, orderOf(q))
			if found {
				at++
			}
			rest, from = known[at:], &last.Position
		}
		if len(rest) >= n || len(known) < ahead {
			return rest[:min(n, len(rest))], nil
		}
		pages, err := s.pages(ctx, []*index{x}, q, from, n)
		return pages[x], err
	})
}
