package memstore

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/errand/errand/store"
)

// labelScan is the most jobs that a page of a label passes over, so that a
// filter which few of them match does not keep writers out for long.
const labelScan = 10_000

const cursorFormat = "%x.%x.%x"

// Jobs returns a page of the jobs that match q, and the cursor of the next.
func (s *Store) Jobs(ctx context.Context, q store.Query) (jobs []store.Job, cursor string, err error) {
	if err := s.lock(ctx); err != nil {
		return nil, "", err
	}
	defer s.mu.Unlock()
	jobs, cursor, err = s.list(q)
	bytes := 0
	for i := range jobs {
		bytes += jobs[i].Size()
	}
	if q.Exceeded(bytes) {
		return nil, "", store.ErrTooLarge
	}
	return jobs, cursor, err
}

func (s *Store) list(q store.Query) (jobs []store.Job, cursor string, err error) {
	if len(q.IDs) > 0 {
		return s.jobs.withIDs(q), "", nil
	}
	if q.Heads {
		return s.jobs.heads(), "", nil
	}
	l, err := newListing(q)
	if err != nil {
		return nil, "", err
	}

	var keys []key
	var last *key // where the next page resumes, if there is one
	if q.Label != "" {
		keys, last = l.scanLabel(s.jobs.byLabel[q.Label])
	} else {
		keys = l.merge(l.indexes(s.jobs))
	}
	if len(keys) > q.Limit {
		keys, last = keys[:q.Limit], &keys[q.Limit-1]
	}
	if last != nil {
		cursor = fmt.Sprintf(cursorFormat, last.at, last.high, last.low)
	}
	jobs = make([]store.Job, len(keys))
	for i, k := range keys {
		jobs[i] = k.job.export(q.WithArgs)
	}
	return jobs, cursor, nil
}

func (t *jobTable) withIDs(q store.Query) []store.Job {
	jobs := make([]store.Job, 0, len(q.IDs))
	for _, id := range q.IDs {
		if j := t.find(&id); j != nil {
			jobs = append(jobs, j.export(q.WithArgs))
		}
	}
	return jobs
}

func (t *jobTable) heads() (jobs []store.Job) {
	for _, lane := range t.lanes {
		for _, x := range lane.appendByChanged(nil, store.Enqueued) {
			x.walk(&key{at: -1}, false, func(k key) bool {
				jobs = append(jobs, k.job.export(false))
				return false
			})
		}
	}
	return jobs
}

// listing finds the keys of one page, and one more if another page follows.
type listing struct {
	store.Query
	backward bool
	start    key // just short of the first key wanted
}

func newListing(q store.Query) (*listing, error) {
	if q.Limit < 1 {
		return nil, fmt.Errorf("memstore: a query's limit must be at least 1, not %d", q.Limit)
	}
	q.Limit = min(q.Limit, math.MaxInt-1)
	q.Until = min(cmp.Or(q.Until, store.EndOfTime), store.EndOfTime)
	l := &listing{Query: q, backward: q.Order == store.Newest}
	switch {
	case q.Cursor != "":
		if _, err := fmt.Sscanf(q.Cursor, cursorFormat, &l.start.at, &l.start.high, &l.start.low); err != nil {
			return nil, fmt.Errorf("memstore: %.80q is not a cursor of this store", q.Cursor)
		}
	case l.backward && q.Label != "":
		l.start.at = 1 // the keys of a label are all at time 0
	case q.Label != "":
		l.start.at = -1
	case l.backward:
		l.start.at = q.Until + 1
	default:
		l.start = key{at: q.Since - 1, high: math.MaxUint64, low: math.MaxUint64}
	}
	return l, nil
}

func allows[T comparable](filter []T, v T) bool {
	return len(filter) == 0 || slices.Contains(filter, v)
}

func (l *listing) allowsLane(lane *lane) bool {
	return allows(l.Queues, lane.Queue) && allows(l.Kinds, lane.Kind)
}

func (l *listing) allowsTime(at store.Time) bool { return l.Since <= at && at <= l.Until }

func (l *listing) allowsOwner(j *job) bool { return l.Owner == store.ID{} || l.Owner == j.owner }

// indexes returns those whose jobs match but for their time and owner.
func (l *listing) indexes(t *jobTable) []*index {
	if l.Order == store.Soonest {
		return []*index{t.byDue}
	}
	var indexes []*index
	for _, lane := range t.lanes {
		if !l.allowsLane(lane) {
			continue
		}
		for state := store.Enqueued; state <= store.MaxState; state++ {
			if allows(l.States, state) {
				indexes = lane.appendByChanged(indexes, state)
			}
		}
	}
	return indexes
}

func (l *listing) merge(indexes []*index) []key {
	compare := compareTimes
	if l.backward {
		compare = func(a, b key) int { return compareTimes(b, a) }
	}
	return first(indexes, l.Limit+1, compare, func(x *index, after *key, take func(key) bool) {
		x.walk(cmp.Or(after, &l.start), l.backward, func(k key) bool {
			return l.allowsTime(k.at) && (!l.allowsOwner(k.job) || take(k))
		})
	})
}

// scanLabel also returns the key at which it gave up, if it did.
func (l *listing) scanLabel(labelled *index) (keys []key, gaveUp *key) {
	if labelled == nil {
		return nil, nil
	}
	passed := 0
	labelled.walk(&l.start, l.backward, func(k key) bool {
		if j := k.job; allows(l.States, j.state) && l.allowsTime(j.changed) && l.allowsLane(j.lane) && l.allowsOwner(j) {
			keys = append(keys, k)
		} else if passed++; passed == labelScan {
			gaveUp = new(k)
		}
		return len(keys) <= l.Limit && gaveUp == nil
	})
	return keys, gaveUp
}
