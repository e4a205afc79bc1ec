package memstore

import (
	"github.com/tidwall/btree"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/internal/query"
)

// job is a stored job, with a link to its lane's indexes.
type job struct {
	store.Job
	lane *lane
}

func (j *job) export(withArgs bool) store.Job {
	out := j.Job
	if !withArgs {
		out.Args = nil
	}
	return out
}

// jobTable holds the jobs and their indexes.
type jobTable struct {
	// byID is a tree because the jobs in use have neighbouring IDs. A map would
	// scatter them, and miss the cache on each lookup and all through each GC.
	byID    *index
	found   btree.PathHint       // The last lookup ended here.
	lanes   map[store.Lane]*lane // A lane is deleted with its last job.
	byLabel map[string]*index    // Each is in order of ID, and none is empty.
	byDue   *index
	wants   uint64 // This numbers the wants that have been served.
}

func newJobTable() *jobTable {
	return &jobTable{
		byID:    newIndex(earlier),
		lanes:   map[store.Lane]*lane{},
		byLabel: map[string]*index{},
		byDue:   newIndex(earlier),
	}
}

// find returns nil for a job that is absent.
func (t *jobTable) find(id *store.ID) *job {
	k, _ := t.byID.GetHint(newKey(0, id, nil), &t.found)
	return k.job
}

// stale reports whether a job's version is not the stored one.
func (t *jobTable) stale(guard store.Job) bool {
	j := t.find(&guard.ID)
	return j == nil && guard.Version != 0 || j != nil && guard.Version != j.Version
}

// put creates a job or replaces it.
func (t *jobTable) put(from *store.Job) {
	if j := t.find(&from.ID); j != nil {
		t.update(j, from)
		return
	}
	l := t.lanes[from.Lane]
	if l == nil {
		l = &lane{Lane: from.Lane, byPriority: newIndex(func(a, b key) bool { return compareClaims(a, b) < 0 })}
		t.lanes[from.Lane] = l
	}
	l.size++
	j := &job{*from, l}
	j.Lane, j.Version, j.Was = l.Lane, 1, j.State // The jobs of a lane share its strings.
	t.byID.add(j.key(0))
	for _, label := range j.Labels {
		if t.byLabel[label] == nil {
			t.byLabel[label] = newIndex(earlier)
		}
		t.byLabel[label].add(j.key(0))
	}
	t.reindex(j, (*index).add)
}

func (t *jobTable) update(j *job, from *store.Job) {
	t.reindex(j, (*index).remove)
	j.Version++
	j.State, j.Was, j.Owner, j.Claims = from.State, from.State, from.Owner, from.Claims
	j.Changed, j.Due, j.Meta = from.Changed, from.Due, from.Meta
	if from.Args != nil {
		j.Args = from.Args
	}
	t.reindex(j, (*index).add)
}

func (t *jobTable) delete(j *job) {
	t.reindex(j, (*index).remove)
	for _, label := range j.Labels {
		if labelled := t.byLabel[label]; labelled != nil {
			labelled.remove(j.key(0))
			if labelled.Len() == 0 {
				delete(t.byLabel, label)
			}
		}
	}
	j.lane.size--
	if j.lane.size == 0 {
		delete(t.lanes, j.Lane)
	}
	t.byID.remove(j.key(0))
	*j = job{} // Spare room in a tree's nodes may still point here.
}

// reindex adds j to the indexes that depend on its changeable fields, or removes it from them.
func (t *jobTable) reindex(j *job, change func(*index, key)) {
	l, state := j.lane, j.State
	if query.Rank(&j.Job) != 0 {
		state = prioritized
		change(l.byPriority, j.key(j.Changed))
	}
	if l.byState[state] == nil {
		l.byState[state] = newIndex(earlier)
	}
	change(l.byState[state], j.key(j.Changed))
	if j.Due != 0 {
		change(t.byDue, j.key(j.Due))
	}
}
