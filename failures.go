package errand

import (
	"context"
	"time"

	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/search"
)

// FailureGroup is the jobs of one kind, in one state, whose errors have one cause: they
// differ only in numbers, IDs and addresses. A status or an error's code is part of the cause.
type FailureGroup struct {
	// ID selects the jobs, as [Filter].Group. Past 10,000 groups, the rest of each kind
	// and state share one that has no ID.
	ID    string
	Kind  string
	State State // Failed or Retrying
	Count int
	// Example is the job that failed last, at Latest, and Error the start of its error.
	Example ID
	Latest  time.Time
	Error   string
	// Variants are up to 10 of the ways in which its errors start, commonest first.
	Variants []FailureVariant
}

// FailureVariant is one wording of a group's error.
type FailureVariant struct {
	Error   string
	Count   int
	Example ID
}

// Failures groups all the jobs that match a filter, largest group first. The filter's
// States are Failed, Retrying or by default both, and its Limit and Cursor do not apply.
//
// It reads each of the jobs. With no more than States and Kinds in the filter, later calls
// on the same client read only the Failed jobs that are new, until one is requeued or deleted.
func (c *Client) Failures(ctx context.Context, f Filter) ([]FailureGroup, error) {
	if len(f.States) == 0 {
		f.States = []State{Failed, Retrying}
	}
	for _, state := range f.States {
		if state != Failed && state != Retrying {
			return nil, refusal.Invalid("failures are failed or retrying jobs, not %.60q ones", state)
		}
	}
	f.Limit, f.Cursor = 0, ""
	s, err := f.search()
	if err != nil {
		return nil, err
	}
	if err := search.FollowDuplicates(ctx, c.engine.DB, &s); err != nil {
		return nil, err
	}
	found, err := c.failures.Groups(ctx, c.engine.DB, s)
	groups := make([]FailureGroup, len(found))
	for i, g := range found {
		groups[i] = FailureGroup{ID: g.ID, Kind: g.Kind, State: stateOf(g.State), Count: g.Count, Example: ID(g.Example), Latest: g.Latest.Std(), Error: g.Error}
		for _, v := range g.Variants {
			groups[i].Variants = append(groups[i].Variants, FailureVariant{v.Error, v.Count, ID(v.Example)})
		}
	}
	return groups, err
}
