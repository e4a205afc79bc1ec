package lifecycle

import (
	"fmt"
	"slices"

	"github.com/errand/errand/internal/engine/graph"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/store"
)

// An edge is a record under the parent that names a child. Adding one rewrites
// the parent, so that no change of the parent can miss it.
func edgePrefix(parent store.ID) string     { return keyspace.OfJob(parent, keyspace.Edge) }
func edgeKey(parent, child store.ID) string { return edgePrefix(parent) + keyspace.Hex(child) }

func (tx *Tx) link(parent, child *job.Job) {
	parent.HasChildren, parent.Dirty = true, true
	tx.NewRecord(edgeKey(parent.ID, child.ID)).Put(nil, 0)
}

// linkParents makes a new job known to its parents.
func (tx *Tx) linkParents(j *job.Job) {
	if batch := tx.Job(j.Batch); batch != nil && !batch.Members.Open {
		j.Parents = append(j.Parents, job.Parent{ID: batch.ID, When: job.OnOpen})
	}
	tx.LoadJobs(j.ParentIDs()...)
	for _, p := range j.Parents {
		if parent := tx.Job(p.ID); parent != nil {
			tx.link(parent, j)
		}
	}
}

// meantParent returns the parent that child really waits for. If p is a duplicate, that is its
// original. If p only prevents an overlap and ended before it could start, that is the job
// which p was waiting for.
func (tx *Tx) meantParent(child *job.Job, p job.Parent) job.Parent {
	parent := tx.Job(p.ID)
	if parent != nil && parent.DuplicateOf != job.None && p.Declared() {
		meant := []job.Parent{{ID: parent.DuplicateOf, When: p.When}}
		(&graph.Finder{Tx: tx.Tx}).BreakCycles(child, meant)
		return meant[0]
	}
	for p.When == job.NoOverlap && !p.Met && parent != nil && parent.State.Ended() {
		i := slices.IndexFunc(parent.Parents, func(q job.Parent) bool { return q.When == job.NoOverlap && !q.Met })
		if i < 0 {
			break
		}
		p = parent.Parents[i]
		parent = tx.Job(p.ID)
	}
	return p
}

// checkParent brings p.Met up to date, and says why the condition cannot hold if so.
func (tx *Tx) checkParent(child *job.Job, p *job.Parent) (broken string) {
	if meant := tx.meantParent(child, *p); meant.ID != p.ID {
		tx.DropPrefix(edgeKey(p.ID, child.ID))
		if parent := tx.Job(meant.ID); parent != nil && !slices.Contains(child.ParentIDs(), meant.ID) {
			tx.link(parent, child)
		}
		*p, child.Dirty = meant, true
	}
	parent := tx.Job(p.ID)
	met := false
	switch {
	case p.ID == graph.Cyclic:
		broken = "one of its parents turned out to wait for it: it is a cycle"
	case parent == nil:
		met = p.Met || p.When == job.NoOverlap
		if !met {
			broken = fmt.Sprintf("its parent %s does not exist", job.Show(p.ID))
		}
	case p.When == job.OnOpen:
		met = parent.Members.Open
		if !met && (parent.SkippedBy != job.None || parent.DuplicateOf != job.None) {
			broken = "its batch was skipped"
		}
	case !parent.State.Ended():
	case p.When == job.OnSuccess && parent.State != job.Succeeded:
		broken = fmt.Sprintf("its parent %s ended as %s, and it runs only after a success", job.Show(p.ID), job.StateName(parent.State))
	case p.When == job.OnFailure && parent.State != job.Failed:
		broken = fmt.Sprintf("its parent %s ended as %s, and it runs only after a failure", job.Show(p.ID), job.StateName(parent.State))
	default:
		met = true
	}
	if met != p.Met {
		p.Met, child.Dirty = met, true
	}
	return broken
}

// checkParents returns the first parent that rules j out, and why.
func (tx *Tx) checkParents(j *job.Job) (by store.ID, broken string) {
	tx.LoadJobs(j.ParentIDs()...)
	for i := range j.Parents {
		if why := tx.checkParent(j, &j.Parents[i]); why != "" && broken == "" {
			by, broken = j.Parents[i].ID, why
		}
	}
	return by, broken
}

func allMet(j *job.Job) bool {
	return !slices.ContainsFunc(j.Parents, func(p job.Parent) bool { return !p.Met })
}

// parentsMet looks at all of j's parents. Unless they let it go on, it leaves j
// Awaiting or skips it.
func (tx *Tx) parentsMet(j *job.Job, reason string) bool {
	if len(j.Parents) == 0 || j.Members.Open {
		return true
	}
	switch by, broken := tx.checkParents(j); {
	case allMet(j):
		return true
	case broken != "":
		tx.skip(j, by, broken)
	case j.State != job.Awaiting || j.Due != 0 || j.History.Total == 0:
		tx.enter(j, job.Awaiting, 0, reason)
	}
	return false
}

func (tx *Tx) skip(j *job.Job, by store.ID, reason string) {
	j.SkippedBy = by
	if !j.IsBatch {
		tx.end(j, job.Event{State: job.Skipped, Reason: reason})
		return
	}
	// A batch ends after its members, which are now skipped too.
	tx.enter(j, job.Awaiting, 0, reason)
	tx.notifyDependents(j)
	tx.batches = append(tx.batches, j)
}

// reconsider lets a child react to whatever state its parent is in now.
func (tx *Tx) reconsider(child *job.Job, parent store.ID) {
	tx.failIfDamaged(child)
	waiting := child.State == job.Awaiting && !child.Members.Open && !child.Unresolved && child.Cancelling == ""
	if !waiting && child.State != job.Skipped && child.State != job.Cancelled {
		return
	}
	broken, by := "", parent
	for i := range child.Parents {
		if p := &child.Parents[i]; p.ID == parent {
			if why := tx.checkParent(child, p); why != "" {
				broken, by = why, p.ID
			}
		}
	}
	const back = "the parent that skipped it was requeued"
	switch {
	case child.SkippedBy == parent && broken == "" && child.State == job.Skipped:
		// To come back only to be skipped again would end its batch once too often.
		by, broken = tx.checkParents(child)
		if broken != "" {
			child.SkippedBy, child.Dirty = by, true
			child.History.Add(job.Event{Time: tx.Now, State: job.Skipped, Reason: broken})
		} else {
			_ = tx.revive(child, back) // With something in its way, it stays skipped.
		}
	case child.SkippedBy == parent && broken == "" && waiting:
		child.SkippedBy, child.Dirty = job.None, true
		tx.notifyDependents(child)
		tx.advance(child, back)
	case !waiting || child.SkippedBy != job.None:
	case broken != "":
		tx.skip(child, by, broken)
	case allMet(child):
		tx.advance(child, "")
	}
}

// breakLateCycles is for a job that gets its edges after others began to wait for it.
func (tx *Tx) breakLateCycles(j *job.Job) {
	if j.HasChildren {
		(&graph.Finder{Tx: tx.Tx}).BreakCycles(j, j.Parents)
	}
}
