package memstore

import (
	"github.com/tidwall/btree"

	"github.com/errand/errand/store"
)

// job is a store.Job that shares its lane with others.
type job struct {
	lane       *lane
	labels     []string
	args, meta []byte

	id, owner    store.ID
	version      int64
	claims       int
	changed, due store.Time
	priority     int32
	state        store.State
}

func (j *job) export(withArgs bool) store.Job {
	out := store.Job{
		ID: j.id, Lane: j.lane.Lane, Priority: j.priority, Labels: j.labels,
		Version: j.version, State: j.state, Was: j.state, Owner: j.owner, Claims: j.claims,
		Changed: j.changed, Due: j.due, Meta: j.meta,
	}
	if withArgs {
		out.Args = j.args
	}
	return out
}

// jobTable holds the jobs and their indexes.
type jobTable struct {
	// byID is a tree because the jobs in use have neighbouring IDs. A map would
	// scatter them, and miss the cache on each lookup and all through each GC.
	byID    *index
	found   btree.PathHint       // where the last lookup ended
	lanes   map[store.Lane]*lane // those with jobs
	byLabel map[string]*index    // in order of ID; none is empty
	byDue   *index
	wants   uint64 // how many have been served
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

// current reports whether every job has the version that is stored.
func (t *jobTable) current(jobs []store.Job) bool {
	for i := range jobs {
		var version int64
		if j := t.find(&jobs[i].ID); j != nil {
			version = j.version
		}
		if version != jobs[i].Version {
			return false
		}
	}
	return true
}

func (t *jobTable) create(from *store.Job) {
	l := t.lanes[from.Lane]
	if l == nil {
		l = &lane{Lane: from.Lane}
		t.lanes[from.Lane] = l
	}
	l.size++
	j := &job{id: from.ID, lane: l, priority: from.Priority, labels: from.Labels}
	t.byID.add(j.key(0))
	for _, label := range j.labels {
		if t.byLabel[label] == nil {
			t.byLabel[label] = newIndex(earlier)
		}
		t.byLabel[label].add(j.key(0))
	}
	t.place(j, from)
}

func (t *jobTable) update(j *job, from *store.Job) {
	t.displace(j)
	t.place(j, from)
}

func (t *jobTable) delete(j *job) {
	t.displace(j)
	for _, label := range j.labels {
		if labelled := t.byLabel[label]; labelled != nil {
			labelled.remove(j.key(0))
			if labelled.Len() == 0 {
				delete(t.byLabel, label)
			}
		}
	}
	j.lane.size--
	if j.lane.size == 0 {
		delete(t.lanes, j.lane.Lane)
	}
	t.byID.remove(j.key(0))
	*j = job{} // spare room in a tree's nodes may still point here
}

// place writes the fields of j that can change, and indexes j by them.
func (t *jobTable) place(j *job, from *store.Job) {
	j.version++
	j.state, j.owner, j.claims = from.State, from.Owner, from.Claims
	j.changed, j.due, j.meta = from.Changed, from.Due, from.Meta
	if from.Args != nil {
		j.args = from.Args
	}
	j.lane.add(j)
	if j.due != 0 {
		t.byDue.add(j.key(j.due))
	}
}

// displace undoes the indexing of place.
func (t *jobTable) displace(j *job) {
	j.lane.remove(j)
	if j.due != 0 {
		t.byDue.remove(j.key(j.due))
	}
}
