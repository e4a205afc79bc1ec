package intercept

import (
	"context"

	"github.com/errand/errand/store"
)

// A Read is one call of the store that reads jobs. A call of Heads returns no jobs.
type Read func(context.Context) ([]store.Job, error)

// JobReads returns s with each read of jobs passed to around, which may run it or not.
func JobReads(s store.Store, around func(context.Context, Read) ([]store.Job, error)) store.Store {
	return jobReads{s, around}
}

// BeforeJobReads returns s with a call of before ahead of each read of jobs.
// An error from before fails the read.
func BeforeJobReads(s store.Store, before func(context.Context) error) store.Store {
	return JobReads(s, func(ctx context.Context, read Read) ([]store.Job, error) {
		if err := before(ctx); err != nil {
			return nil, err
		}
		return read(ctx)
	})
}

type jobReads struct {
	store.Store
	around func(context.Context, Read) ([]store.Job, error)
}

func (s jobReads) page(ctx context.Context, read func(context.Context) ([]store.Job, string, error)) (jobs []store.Job, cursor string, err error) {
	jobs, err = s.around(ctx, func(ctx context.Context) (jobs []store.Job, err error) {
		jobs, cursor, err = read(ctx)
		return jobs, err
	})
	return jobs, cursor, err
}

func (s jobReads) JobsByID(ctx context.Context, ids []store.ID, withArgs bool, maxBytes int) ([]store.Job, error) {
	return s.around(ctx, func(ctx context.Context) ([]store.Job, error) { return s.Store.JobsByID(ctx, ids, withArgs, maxBytes) })
}

func (s jobReads) Jobs(ctx context.Context, f store.Filter, p store.Page) ([]store.Job, string, error) {
	return s.page(ctx, func(ctx context.Context) ([]store.Job, string, error) { return s.Store.Jobs(ctx, f, p) })
}

func (s jobReads) JobsByLabel(ctx context.Context, label string, f store.Filter, p store.Page) ([]store.Job, string, error) {
	return s.page(ctx, func(ctx context.Context) ([]store.Job, string, error) { return s.Store.JobsByLabel(ctx, label, f, p) })
}

func (s jobReads) RunningJobs(ctx context.Context, owner store.ID, p store.Page) ([]store.Job, string, error) {
	return s.page(ctx, func(ctx context.Context) ([]store.Job, string, error) { return s.Store.RunningJobs(ctx, owner, p) })
}

func (s jobReads) DueJobs(ctx context.Context, until store.Time, p store.Page) ([]store.Job, string, error) {
	return s.page(ctx, func(ctx context.Context) ([]store.Job, string, error) { return s.Store.DueJobs(ctx, until, p) })
}

func (s jobReads) Heads(ctx context.Context) (heads []store.Head, err error) {
	_, err = s.around(ctx, func(ctx context.Context) (_ []store.Job, err error) {
		heads, err = s.Store.Heads(ctx)
		return nil, err
	})
	return heads, err
}
