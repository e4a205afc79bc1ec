package operator

import (
	"context"
	"slices"
	"time"

	"github.com/errand/errand"
)

// A Tally counts what an action would change: the jobs that were selected, and the
// members that go with the batches among them.
type Tally struct {
	Action  Action
	Jobs    int // with the batches
	Batches int

	batches  []batch
	selected map[errand.ID]int // members that were selected themselves, by their batch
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

// MembersByState has a batch's counts, with all unfinished members under Awaiting.
func MembersByState(m errand.MemberCounts) map[errand.State]int {
	return map[errand.State]int{
		errand.Succeeded: m.Succeeded, errand.Failed: m.Failed, errand.Cancelled: m.Cancelled, errand.Skipped: m.Skipped,
		errand.Awaiting: m.Total - m.Succeeded - m.Failed - m.Cancelled - m.Skipped,
	}
}
