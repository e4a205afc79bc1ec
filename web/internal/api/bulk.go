package api

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/notation"
	"github.com/errand/errand/internal/front/operator"
	"github.com/errand/errand/web/internal/lookup"
	"github.com/errand/errand/web/internal/problem"
)

// An Action is what an admin can do to jobs.
type Action struct {
	Name, Label string
	operator.Action
}

// Actions are in the order of their buttons.
var Actions = []Action{
	{"requeue", "Requeue", operator.Requeue}, {"run", "Run now", operator.RunNow},
	{"cancel", "Cancel", operator.Cancel}, {"delete", "Delete", operator.Delete},
}

type bulkCount struct {
	Count         int    `json:"count"`
	Capped        bool   `json:"capped" doc:"Counting stopped early, so there may be more."`
	Batches       int    `json:"batches" doc:"How many of them were found to be batches."`
	Members       int    `json:"members" doc:"How many more jobs the action would change as members of those, at any depth."`
	MembersCapped bool   `json:"members_capped" doc:"The search for batches or members stopped early, so there may be more."`
	Cursor        string `json:"cursor,omitempty" doc:"Starts the action, and keeps it to the jobs that were there at this count."`
}

type bulkIDs struct {
	IDs []errand.ID `json:"ids" doc:"Up to 10,000 jobs, in place of a filter or beside it."`
}

type bulkStep struct {
	Done   int    `json:"done" doc:"How many jobs this step acted on."`
	Cursor string `json:"cursor,omitempty" doc:"Present until the work is done."`
}

const (
	maxIDs       = 10_000
	longestCount = 5 * time.Second
	stepSize     = 1000
)

func (a *API) addBulkAPI() {
	type bulkInput struct {
		Action string `path:"action" enum:"requeue,run,cancel,delete"`
		lookup.Filter
		IDs  []string `query:"id,explode" doc:"A job, in place of a filter or beside it. Repeat it for several."`
		Wait string   `query:"wait" default:"30ms" doc:"How long to go on counting, up to 5s."`
	}
	type bulkStepInput struct {
		Action string `path:"action" enum:"requeue,run,cancel,delete"`
		lookup.Filter
		Cursor string `query:"cursor" doc:"From the count or the last step, with the same filter."`
		Body   *bulkIDs
	}
	register(a, operation{
		id: "count-bulk", route: "GET /bulk/{action}", tag: "Bulk actions", summary: "Count the jobs that an action would change",
	}, func(ctx context.Context, in *bulkInput) (*body[bulkCount], error) {
		wait, err := notation.Duration(in.Wait)
		if err != nil {
			return nil, problem.BadValue("wait", in.Wait, err)
		}
		ids, err := notation.Each(in.IDs, notation.ID)
		if err != nil {
			return nil, err
		}
		return answer(a.countBulk(ctx, in.Action, in.Filter, ids, min(wait, longestCount)))
	})
	register(a, operation{
		id: "step-bulk", route: "POST /bulk/{action}", tag: "Bulk actions", summary: "Act on the next 1,000 jobs that match",
		notes: "Repeat it with the cursor until there is none. It reaches, once, each job that was there at the count and still matches. " +
			"Succeeded jobs are requeued only if that state (but not every state) or their IDs are named. An empty filter is refused.",
	}, func(ctx context.Context, in *bulkStepInput) (*body[bulkStep], error) {
		return a.stepBulk(ctx, in.Action, in.Filter, in.Body, in.Cursor)
	})
}

