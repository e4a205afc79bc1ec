package redisstore

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/internal/merge"
)

// index is a sorted set of job IDs.
type index struct {
	key   string
	state store.State // of a shelf
	label string      // of one label's part of the labels
}

// entry is a job as an index has it.
type entry struct {
	id    store.ID
	score store.Time
	index *index // nil if the ID came from elsewhere
}

func compareEntries(a, b entry) int {
	return cmp.Or(cmp.Compare(a.score, b.score), bytes.Compare(a.id[:], b.id[:]))
}

// member is a name in a sorted set.
type member struct{ key, name string }

func (e entry) member() member {
	if e.index.label != "" {
		return member{e.index.key, labelMember(e.index.label, e.id)}
	}
	return member{e.index.key, string(e.id[:])}
}

// number returns a score or a count, which is zero if it is nil.
func (c column) number(i int) int64 {
	n, _ := strconv.ParseFloat(c.text(i), 64)
	return int64(n)
}

// scores returns the score of each member, or nil where there is none.
func (s *Store) scores(ctx context.Context, members []member) (scores column, err error) {
	for part := range slices.Chunk(members, chunk) {
		args := make([]any, 0, 2*len(part))
		for _, m := range part {
			args = append(args, m.key, m.name)
		}
		r, err := s.read(ctx, "scores", args...)
		if err != nil {
			return nil, err
		}
		scores = append(scores, r.column(0)...)
	}
	return scores, nil
}

// shelves returns the shelves that hold jobs of q's states, lanes and owner.
func (s *Store) shelves(ctx context.Context, q store.Query) (shelves []shelf, err error) {
	from, to := "-", "+"
	if q.Owner != (store.ID{}) {
		start := string(placeOf(store.Running)) + string(q.Owner[:])
		from, to = "["+start, "("+start+"\xff"
	} else if len(q.States) > 0 {
		if first := slices.Min(q.States); first != store.Enqueued {
			from = "[" + string(placeOf(first))
		}
		to = "(" + string(placeOf(slices.Max(q.States)+1))
	}
	for {
		r, err := s.read(ctx, "range", s.keys.shelves, from, to, chunk)
		if err != nil {
			return nil, err
		}
		names := r.column(0)
		for i := range names {
			if sh, ok := parseShelf(names.text(i)); ok && selects(q, sh.place.state(), sh.lane) {
				shelves = append(shelves, sh)
			}
		}
		if len(names) < chunk {
			return shelves, nil
		}
		from = "(" + names.text(chunk-1)
	}
}

func selects(q store.Query, state store.State, lane store.Lane) bool {
	return allows(q.States, state) && allows(q.Queues, lane.Queue) && allows(q.Kinds, lane.Kind)
}

func allows[T comparable](choices []T, v T) bool {
	return len(choices) == 0 || slices.Contains(choices, v)
}

// sizes returns the number of jobs on each shelf.
func (s *Store) sizes(ctx context.Context, shelves []shelf) (sizes []int, err error) {
	for part := range slices.Chunk(shelves, chunk) {
		args := make([]any, len(part))
		for i, sh := range part {
			args[i] = s.keys.shelf(sh)
		}
		r, err := s.read(ctx, "sizes", args...)
		if err != nil {
			return nil, err
		}
		for i := range part {
			sizes = append(sizes, int(r.column(0).number(i)))
		}
	}
	return sizes, nil
}

// Lanes implements [store.Store].
func (s *Store) Lanes(ctx context.Context) ([]store.Lane, error) {
	shelves, err := s.shelves(ctx, store.Query{States: []store.State{store.Enqueued}})
	if err != nil {
		return nil, err
	}
	var lanes []store.Lane
	for _, sh := range shelves {
		lanes = append(lanes, sh.lane)
	}
	slices.SortFunc(lanes, func(a, b store.Lane) int {
		return cmp.Or(cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Kind, b.Kind))
	})
	return slices.Compact(lanes), nil
}

// Counts implements [store.Store].
func (s *Store) Counts(ctx context.Context) ([]store.Count, error) {
	shelves, err := s.shelves(ctx, store.Query{})
	if err != nil {
		return nil, err
	}
	sizes, err := s.sizes(ctx, shelves)
	if err != nil {
		return nil, err
	}
	totals := map[store.Count]int{}
	for i, sh := range shelves {
		totals[store.Count{Lane: sh.lane, State: sh.place.state()}] += sizes[i]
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
		indexes[i] = &index{key: s.keys.shelf(sh), state: sh.place.state()}
	}
	return indexes
}

// walk is a way through indexes: the scores from since to until, up or down.
type walk struct {
	down         bool
	since, until store.Time
}

func walkOf(q store.Query) walk {
	return walk{down: q.Order == store.Newest, since: q.Since, until: cmp.Or(q.Until, math.MaxInt64)}
}

func (w walk) compare(a, b entry) int {
	if w.down {
		return compareEntries(b, a)
	}
	return compareEntries(a, b)
}

// args starts the arguments of the read "pages".
func (w walk) args(after *entry, limit int) []any {
	direction, score, name, bound := "up", w.since, "", w.until
	if w.down {
		direction, score, name, bound = "down", w.until, string(bytes.Repeat([]byte{0xff}, 17)), w.since
	}
	if after != nil {
		score, name = after.score, string(after.id[:])
	}
	return []any{direction, limit, int64(score), name, int64(bound)}
}

// pages returns, for each index, its first limit entries that follow after.
func (s *Store) pages(ctx context.Context, indexes []*index, w walk, after *entry, limit int) (map[*index][]entry, error) {
	pages := make(map[*index][]entry, len(indexes))
	for part := range slices.Chunk(indexes, 100) {
		args := w.args(after, limit)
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
				page[j] = entry{score: store.Time(scored.number(2*j + 1)), index: x}
				copy(page[j].id[:], scored.text(2*j))
			}
			if w.down {
				slices.Reverse(page)
			}
			pages[x] = page
		}
	}
	return pages, nil
}

// first merges indexes, and returns their first limit entries that follow after.
func (s *Store) first(ctx context.Context, indexes []*index, w walk, after *entry, limit int) ([]entry, error) {
	if len(indexes) == 0 {
		return nil, nil
	}
	// Reading ahead in all of them at once saves a round trip for each.
	ahead := min(limit, 2*limit/len(indexes)+2)
	heads, err := s.pages(ctx, indexes, w, after, ahead)
	if err != nil {
		return nil, err
	}
	return merge.First(indexes, limit, w.compare, func(x *index, last *entry, n int) ([]entry, error) {
		head, rest := heads[x], heads[x]
		if last != nil {
			at, found := slices.BinarySearchFunc(head, *last, w.compare)
			if found {
				at++
			}
			rest = head[at:]
		}
		if len(rest) >= n || len(head) < ahead {
			return rest[:min(n, len(rest))], nil
		}
		pages, err := s.pages(ctx, []*index{x}, w, cmp.Or(last, after), n)
		return pages[x], err
	})
}
