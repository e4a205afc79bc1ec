package operator

import (
	"context"
	"slices"

	"github.com/errand/errand"
)

// An Action changes the jobs that match a filter.
type Action struct {
	// Usual are the states that it takes jobs from, and IfNamed those that a caller must name.
	Usual, IfNamed []errand.State
	Where          func(*errand.Client, context.Context, errand.Filter) (int, error)
	// ReachesMembers says that with a batch, it also changes the members in the usual states.
	ReachesMembers bool
}

// The actions.
var (
	Requeue = Action{[]errand.State{errand.Failed, errand.Cancelled}, []errand.State{errand.Succeeded}, (*errand.Client).RequeueWhere, true}
	RunNow  = Action{[]errand.State{errand.Scheduled, errand.Retrying}, nil, (*errand.Client).RunNowWhere, false}
	Cancel  = Action{slices.DeleteFunc(errand.States(), errand.State.Final), nil, (*errand.Client).CancelWhere, true}
	Delete  = Action{errand.States(), nil, (*errand.Client).DeleteWhere, true}
)

// States returns all the states that allow the action.
func (a Action) States() []errand.State { return slices.Concat(a.Usual, a.IfNamed) }

// Moving reports whether servers move jobs in some of the states on, so that a listing may miss them.
func Moving(states []errand.State) bool {
	return slices.ContainsFunc(states, func(s errand.State) bool { return !s.Final() })
}
