package operator

import (
	"context"
	"slices"
	"time"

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

// Reschedulable jobs can be given another time, and a batch can give up on Abandonable members.
var (
	Reschedulable = []errand.State{errand.Scheduled, errand.Throttled, errand.Enqueued, errand.Retrying}
	Abandonable   = []errand.State{errand.Failed, errand.Cancelled, errand.Retrying}
)

// States returns all the states that allow the action.
func (a Action) States() []errand.State { return slices.Concat(a.Usual, a.IfNamed) }

// Moving reports whether any of the states is unfinished. Servers move such jobs on, so a listing may miss them.
func Moving(states []errand.State) bool {
	return slices.ContainsFunc(states, func(s errand.State) bool { return !s.Final() })
}

// A Tally counts what an action would change: the jobs that were selected, and the
// members that go with the batches among them.
type Tally struct {
	Action  Action
	Jobs    int // It includes the batches.
	Batches int

	batches  []batch
	selected map[errand.ID]int // It counts, for each batch, the members that were selected themselves.
}

type batch struct {
	id      errand.ID
	members errand.MemberCounts
}

// Add counts a selected job.
func (t *Tally) Add(j *errand.Job) {
	t.Jobs++
	if !t.Action.ReachesMembers {
		return
	}
	if j.Members != nil {
		t.Batches++
		t.batches = append(t.batches, batch{j.ID, *j.Members})
	}
	if !j.Batch.IsZero() && slices.Contains(t.Action.Usual, j.State) {
		if t.selected == nil {
			t.selected = map[errand.ID]int{}
		}
		t.selected[j.Batch]++
	}
}

// Members counts the members, at any depth, that were not selected themselves. It has
// to search each batch for nested ones. After the deadline, unless that is zero, it
// searches no more, and n is the least that there may be.
func (t *Tally) Members(ctx context.Context, client *errand.Client, deadline time.Time) (n int, complete bool, err error) {
	complete = true
	counted := map[errand.ID]bool{}
	for todo := slices.Clone(t.batches); len(todo) > 0; todo = todo[1:] {
		b := todo[0]
		if counted[b.id] {
			continue
		}
		counted[b.id] = true
		n += max(0, t.Action.among(b.members)-t.selected[b.id])
		f := errand.Filter{Batch: b.id, States: t.Action.Usual, Limit: 250, MaxScan: 250}
		for more := complete; more; more = complete && f.Cursor != "" {
			page, err := client.Find(ctx, f)
			if err != nil {
				return n, false, err
			}
			for _, j := range page.Jobs {
				if j.Members != nil {
					todo = append(todo, batch{j.ID, *j.Members})
				}
			}
			f.Cursor = page.Cursor
			complete = deadline.IsZero() || time.Now().Before(deadline) || f.Cursor == "" && len(todo) == 1
		}
	}
	return n, complete, nil
}

// among returns how many of a batch's direct members the action applies to.
func (a Action) among(m errand.MemberCounts) (n int) {
	for state, count := range MembersByState(m) {
		if slices.Contains(a.Usual, state) {
			n += count
		}
	}
	return n
}

// MembersByState returns a batch's counts, with all unfinished members under Awaiting.
func MembersByState(m errand.MemberCounts) map[errand.State]int {
	return map[errand.State]int{
		errand.Succeeded: m.Succeeded, errand.Failed: m.Failed, errand.Cancelled: m.Cancelled, errand.Skipped: m.Skipped,
		errand.Awaiting: m.Total - m.Succeeded - m.Failed - m.Cancelled - m.Skipped,
	}
}
