package web

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/notation"
	"github.com/errand/errand/internal/front/operator"
)

// An action is what an admin can do to jobs.
type action struct {
	Name, Label string
	operator.Action
}

var actions = []action{
	{"requeue", "Requeue", operator.Requeue}, {"run", "Run now", operator.RunNow},
	{"cancel", "Cancel", operator.Cancel}, {"delete", "Delete", operator.Delete},
}

// actionsFor returns the actions that a job in one of the states allows, or with none all.
func actionsFor(states ...errand.State) []action {
	return slices.DeleteFunc(slices.Clone(actions), func(a action) bool {
		return !slices.ContainsFunc(a.States(), func(s errand.State) bool { return allows(states, s) })
	})
}

// actionsOn returns the actions that would change a job.
func actionsOn(j *errand.Job) []action {
	return slices.DeleteFunc(actionsFor(j.State), func(a action) bool {
		hasNoCopy := j.Members != nil && j.State == errand.Succeeded
		return a.Name == "requeue" && hasNoCopy || a.Name == "cancel" && j.Cancelling != ""
	})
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

func (h *Handler) addBulkAPI() {
	type Filter = filter // huma reads only exported fields
	type bulkInput struct {
		Action string `path:"action" enum:"requeue,run,cancel,delete"`
		Filter
		IDs  []string `query:"id,explode" doc:"A job, in place of a filter or beside it. Repeat it for several."`
		Wait string   `query:"wait" default:"30ms" doc:"How long to go on counting, up to 5s."`
	}
	type bulkStepInput struct {
		Action string `path:"action" enum:"requeue,run,cancel,delete"`
		Filter
		Cursor string `query:"cursor" doc:"From the count or the last step, with the same filter."`
		Body   *bulkIDs
	}
	register(h, operation{
		id: "count-bulk", route: "GET /bulk/{action}", tag: "Bulk actions", summary: "Count the jobs that an action would change",
	}, func(ctx context.Context, in *bulkInput) (*body[bulkCount], error) {
		wait, err := notation.Duration(in.Wait)
		if err != nil {
			return nil, badValue("wait", in.Wait, err)
		}
		ids := make([]errand.ID, len(in.IDs))
		for i, text := range in.IDs {
			if ids[i], err = notation.ID(text); err != nil {
				return nil, err
			}
		}
		return answer(h.countBulk(ctx, in.Action, in.Filter, ids, min(wait, longestCount)))
	})
	register(h, operation{
		id: "step-bulk", route: "POST /bulk/{action}", tag: "Bulk actions", summary: "Act on the next 1,000 jobs that match",
		notes: "Repeat it with the cursor until there is none. It reaches, once, each job that was there at the count and still matches. " +
			"Succeeded jobs are requeued only if that state (but not every state) or their IDs are named. An empty filter is refused.",
	}, func(ctx context.Context, in *bulkStepInput) (*body[bulkStep], error) {
		return h.stepBulk(ctx, in.Action, in.Filter, in.Body, in.Cursor)
	})
}

// beginBulk returns the search for the jobs that the named action applies to.
func (h *Handler) beginBulk(ctx context.Context, name string, f filter, ids []errand.ID, cursor string) (action, *search, error) {
	a := actions[slices.IndexFunc(actions, func(a action) bool { return a.Name == name })] // huma checked the name
	s, err := f.search(cursor)
	switch {
	case err != nil:
		return a, nil, err
	case len(ids) > maxIDs:
		return a, nil, invalid(fmt.Sprintf("there are %d IDs; the limit is 10,000", len(ids)))
	case len(ids) == 0 && f.empty():
		return a, nil, invalid("the filter is empty and would select every job; name their states to mean that")
	}
	// An unset variable in a script must not widen the action.
	for param, values := range callerOf(ctx).url.Query() {
		if param != "cursor" && slices.Contains(values, "") {
			return a, nil, invalid(param + " is empty; leave it out to mean any")
		}
	}
	// Every state at once is how a caller says "any", so it does not ask for copies.
	named := len(ids) > 0 || len(s.States) > 0 && len(s.States) < len(errand.States())
	s.IDs, s.States = ids, slices.DeleteFunc(a.States(), func(state errand.State) bool {
		return !allows(s.States, state) || slices.Contains(a.IfNamed, state) && !named
	})
	s.ended = len(s.States) == 0
	if cursor != "" || len(ids) > 0 {
		return a, s, nil
	}
	now, err := h.client.Store().Now(ctx)
	s.AsOf, s.again = now.Std(), true
	return a, s, err
}

// batchStates are those that a batch can be in.
var batchStates = []errand.State{errand.Awaiting, errand.Scheduled, errand.Succeeded, errand.Failed, errand.Cancelled, errand.Skipped}

func (h *Handler) countBulk(ctx context.Context, name string, f filter, ids []errand.ID, wait time.Duration) (count bulkCount, err error) {
	deadline := time.Now().Add(wait)
	a, s, err := h.beginBulk(ctx, name, f, ids, "")
	if err != nil || s.ended {
		return count, err
	}
	count.Cursor, s.deadline = s.cursor(), deadline
	countable := f.countable() && len(ids) == 0
	if countable {
		counts, err := h.client.Counts(ctx)
		count.Count = s.total(counts)
		mayHoldBatches := slices.ContainsFunc(s.States, func(state errand.State) bool { return slices.Contains(batchStates, state) })
		if err != nil || !a.ReachesMembers || !mayHoldBatches {
			return count, err
		}
	}
	tally := operator.Tally{Action: a.Action}
	if err := s.walk(ctx, h.client, math.MaxInt, tally.Add); err != nil {
		return count, err
	}
	if !countable {
		count.Count, count.Capped = tally.Jobs, !s.ended
	}
	count.Batches, count.MembersCapped = tally.Batches, a.ReachesMembers
	if !s.ended {
		return count, nil // the members that match by themselves are not all known, and would count twice
	}
	members, complete, err := tally.Members(ctx, h.client, deadline)
	count.Members, count.MembersCapped = members, !complete
	return count, err
}

func (h *Handler) stepBulk(ctx context.Context, name string, f filter, named *bulkIDs, cursor string) (*body[bulkStep], error) {
	var ids []errand.ID
	if named != nil {
		ids = named.IDs
		if len(ids) == 0 {
			return nil, invalid("ids is empty; to act on all that match the filter, send no body")
		}
	}
	a, s, err := h.beginBulk(ctx, name, f, ids, cursor)
	if err != nil {
		return nil, err
	}
	var step bulkStep
	for start, more := time.Now(), true; more; more = !s.ended && step.Done < stepSize && time.Since(start) < patience {
		var n int
		found := errand.Filter{States: s.States, Until: s.Until, AsOf: s.AsOf}
		if err := s.walk(ctx, h.client, stepSize-step.Done, func(j *errand.Job) { found.IDs = append(found.IDs, j.ID) }); err != nil {
			return nil, err
		}
		if len(found.IDs) > 0 {
			n, err = a.Where(h.acting(ctx), ctx, found)
		}
		// The IDs are not in the address, and the log is the only record of a deletion.
		if name == "delete" && len(ids) > 0 {
			h.log.InfoContext(ctx, "errand: deleting through the web", "by", callerOf(ctx).Name, "ids", found.IDs)
		}
		if err != nil {
			return nil, err
		}
		step.Done += n
		// A job that moves during a pass may slip past it, so passes go on until one changes nothing.
		s.again = s.again || n > 0
		if s.ended && s.again && len(ids) == 0 && operator.Moving(s.States) {
			s.ended, s.again = false, false
		}
	}
	step.Cursor = s.cursor()
	return answer(step, nil)
}
