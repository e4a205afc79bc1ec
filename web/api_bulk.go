package web

import (
	"context"
	"fmt"
	"slices"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/operator"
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

type bulkCount struct {
	Count  int    `json:"count"`
	Capped bool   `json:"capped" doc:"Counting stopped early, so there may be more."`
	Cursor string `json:"cursor,omitempty" doc:"Starts the action, and keeps it from jobs that change after this count."`
}

type bulkIDs struct {
	IDs []errand.ID `json:"ids" doc:"Up to 10,000 jobs, in place of a filter or beside it."`
}

type bulkStep struct {
	Done   int    `json:"done" doc:"How many jobs this step acted on."`
	Cursor string `json:"cursor,omitempty" doc:"Present until the work is done."`
}

const (
	maxIDs     = 10_000
	maxCounted = 10_000
	stepSize   = 1000
)

func (h *Handler) addBulkAPI() {
	type Filter = filter // huma reads only exported fields
	type bulkInput struct {
		Action string `path:"action" enum:"requeue,run,cancel,delete"`
		Filter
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
		return h.countBulk(ctx, in.Action, in.Filter)
	})
	register(h, operation{
		id: "step-bulk", route: "POST /bulk/{action}", tag: "Bulk actions", summary: "Act on the next 1,000 jobs that match",
		notes: "Repeat it with the cursor until there is none. Jobs whose state rules the action out, or that change meanwhile, " +
			"are passed over. Succeeded jobs are requeued only if that state (but not every state) or their IDs are named. An empty filter is refused.",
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
	// Without a bound, the action could chase the jobs that it makes.
	now, err := h.client.Store().Now(ctx)
	if s.Until.IsZero() || s.Until.After(now.Std()) {
		s.Until = now.Std()
	}
	return a, s, err
}

func (h *Handler) countBulk(ctx context.Context, name string, f filter) (*body[bulkCount], error) {
	_, s, err := h.beginBulk(ctx, name, f, nil, "")
	if err != nil || s.ended {
		return answer(bulkCount{}, err)
	}
	count := bulkCount{Cursor: s.cursor()}
	if f.countable() {
		counts, err := h.client.Counts(ctx)
		count.Count = s.total(counts)
		return answer(count, err)
	}
	err = s.walk(ctx, h.client, maxCounted, func(*errand.Job) { count.Count++ })
	count.Capped = !s.ended
	return answer(count, err)
}

func (h *Handler) stepBulk(ctx context.Context, name string, f filter, named *bulkIDs, cursor string) (*body[bulkStep], error) {
	var ids []errand.ID
	if named != nil {
		if ids = named.IDs; len(ids) == 0 {
			return nil, invalid("ids is empty; to act on all that match the filter, send no body")
		}
	}
	a, s, err := h.beginBulk(ctx, name, f, ids, cursor)
	if err != nil {
		return nil, err
	}
	found := errand.Filter{States: s.States, Until: s.Until}
	if err := s.walk(ctx, h.client, stepSize, func(j *errand.Job) { found.IDs = append(found.IDs, j.ID) }); err != nil {
		return nil, err
	}
	step := bulkStep{Cursor: s.cursor()}
	if len(found.IDs) > 0 {
		step.Done, err = a.Where(h.acting(ctx), ctx, found)
	}
	// The IDs are not in the address, and the log is the only record of a deletion.
	if name == "delete" && len(ids) > 0 {
		h.log.InfoContext(ctx, "errand: deleting through the web", "by", callerOf(ctx).Name, "ids", found.IDs)
	}
	return answer(step, err)
}
