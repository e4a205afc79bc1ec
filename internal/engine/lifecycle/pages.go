package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/errand/errand/store"
)

const (
	// maxReadBytes bounds the arguments and details of one read of a page of jobs.
	maxReadBytes = 8 << 20
	// firstRead is how many jobs are read before anything is known of their size.
	firstRead = 64
)

// A Pager reads fewer jobs at a time where they are large. It remembers how large the
// last were, since a store may have sent most of a read by the time that it refuses it.
// The zero value is ready, and it is safe for concurrent use.
type Pager struct{ fit atomic.Int64 }

// Query names one of the store's reads of jobs, and holds its arguments.
type Query struct {
	IDs           []store.ID
	Label         string
	Owner         store.ID
	ByDue         bool
	States        []store.State
	Queues, Kinds []string
	Since, Until  store.Time
	Order         store.Order
	Cursor        string
	Limit         int
	WithArgs      bool
	MaxBytes      int
}

func (q Query) read(ctx context.Context, s store.Store) ([]store.Job, string, error) {
	f := store.Filter{States: q.States, Queues: q.Queues, Kinds: q.Kinds, Since: q.Since, Until: q.Until, Order: q.Order}
	p := store.Page{Cursor: q.Cursor, Limit: q.Limit, WithArgs: q.WithArgs, MaxBytes: q.MaxBytes}
	switch {
	case len(q.IDs) > 0:
		jobs, err := s.JobsByID(ctx, q.IDs, q.WithArgs, q.MaxBytes)
		return jobs, "", err
	case q.ByDue:
		return s.DueJobs(ctx, q.Until, p)
	case q.Label != "":
		return s.JobsByLabel(ctx, q.Label, f, p)
	case q.Owner != none:
		return s.RunningJobs(ctx, q.Owner, p)
	}
	return s.Jobs(ctx, f, p)
}

// Read reads one page of a query with a Limit.
func (p *Pager) Read(ctx context.Context, s store.Store, q Query) (jobs []store.Job, cursor string, err error) {
	_, err = p.readUpTo(q.Limit, func(n, maxBytes int) ([]store.Job, error) {
		q.Limit, q.MaxBytes = n, maxBytes
		jobs, cursor, err = q.read(ctx, s)
		return jobs, err
	})
	return jobs, cursor, err
}

// readUpTo calls read for fewer and fewer jobs until they fit, and returns that number.
func (p *Pager) readUpTo(n int, read func(n, maxBytes int) ([]store.Job, error)) (int, error) {
	for n = min(n, cmp.Or(int(p.fit.Load()), firstRead)); ; n = max(1, n/10) {
		maxBytes := maxReadBytes
		if n == 1 {
			maxBytes = 0
		}
		jobs, err := read(n, maxBytes)
		if errors.Is(err, store.ErrTooLarge) {
			continue
		}
		bytes := 1
		for i := range jobs {
			bytes += jobs[i].Size()
		}
		if len(jobs) > 0 {
			p.fit.Store(max(1, maxReadBytes/2*int64(len(jobs))/int64(bytes)))
		}
		return n, err
	}
}
