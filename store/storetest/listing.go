package storetest

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/errand/errand/store"
)

// A Listing is a call of one of the methods that return pages of jobs, with
// every argument but the page. It knows which jobs the contract promises.
type Listing struct {
	Name string
	Read func(ctx context.Context, s store.Store, p store.Page) (jobs []store.Job, cursor string, err error)

	matches func(store.Job) bool
	compare func(a, b store.Job) int // It leaves ties open.
}

// Jobs returns a listing of Store.Jobs.
func Jobs(f store.Filter) Listing {
	return Listing{
		fmt.Sprintf("Jobs(%+v)", f),
		func(ctx context.Context, s store.Store, p store.Page) ([]store.Job, string, error) {
			return s.Jobs(ctx, f, p)
		},
		func(j store.Job) bool {
			return allows(f.States, j.State) && allows(f.Queues, j.Queue) && allows(f.Kinds, j.Kind) &&
				j.Changed >= f.Since && (f.Until == 0 || j.Changed <= f.Until)
		},
		directed(f.Order, func(a, b store.Job) int { return cmp.Compare(a.Changed, b.Changed) }),
	}
}

// JobsByLabel returns a listing of Store.JobsByLabel.
func JobsByLabel(label string, f store.Filter) Listing {
	matches := Jobs(f).matches
	return Listing{
		fmt.Sprintf("JobsByLabel(%q, %+v)", label, f),
		func(ctx context.Context, s store.Store, p store.Page) ([]store.Job, string, error) {
			return s.JobsByLabel(ctx, label, f, p)
		},
		func(j store.Job) bool { return slices.Contains(j.Labels, label) && matches(j) },
		directed(f.Order, byID),
	}
}

// RunningJobs returns a listing of Store.RunningJobs.
func RunningJobs(owner store.ID) Listing {
	return Listing{
		fmt.Sprintf("RunningJobs(%x)", owner),
		func(ctx context.Context, s store.Store, p store.Page) ([]store.Job, string, error) {
			return s.RunningJobs(ctx, owner, p)
		},
		func(j store.Job) bool { return j.State == store.Running && (owner == store.ID{} || j.Owner == owner) },
		func(a, b store.Job) int { return cmp.Compare(b.Changed, a.Changed) },
	}
}

// DueJobs returns a listing of Store.DueJobs.
func DueJobs(until store.Time) Listing {
	return Listing{
		fmt.Sprintf("DueJobs(%d)", until),
		func(ctx context.Context, s store.Store, p store.Page) ([]store.Job, string, error) {
			return s.DueJobs(ctx, until, p)
		},
		func(j store.Job) bool { return 0 < j.Due && j.Due <= until },
		func(a, b store.Job) int { return cmp.Compare(a.Due, b.Due) },
	}
}

func directed(order store.Order, ascending func(a, b store.Job) int) func(a, b store.Job) int {
	if order == store.Oldest {
		return ascending
	}
	return func(a, b store.Job) int { return ascending(b, a) }
}
