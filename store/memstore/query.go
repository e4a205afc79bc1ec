package memstore

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/internal/query"
)

// labelScan is the most jobs that a page of a label passes over, so that a
// filter which few of them match does not keep writers out for long.
const labelScan = 10_000

type lister = query.Lister

// JobsByID implements [store.Store].
func (s *Store) JobsByID(ctx context.Context, ids []store.ID, withArgs bool, maxBytes int) ([]store.Job, error) {
	if err := s.lock(ctx); err != nil {
		return nil, err
	}
	defer s.mu.Unlock()
	keys := make([]key, 0, len(ids))
	for i := range ids {
		if j := s.jobs.find(&ids[i]); j != nil {
			keys = append(keys, key{job: j})
		}
	}
	return export(keys, withArgs, maxBytes)
}

// Heads implements [store.Store].
func (s *Store) Heads(ctx context.Context) ([]store.Head, error) {
	return locked(ctx, s, func() (heads []store.Head) {
		for _, lane := range s.jobs.lanes {
			for _, x := range lane.appendByChanged(nil, store.Enqueued) {
				first, _ := x.Min()
				heads = append(heads, store.Head{Lane: lane.Lane, Since: first.at})
			}
		}
		return query.Heads(heads)
	})
}

func export(keys []key, withArgs bool, maxBytes int) ([]store.Job, error) {
	jobs, size := make([]store.Job, len(keys)), 0
	for i, k := range keys {
		jobs[i] = k.job.export(withArgs)
		size += jobs[i].Size()
	}
	if query.TooLarge(size, maxBytes) {
		return nil, store.ErrTooLarge
	}
	return jobs, nil
}

// listing finds the keys of one page, and one more if another page follows.
type listing struct {
	query.Query
	table    *jobTable
	backward bool
	start    key // It lies just short of the first key wanted.
	next     string
}

func (s *Store) list(ctx context.Context, q query.Query) ([]store.Job, string, error) {
	if q.Limit < 1 {
		return nil, "", fmt.Errorf("memstore: a page's limit must be at least 1, not %d", q.Limit)
	}
	q.Limit = min(q.Limit, math.MaxInt-1)
	after, err := q.Start()
	if err != nil {
		return nil, "", fmt.Errorf("memstore: %w", err)
	}
	if err := s.lock(ctx); err != nil {
		return nil, "", err
	}
	defer s.mu.Unlock()

	l := &listing{Query: q, table: s.jobs, backward: q.Order == store.Newest}
	switch {
	case after != nil:
		l.start = newKey(after.Time, &after.ID, nil)
	case l.backward:
		l.start.at = max(q.Until, 0) + 1
	case q.By == query.ByLabel:
		l.start.at = -1 // The keys of a label are all at time 0.
	default:
		l.start = key{at: q.Since - 1, high: math.MaxUint64, low: math.MaxUint64}
	}
	keys := l.find()
	if len(keys) > q.Limit {
		keys, l.next = keys[:q.Limit], keys[q.Limit-1].cursor()
	}
	jobs, err := export(keys, q.WithArgs, q.MaxBytes)
	if err != nil {
		return nil, "", err
	}
	return jobs, l.next, nil
}

func (k key) cursor() string { return query.Position{Time: k.at, ID: k.job.ID}.Cursor() }

func (l *listing) find() []key {
	switch l.By {
	case query.ByLabel:
		return l.byLabel()
	case query.ByDue:
		return l.merge([]*index{l.table.byDue})
	}
	var indexes []*index
	for _, lane := range l.table.lanes {
		for state := store.Enqueued; state <= store.MaxState; state++ {
			if l.Selects(state, lane.Lane) {
				indexes = lane.appendByChanged(indexes, state)
			}
		}
	}
	return l.merge(indexes)
}

func (l *listing) merge(indexes []*index) []key {
	compare := compareTimes
	if l.backward {
		compare = func(a, b key) int { return compareTimes(b, a) }
	}
	return first(indexes, l.Limit+1, compare, func(x *index, after *key, take func(key) bool) {
		x.walk(cmp.Or(after, &l.start), l.backward, func(k key) bool {
			return l.Spans(k.at) && (!l.OwnedBy(k.job.Owner) || take(k))
		})
	})
}

// byLabel ends the page early once it has passed over labelScan jobs.
func (l *listing) byLabel() (keys []key) {
	labelled, passed := l.table.byLabel[l.Label], 0
	if labelled == nil {
		return nil
	}
	labelled.walk(&l.start, l.backward, func(k key) bool {
		if j := k.job; l.Selects(j.State, j.Lane) && l.Spans(j.Changed) {
			keys = append(keys, k)
			return len(keys) <= l.Limit
		}
		passed++
		if passed == labelScan {
			l.next = k.cursor()
		}
		return passed < labelScan
	})
	return keys
}