// beginBulk returns the search for the jobs that the named action applies to.
func (a *API) beginBulk(ctx context.Context, name string, f lookup.Filter, ids []errand.ID, cursor string) (Action, *lookup.Search, error) {
	action := Actions[slices.IndexFunc(Actions, func(action Action) bool { return action.Name == name })] // Huma has checked the name.
	s, err := f.Search(cursor)
	switch {
	case err != nil:
		return action, nil, err
	case len(ids) > maxIDs:
		return action, nil, problem.Invalid(fmt.Sprintf("there are %d IDs; the limit is 10,000", len(ids)))
	case len(ids) == 0 && f.Empty():
		return action, nil, problem.Invalid("the filter is empty and would select every job; name their states to mean that")
	}
	// An unset variable in a script must not widen the action.
	for param, values := range callerOf(ctx).url.Query() {
		if param != "cursor" && slices.Contains(values, "") {
			return action, nil, problem.Invalid(param + " is empty; leave it out to mean any")
		}
	}
	// Every state at once is how a caller says "any", so it does not ask for copies.
	named := len(ids) > 0 || len(s.States) > 0 && len(s.States) < len(errand.States())
	s.IDs, s.States = ids, slices.DeleteFunc(action.States(), func(state errand.State) bool {
		return !lookup.Allows(s.States, state) || slices.Contains(action.IfNamed, state) && !named
	})
	s.Ended = len(s.States) == 0
	if cursor != "" || len(ids) > 0 {
		return action, s, nil
	}
	now, err := a.client.Store().Now(ctx)
	s.AsOf, s.Again = now.Std(), true
	return action, s, err
}

// batchStates are those that a batch can be in.
var batchStates = []errand.State{errand.Awaiting, errand.Scheduled, errand.Succeeded, errand.Failed, errand.Cancelled, errand.Skipped}

func (a *API) countBulk(ctx context.Context, name string, f lookup.Filter, ids []errand.ID, wait time.Duration) (count bulkCount, err error) {
	deadline := time.Now().Add(wait)
	action, s, err := a.beginBulk(ctx, name, f, ids, "")
	if err != nil || s.Ended {
		return count, err
	}
	count.Cursor, s.Deadline = s.NextCursor(), deadline
	countable := f.Countable() && len(ids) == 0
	if countable {
		counts, err := a.client.Counts(ctx)
		count.Count = s.Total(counts)
		mayHoldBatches := slices.ContainsFunc(s.States, func(state errand.State) bool { return slices.Contains(batchStates, state) })
		if err != nil || !action.ReachesMembers || !mayHoldBatches {
			return count, err
		}
	}
	tally := operator.Tally{Action: action.Action}
	if err := s.Walk(ctx, a.client, math.MaxInt, tally.Add); err != nil {
		return count, err
	}
	if !countable {
		count.Count, count.Capped = tally.Jobs, !s.Ended
	}
	count.Batches, count.MembersCapped = tally.Batches, action.ReachesMembers
	if !s.Ended {
		return count, nil // Not all the members that match by themselves are known yet, so some would count twice.
	}
	members, complete, err := tally.Members(ctx, a.client, deadline)
	count.Members, count.MembersCapped = members, !complete
	return count, err
}

func (a *API) stepBulk(ctx context.Context, name string, f lookup.Filter, named *bulkIDs, cursor string) (*body[bulkStep], error) {
	var ids []errand.ID
	if named != nil {
		ids = named.IDs
		if len(ids) == 0 {
			return nil, problem.Invalid("ids is empty; to act on all that match the filter, send no body")
		}
	}
	action, s, err := a.beginBulk(ctx, name, f, ids, cursor)
	if err != nil {
		return nil, err
	}
	var step bulkStep
	for start, more := time.Now(), true; more; more = !s.Ended && step.Done < stepSize && time.Since(start) < lookup.ReadBudget {
		found := errand.Filter{States: s.States, Until: s.Until, AsOf: s.AsOf}
		if err := s.Walk(ctx, a.client, stepSize-step.Done, func(j *errand.Job) { found.IDs = append(found.IDs, j.ID) }); err != nil {
			return nil, err
		}
		var n int
		if len(found.IDs) > 0 {
			n, err = action.Where(a.acting(ctx), ctx, found)
		}
		// The IDs are not in the address, and the log is the only record of a deletion.
		if name == "delete" && len(ids) > 0 {
			a.log.InfoContext(ctx, "errand: deleting through the web", "by", callerOf(ctx).Name, "ids", found.IDs)
		}
		if err != nil {
			return nil, err
		}
		step.Done += n
		// A job that moves during a pass may slip past it, so passes go on until one changes nothing.
		s.Again = s.Again || n > 0
		if s.Ended && s.Again && len(ids) == 0 && operator.Moving(s.States) {
			s.Ended, s.Again = false, false
		}
	}
	step.Cursor = s.NextCursor()
	return answer(step, nil)
}
