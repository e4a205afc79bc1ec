package memstore

import (
	"context"

	"github.com/errand/errand/store"
)

// lane indexes the jobs of one kind in one queue. Indexes are made on first use.
//
// Claims go by priority and listings do not. For the usual job, of priority 0,
// one index serves both; only an Enqueued job of another priority is in two.
type lane struct {
	store.Lane
	size     int
	lastWant uint64 // the last to name this lane, which may have named it twice

	byState               [store.MaxState + 1]*index // by Changed; all but the ranked jobs
	ranked, rankedInTurns *index                     // by Changed, and in the order of claims
}

func (j *job) ranked() bool { return j.priority != 0 && j.state == store.Enqueued }

func (l *lane) add(j *job) {
	k := j.key(j.changed)
	if j.ranked() {
		if l.ranked == nil {
			l.ranked = newIndex(earlier)
			l.rankedInTurns = newIndex(func(a, b key) bool { return compareTurns(a, b) < 0 })
		}
		l.ranked.add(k)
		l.rankedInTurns.add(k)
		return
	}
	if l.byState[j.state] == nil {
		l.byState[j.state] = newIndex(earlier)
	}
	l.byState[j.state].add(k)
}

func (l *lane) remove(j *job) {
	k := j.key(j.changed)
	if j.ranked() {
		l.ranked.remove(k)
		l.rankedInTurns.remove(k)
		return
	}
	l.byState[j.state].remove(k)
}

// appendByChanged appends the indexes that hold the lane's jobs of a state.
func (l *lane) appendByChanged(indexes []*index, state store.State) []*index {
	if state == store.Enqueued {
		indexes = appendFilled(indexes, l.ranked)
	}
	return appendFilled(indexes, l.byState[state])
}

// appendInTurns appends the indexes that hold the lane's Enqueued jobs, each in
// the order of claims.
func (l *lane) appendInTurns(indexes []*index) []*index {
	return appendFilled(appendFilled(indexes, l.rankedInTurns), l.byState[store.Enqueued])
}

func appendFilled(indexes []*index, x *index) []*index {
	if x == nil || x.Len() == 0 {
		return indexes
	}
	return append(indexes, x)
}

func (l *lane) count(state store.State) (n int) {
	var room [2]*index
	for _, x := range l.appendByChanged(room[:0], state) {
		n += x.Len()
	}
	return n
}

// Lanes returns the lanes that hold Enqueued jobs.
func (s *Store) Lanes(ctx context.Context) ([]store.Lane, error) {
	if err := s.lock(ctx); err != nil {
		return nil, err
	}
	defer s.mu.Unlock()
	var lanes []store.Lane
	for _, l := range s.jobs.lanes {
		if l.count(store.Enqueued) > 0 {
			lanes = append(lanes, l.Lane)
		}
	}
	return lanes, nil
}

// Counts returns the number of jobs of each state and lane that has any.
func (s *Store) Counts(ctx context.Context) ([]store.Count, error) {
	if err := s.lock(ctx); err != nil {
		return nil, err
	}
	defer s.mu.Unlock()
	var counts []store.Count
	for _, l := range s.jobs.lanes {
		for state := store.Enqueued; state <= store.MaxState; state++ {
			if n := l.count(state); n > 0 {
				counts = append(counts, store.Count{Lane: l.Lane, State: state, N: n})
			}
		}
	}
	return counts, nil
}
