package redisstore

import (
	"strings"

	"github.com/errand/errand/store"
)

// keys names the keys of a store. There are a few large ones rather than one
// for each job, so that one command serves a whole batch. The scripts in lua/
// know these names too.
type keys struct {
	prefix string // It is a hash tag, which keeps all the keys on one node of a Cluster.
	format string // This hash has the fields version and oldest.

	inbox   string // This list has new jobs that are not yet in the keys below.
	jobs    string // This hash maps an ID to the job without its arguments.
	args    string // This hash maps an ID to the arguments.
	shelves string // This sorted set names the shelves that hold jobs.
	due     string // This sorted set has IDs, scored by Due.
	labels  string // Each member of this sorted set is a label, a NUL and an ID.

	recordHeaders string // This hash maps a key to its version and due time.
	recordValues  string // This hash maps a key to its value.
	recordKeys    string // This sorted set has the keys in order.
	recordsDue    string // This sorted set has keys, scored by Due.

	hints string // This is the Pub/Sub channel.
}

func newKeys(prefix string) keys {
	p := "{" + prefix + "}:"
	return keys{
		prefix: p, format: p + "format",
		inbox: p + "inbox", jobs: p + "jobs", args: p + "args", shelves: p + "shelves", due: p + "due", labels: p + "labels",
		recordHeaders: p + "records:heads", recordValues: p + "records:values",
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

// stateCode is a state, as a character from A on.
type stateCode byte

// ranked is the code of Enqueued jobs whose Priority is not zero. Those need a
// second index, and the usual ones should not pay for it.
const ranked stateCode = '@'

func codeOf(state store.State) stateCode { return ranked + stateCode(state) }

func (code stateCode) state() store.State { return max(store.State(code-ranked), store.Enqueued) }

// shelf is the jobs of one lane that have one state code. Running jobs are also kept apart
// by owner. Each job is on exactly one shelf.
type shelf struct {
	code  stateCode
	owner store.ID
	lane  store.Lane
}

func shelfOf(job *store.Job) shelf {
	s := shelf{code: codeOf(job.State), lane: job.Lane}
	switch {
	case job.State == store.Running:
		s.owner = job.Owner
	case job.State == store.Enqueued && job.Priority != 0:
		s.code = ranked
	}
	return s
}

// laneName joins with a tab, since names hold no control characters.
func laneName(lane store.Lane) string { return lane.Queue + "\t" + lane.Kind }

func (s shelf) name() string {
	if s.code.state() == store.Running {
		return string(s.code) + string(s.owner[:]) + laneName(s.lane)
	}
	return string(s.code) + laneName(s.lane)
}

func parseShelf(name string) (s shelf, ok bool) {
	if name == "" {
		return s, false
	}
	s.code, name = stateCode(name[0]), name[1:]
	if s.code.state() == store.Running {
		name = name[copy(s.owner[:], name):]
	}
	s.lane.Queue, s.lane.Kind, ok = strings.Cut(name, "\t")
	return s, ok
}
