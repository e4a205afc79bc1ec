package txn

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/errand/errand/store"
)

const (
	// MaxReadBytes bounds the arguments and details of one read of a page of jobs.
	MaxReadBytes = 8 << 20
	// firstRead is how many jobs are read before anything is known of their size.
	firstRead = 64
)

// A Listing is one of a store's queries that go by pages.
type Listing func(context.Context, store.Store, store.Page) (jobs []store.Job, cursor string, err error)

// Matching lists the jobs that match a filter, and that have the label unless it is empty.
func Matching(label string, f store.Filter) Listing {
	return func(ctx context.Context, s store.Store, p store.Page) ([]store.Job, string, error) {
		if label == "" {
			return s.Jobs(ctx, f, p)
		}
		return s.JobsByLabel(ctx, label, f, p)
	}
}

// RunningOn lists the Running jobs of a server, or of all servers if owner is zero.
func RunningOn(owner store.ID) Listing {
	return func(ctx context.Context, s store.Store, p store.Page) ([]store.Job, string, error) {
		return s.RunningJobs(ctx, owner, p)
	}
}

// DueBy lists the jobs that are due by a time, earliest first.
func DueBy(until store.Time) Listing {
	return func(ctx context.Context, s store.Store, p store.Page) ([]store.Job, string, error) {
		return s.DueJobs(ctx, until, p)
	}
}

// A Pager reads fewer jobs at a time where they are large. It remembers how large the
// last were, since a store may have sent most of a read by the time that it refuses it.
// The zero value is ready, and it is safe for concurrent use.
type Pager struct{ fit atomic.Int64 }

// Read returns a page of a listing, which may be short.
func (p *Pager) Read(ctx context.Context, s store.Store, l Listing, page store.Page) (jobs []store.Job, cursor string, err error) {
	_, err = p.ReadUpTo(page.Limit, func(n, maxBytes int) ([]store.Job, error) {
		page.Limit, page.MaxBytes = n, maxBytes
		jobs, cursor, err = l(ctx, s, page)
		return jobs, err
	})
	return jobs, cursor, err
}

// ReadUpTo calls read for fewer and fewer jobs until they fit, and returns that number.
func (p *Pager) ReadUpTo(n int, read func(n, maxBytes int) ([]store.Job, error)) (int, error) {
	for n = min(n, cmp.Or(int(p.fit.Load()), firstRead)); ; n = max(1, n/10) {
		maxBytes := MaxReadBytes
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
			p.fit.Store(max(1, MaxReadBytes/2*int64(len(jobs))/int64(bytes)))
		}
		return n, err
	}
}
