package sqlitedb

import (
	"context"
	"sync"
	"time"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/store"
)

const (
	maxLosses = 2
	restFor   = time.Second
)

// losses keeps a steady flow of jobs from waking every server for each of them.
//
// A hint wakes all listeners, and only one server gets the job. So a store counts the
// claims that came back empty, less those that got a job. At maxLosses its listener
// rests, and its server only polls. The server that got the last job is still listening.
type losses struct {
	mu   sync.Mutex
	n    int
	fell wake.Signal
}

// Exchange implements [store.Store].
func (s *Store) Exchange(ctx context.Context, x store.Exchange) (refused []store.ID, claimed []store.Job, err error) {
	refused, claimed, err = s.operations.Exchange(ctx, x)
	switch {
	case s.shared == nil || err != nil:
	case len(claimed) > 0:
		s.shared.losses.add(-1)
	case len(x.Put) == 0: // The server came only to claim, so it had seen a job that another took.
		s.shared.losses.add(1)
	}
	return refused, claimed, err
}

func (l *losses) add(delta int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.n = min(max(l.n+delta, 0), maxLosses)
	if delta < 0 {
		l.fell.Send()
	}
}

func (l *losses) atMax() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.n == maxLosses
}

// rest waits while the count is at its maximum, and takes one loss off after restFor.
func (l *losses) rest(ctx context.Context) {
	for l.atMax() {
		select {
		case <-ctx.Done():
			return
		case <-l.fell:
		case <-time.After(restFor):
			l.add(-1)
		}
	}
}
