package redisstore

import (
	"strings"

	"github.com/errand/errand/store"
)

// keys names the keys of a store. There are a few large ones rather than one
// for each job, so that one command serves a whole batch. The scripts in lua/
// know these names too.
type keys struct {
	prefix string // a hash tag, which puts all the keys in one Cluster slot
	format string // hash: version, oldest

	inbox   string // list: new jobs that are not yet in the keys below
	jobs    string // hash: ID to the job without its arguments
	args    string // hash: ID to arguments
	shelves string // sorted by name: the shelves that hold jobs
	due     string // sorted by Due: IDs
	labels  string // sorted by name: label, NUL, ID

	recordHeads  string // hash: key to version and due time
	recordValues string // hash: key to value
	recordKeys   string // sorted by name: keys
	recordsDue   string // sorted by Due: keys

	hints string // the Pub/Sub channel
}

func newKeys(prefix string) keys {
	p := "{" + prefix + "}:"
	return keys{
		prefix: p, format: p + "format",
		inbox: p + "inbox", jobs: p + "jobs", args: p + "args", shelves: p + "shelves", due: p + "due", labels: p + "labels",
		recordHeads: p + "records:heads", recordValues: p + "records:values",
		recordKeys: p + "records:keys", recordsDue: p + "records:due",
		hints: p + "hints",
	}
}

// aclRules are enough for a Redis user to use the store.
func (k *keys) aclRules() string {
	return "~" + k.prefix + "* &" + k.prefix + "* +@all -@dangerous +info"
}

// shelf is the key of a shelf's IDs, sorted by Changed.
func (k *keys) shelf(s shelf) string { return k.prefix + "shelf:" + s.name() }

// rank is the key that has a lane's ranked jobs in the order of claiming: the
// score is -Priority, and the member is Changed and ID.
func (k *keys) rank(lane store.Lane) string { return k.prefix + "rank:" + laneName(lane) }

func rankMember(changed store.Time, id store.ID) []byte {
	return append(appendTime(nil, changed), id[:]...)
}

func labelMember(label string, id store.ID) string { return label + "\x00" + string(id[:]) }

// place is a state, as a character from A on.
type place byte

// ranked is the place of Enqueued jobs whose Priority is not zero. Those need a
// second index, and the usual ones should not pay for it.
const ranked place = '@'

func placeOf(state store.State) place { return ranked + place(state) }

func (p place) state() store.State { return max(store.State(p-ranked), store.Enqueued) }

// shelf is the jobs of one lane in one place. Running jobs are also kept apart
// by owner. Each job is on exactly one shelf.
type shelf struct {
	place place
	owner store.ID
	lane  store.Lane
}

func shelfOf(job *store.Job) shelf {
	s := shelf{place: placeOf(job.State), lane: job.Lane}
	switch {
	case job.State == store.Running:
		s.owner = job.Owner
	case job.State == store.Enqueued && job.Priority != 0:
		s.place = ranked
	}
	return s
}

// laneName joins with a tab, since names hold no control characters.
func laneName(lane store.Lane) string { return lane.Queue + "\t" + lane.Kind }

func (s shelf) name() string {
	if s.place.state() == store.Running {
		return string(s.place) + string(s.owner[:]) + laneName(s.lane)
	}
	return string(s.place) + laneName(s.lane)
}

func parseShelf(name string) (s shelf, ok bool) {
	if name == "" {
		return s, false
	}
	s.place, name = place(name[0]), name[1:]
	if s.place.state() == store.Running {
		name = name[copy(s.owner[:], name):]
	}
	s.lane.Queue, s.lane.Kind, ok = strings.Cut(name, "\t")
	return s, ok
}
