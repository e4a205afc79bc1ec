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
}

// The actions.
var (
	Requeue = Action{[]errand.State{errand.Failed, errand.Cancelled}, []errand.State{errand.Succeeded}, (*errand.Client).RequeueWhere}
	RunNow  = Action{[]errand.State{errand.Scheduled, errand.Retrying}, nil, (*errand.Client).RunNowWhere}
	Cancel  = Action{slices.DeleteFunc(errand.States(), errand.State.Final), nil, (*errand.Client).CancelWhere}
	Delete  = Action{errand.States(), nil, (*errand.Client).DeleteWhere}
)

// States returns all the states that allow the action.
func (a Action) States() []errand.State { return slices.Concat(a.Usual, a.IfNamed) }
