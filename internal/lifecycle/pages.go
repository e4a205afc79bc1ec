package lifecycle

import (
	"context"
	"errors"

	"github.com/errand/errand/store"
)

// maxReadBytes bounds the arguments and details of one read of a page of jobs.
const maxReadBytes = 8 << 20

// ReadPage is Store.Jobs, but returns fewer jobs than the query's Limit where they are
// large. A query by IDs has no Limit, and gets them all.
func ReadPage(ctx context.Context, s store.Store, q store.Query) (jobs []store.Job, cursor string, err error) {
	if len(q.IDs) > 0 {
		return s.Jobs(ctx, q)
	}
	_, err = shrinking(q.Limit, func(n, maxBytes int) (err error) {
		q.Limit, q.MaxBytes = n, maxBytes
		jobs, cursor, err = s.Jobs(ctx, q)
		return err
	})
	return jobs, cursor, err
}

// shrinking calls read for fewer and fewer jobs until they fit, and returns that number.
func shrinking(n int, read func(n, maxBytes int) error) (int, error) {
	for ; n > 1; n = max(1, n/10) {
		if err := read(n, maxReadBytes); !errors.Is(err, store.ErrTooLarge) {
			return n, err
		}
	}
	return 1, read(1, 0)
}
