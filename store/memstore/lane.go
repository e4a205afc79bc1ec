package memstore

import (
	"context"

	"github.com/errand/errand/store"
)

// lane indexes the jobs of one kind in one queue.
//
// Claims go by priority and listings do not. For the usual job, of priority 0,
// one index serves both. Only an Enqueued job of another priority is in two.
type lane struct {
	store.Lane
	size     int
	lastWant uint64 // It keeps a want that names this lane twice from reading it twice.

	byState    [store.MaxState + 1]*index // Each is in order of Changed, and is made on first use.
	byPriority *index                     // It has the prioritized jobs in the order of claims.
}

// prioritized is the index in byState of the Enqueued jobs whose Priority is not zero.
const prioritized store.State = 0

// appendByChanged appends the indexes that hold the lane's jobs of a state.
func (l *lane) appendByChanged(indexes []*index, state store.State) []*index {
	if state == store.Enqueued {
		indexes = appendFilled(indexes, l.byState[prioritized])
	}
	return appendFilled(indexes, l.byState[state])
}

func appendFilled(indexes []*index, x *index) []*index {
	if x == nil || x.Len() == 0 {
		return indexes
	}
	return append(indexes, x)
}

// Lanes returns the lanes that hold Enqueued jobs.
func (s *Store) Lanes(ctx context.Context) (lanes []store.Lane, err error) {
	heads, err := s.Heads(ctx)
	for _, head := range heads {
		lanes = append(lanes, head.Lane)
	}
	return lanes, err
}

// Counts returns the number of jobs of each state and lane that has any.
func (s *Store) Counts(ctx context.Context) ([]store.Count, error) {
	return locked(ctx, s, func() (counts []store.Count) {
		for _, l := range s.jobs.lanes {
			for state := store.Enqueued; state <= store.MaxState; state++ {
				n := 0
				for _, x := range l.appendByChanged(nil, state) {
					n += x.Len()
				}
				if n > 0 {
					counts = append(counts, store.Count{Lane: l.Lane, State: state, N: n})
				}
			}
		}
		return counts
	})
}
