package lifecycle

import (
	"fmt"
	"slices"

	"github.com/errand/errand/store"
)

// Condition is what a child needs of a parent.
type Condition uint8

// The conditions. They are stored.
const (
	OnSuccess Condition = iota
	OnFailure
	OnEnd
	// OnTurn is OnEnd for a job that only must not overlap the one before it.
	OnTurn
	// OnOpen holds a member back while its batch has parents or a time to wait for.
	OnOpen
)

// Parent is a job that another waits for.
type Parent struct {
	ID   store.ID
	When Condition
	// Met remembers that the condition held, which spares reading every parent
	// at each one's end, and outlives the parent.
	Met bool
}

// Declared reports whether the user named this parent.
func (p Parent) Declared() bool { return p.When <= OnEnd }

// An edge is a record under the parent that names a child. Adding one rewrites
// the parent, so that no change of the parent can miss it.
func edgePrefix(parent store.ID) string     { return jobPrefix(parent) + "child/" }
func edgeKey(parent, child store.ID) string { return edgePrefix(parent) + hexID(child) }

func (tx *txn) link(parent, child *Job) {
	parent.HasChildren, parent.changed = true, true
	tx.newRecord(edgeKey(parent.ID, child.ID)).put(nil, 0)
}

// linkParents makes a new job known to its parents.
func (tx *txn) linkParents(j *Job) {
	if batch := tx.job(j.Batch); batch != nil && !batch.Members.Open {
		j.Parents = append(j.Parents, Parent{ID: batch.ID, When: OnOpen})
	}
	tx.loadJobs(j.parentIDs()...)
	for _, p := range j.Parents {
		if parent := tx.job(p.ID); parent != nil {
			tx.link(parent, j)
		}
	}
}

func (j *Job) parentIDs() []store.ID {
	all := make([]store.ID, len(j.Parents))
	for i, p := range j.Parents {
		all[i] = p.ID
	}
	return all
}

// meantParent returns p, or the job that has taken its place: the one that it
// turned out to repeat, or the run before it if it ended without having its turn.
func (tx *txn) meantParent(child *Job, p Parent) Parent {
	parent := tx.job(p.ID)
	if parent != nil && parent.DuplicateOf != none && p.Declared() {
		meant := []Parent{{ID: parent.DuplicateOf, When: p.When}}
		tx.breakCycles(child, meant)
		return meant[0]
	}
	for p.When == OnTurn && !p.Met && parent != nil && parent.State.Ended() {
		i := slices.IndexFunc(parent.Parents, func(q Parent) bool { return q.When == OnTurn && !q.Met })
		if i < 0 {
			break
		}
		p = parent.Parents[i]
		parent = tx.job(p.ID)
	}
	return p
}

// judge brings p.Met up to date, and says why the condition cannot hold if so.
func (tx *txn) judge(child *Job, p *Parent) (broken string) {
	if meant := tx.meantParent(child, *p); meant.ID != p.ID {
		tx.deletePrefix(edgeKey(p.ID, child.ID), true)
		if parent := tx.job(meant.ID); parent != nil && !slices.Contains(child.parentIDs(), meant.ID) {
			tx.link(parent, child)
		}
		*p, child.changed = meant, true
	}
	parent := tx.job(p.ID)
	met := false
	switch {
	case p.ID == cyclic:
		broken = "one of its parents turned out to wait for it: it is a cycle"
	case parent == nil:
		met = p.Met || p.When == OnTurn
		if !met {
			broken = fmt.Sprintf("its parent %s does not exist", Show(p.ID))
		}
	case p.When == OnOpen:
		met = parent.Members.Open
		if !met && (parent.SkippedBy != none || parent.DuplicateOf != none) {
			broken = "its batch was skipped"
		}
	case !parent.State.Ended():
	case p.When == OnSuccess && parent.State != Succeeded:
		broken = fmt.Sprintf("its parent %s ended as %s, and it runs only after a success", Show(p.ID), StateName(parent.State))
	case p.When == OnFailure && parent.State != Failed:
		broken = fmt.Sprintf("its parent %s ended as %s, and it runs only after a failure", Show(p.ID), StateName(parent.State))
	default:
		met = true
	}
	if met != p.Met {
		p.Met, child.changed = met, true
	}
	return broken
}

// judgeAll returns the first parent that rules j out, and why.
func (tx *txn) judgeAll(j *Job) (by store.ID, broken string) {
	tx.loadJobs(j.parentIDs()...)
	for i := range j.Parents {
		if why := tx.judge(j, &j.Parents[i]); why != "" && broken == "" {
			by, broken = j.Parents[i].ID, why
		}
	}
	return by, broken
}

func (j *Job) allMet() bool {
	return !slices.ContainsFunc(j.Parents, func(p Parent) bool { return !p.Met })
}

// parentsMet looks at all of j's parents. Unless they let it go on, it leaves j
// Awaiting or skips it.
func (tx *txn) parentsMet(j *Job, reason string) bool {
	if len(j.Parents) == 0 || j.Members.Open {
		return true
	}
	switch by, broken := tx.judgeAll(j); {
	case j.allMet():
		return true
	case broken != "":
		tx.skip(j, by, broken)
	case j.State != Awaiting || j.Due != 0 || j.history.total == 0:
		tx.enter(j, Awaiting, 0, reason)
	}
	return false
}

func (tx *txn) skip(j *Job, by store.ID, reason string) {
	j.SkippedBy = by
	if !j.IsBatch {
		tx.end(j, Event{State: Skipped, Reason: reason})
		return
	}
	// A batch ends after its members, which now skip in their turn.
	tx.enter(j, Awaiting, 0, reason)
	tx.tell(j)
	tx.batches = append(tx.batches, j)
}

// reconsider lets a child react to whatever state its parent is in now.
func (tx *txn) reconsider(child *Job, parent store.ID) {
	tx.failIfDamaged(child)
	waiting := child.State == Awaiting && !child.Members.Open && !child.Unresolved && child.Cancelling == ""
	if !waiting && child.State != Skipped && child.State != Cancelled {
		return
	}
	broken, by := "", parent
	for i := range child.Parents {
		if p := &child.Parents[i]; p.ID == parent {
			if why := tx.judge(child, p); why != "" {
				broken, by = why, p.ID
			}
		}
	}
	const back = "the parent that skipped it was requeued"
	switch {
	case child.SkippedBy == parent && broken == "" && child.State == Skipped:
		// To come back only to be skipped again would end its batch once too often.
		by, broken = tx.judgeAll(child)
		if broken != "" {
			child.SkippedBy, child.changed = by, true
			child.history.add(Event{Time: tx.now, State: Skipped, Reason: broken})
		} else {
			_ = tx.revive(child, back) // with something in its way, it stays skipped
		}
	case child.SkippedBy == parent && broken == "" && waiting:
		child.SkippedBy, child.changed = none, true
		tx.tell(child)
		tx.advance(child, back)
	case !waiting || child.SkippedBy != none:
	case broken != "":
		tx.skip(child, by, broken)
	case child.allMet():
		tx.advance(child, "")
	}
}
