package keyspace

import (
	"encoding/hex"
	"strings"

	"github.com/errand/errand/store"
)

// The keys, and with a closing slash the prefixes of keys. In the first three, the *
// stands for a job's ID; see OfJob.
const (
	Edge    = "job/*/child/" // It names a child of the job.
	LogPart = "job/*/log/"
	Step    = "job/*/step/"

	Idempotency = "idempotency/" // These three name the jobs that hold a key.
	Unique      = "unique/"
	Debounce    = "debounce/"
	Limit       = "limit/" // These two are gates.
	Rate        = "rate/"
	Line        = "line/"   // a page of the jobs that wait at a gate
	Propagation = "follow/" // how far a job's change has reached its members and children
	Stage       = "stage/"  // a large enqueue on its way in
	StagePart   = "staged/"
	Alerts      = "alerts" // the kinds that hear of every failure

	// A note is a change to a busy record, which one server folds into it; see package txn.
	GateNote  = "note/gate/"
	BatchNote = "note/batch/"
	LogNote   = "note/logs/"

	Logged   = "logs/job/" // It marks a job that has parts of a log.
	LogSize  = "logs/size"
	LogFreed = "logs/freed" // Format 1 kept here what was yet to be taken off that size.

	Schedule      = "schedule/"
	Declarations  = "declarations"         // how far the schedules are in line with each declaration
	Declared      = "declared/"            // the names in one declaration
	SchedulePause = expiring + "pause/"    // the pause of a schedule that nobody declares for now
	Skipping      = expiring + "skipping/" // It marks a schedule that keeps skipping ticks.

	Kind         = "kind/"
	Server       = "server/"
	Servers      = "servers" // It is rewritten whenever a server comes or goes.
	Heartbeat    = "pulse/"
	LostServer   = expiring + "lost/"
	Retention    = "retention/"
	PausedQueues = "paused-queues"
	Lease        = "lease/"

	Throughput   = expiring + "stats/"
	KindsByHour  = expiring + "runs/hour/"
	KindsByDay   = expiring + "runs/day/"
	Clock        = "clock"
	Importing    = "import/progress" // keeps servers out while it exists
	LastImported = "import/done"

	Script         = "script/def/"
	ScriptBundle   = "script/bundle/"
	ScriptUpload   = "script/upload/" // a bundle that no script has yet
	ScriptLog      = "script/log/"
	ScriptSite     = "script/site"
	ScriptRevision = "script/revision" // It is rewritten with every script, so that a server polls one record.
	ScriptServer   = expiring + "script/server/"
	KuduHooks      = "script/kudu/hooks"

	expiring = "expiring/"
)

// An Owner is the package that writes a class of records.
type Owner string

// Export says what a move to another store does with a record.
type Export uint8

// The ways in which records are exported.
const (
	Moves    Export = iota // It goes, and the target must not have its own.
	Replaces               // It goes over the one that a program writes just by starting.
	WithJobs               // It goes if the jobs that its key names do, and is erased with them.
	Stays                  // It is about the processes of its own store.
)

// A Class is the records under one of the keys above.
type Class struct {
	Key    string
	Owner  Owner
	Export Export
}

// Classes has every class.
var Classes = []Class{
	{Edge, "lifecycle", WithJobs}, {Step, "lifecycle", WithJobs},
	{Idempotency, "lifecycle", Moves}, {Unique, "lifecycle", Moves}, {Debounce, "lifecycle", Moves},
	{Limit, "lifecycle", Moves}, {Rate, "lifecycle", Moves}, {Line, "lifecycle", Moves},
	{Propagation, "lifecycle", Moves}, {Stage, "lifecycle", Moves}, {StagePart, "lifecycle", Moves},
	{Alerts, "lifecycle", Replaces}, {GateNote, "lifecycle", Moves}, {BatchNote, "lifecycle", Moves},

	{LogPart, "joblog", WithJobs}, {Logged, "joblog", WithJobs},
	{LogSize, "joblog", Moves}, {LogNote, "joblog", Moves}, {LogFreed, "joblog", Stays},

	{Schedule, "schedule", Moves}, {SchedulePause, "schedule", Replaces}, {Skipping, "schedule", Replaces},
	{Declarations, "schedule", Stays}, {Declared, "schedule", Stays},

	{Kind, "cluster", Replaces}, {Retention, "cluster", Replaces}, {PausedQueues, "cluster", Moves},
	{Server, "cluster", Stays}, {Servers, "cluster", Stays}, {Heartbeat, "cluster", Stays}, {LostServer, "cluster", Stays},
	{Lease, "lease", Stays},

	{Throughput, "stats", Replaces}, {KindsByHour, "stats", Replaces}, {KindsByDay, "stats", Replaces},
	{Clock, "txn", Stays}, {Importing, "transfer", Stays}, {LastImported, "transfer", Stays},

	{Script, "script", Moves}, {ScriptBundle, "script", Moves}, {ScriptUpload, "script", Moves}, {ScriptLog, "script", Moves},
	{ScriptSite, "script", Replaces}, {ScriptRevision, "script", Replaces}, {ScriptServer, "script", Stays},
	{KuduHooks, "kudu", Moves},
}

// ClassOf returns the class of a record. One that only a later version knows gets
// the zero Class, and so moves.
func ClassOf(key string) Class {
	if _, rest, ok := CutJob(key); ok {
		key = "job/*/" + rest
	}
	for _, c := range Classes {
		if key == c.Key || strings.HasPrefix(key, c.Key) && strings.HasSuffix(c.Key, "/") {
			return c
		}
	}
	return Class{}
}

// Expires reports whether a record is simply deleted when it is due. That holds for
// the expiring records of a later version too. Any other is its owner's to act on.
func Expires(key string) bool {
	return strings.HasPrefix(key, expiring) || strings.HasPrefix(key, Unique)
}

// Hex returns an ID as keys and labels have it.
func Hex(id store.ID) string { return hex.EncodeToString(id[:]) }

// IDAtEnd returns the ID that a key ends in. For a bad key it names nothing.
func IDAtEnd(key string) (id store.ID) {
	raw, _ := hex.DecodeString(key[max(0, len(key)-2*len(id)):])
	copy(id[:], raw)
	return id
}

// IDsAtEnd returns IDAtEnd of each record.
func IDsAtEnd(records []store.Record) []store.ID {
	ids := make([]store.ID, len(records))
	for i, r := range records {
		ids[i] = IDAtEnd(r.Key)
	}
	return ids
}

// AllOfJob starts the keys of the records that live and die with a job.
func AllOfJob(id store.ID) string { return "job/" + Hex(id) + "/" }

// OfJob returns the prefix of one job's records of a class whose key has a *.
func OfJob(id store.ID, class string) string { return AllOfJob(id) + class[len("job/*/"):] }

// CutJob splits a key that starts with AllOfJob.
func CutJob(key string) (job store.ID, rest string, ok bool) {
	n := len("job//") + 2*len(job)
	if len(key) < n || !strings.HasPrefix(key, "job/") {
		return job, "", false
	}
	return IDAtEnd(key[:n-1]), key[n:], true
}

// JobsIn returns the jobs without which a record has no use.
func JobsIn(key string) []store.ID {
	owner, _, _ := CutJob(key)
	switch class := ClassOf(key); {
	case class.Export != WithJobs:
		return nil
	case class.Key == Logged:
		return []store.ID{IDAtEnd(key)}
	case class.Key == Edge:
		return []store.ID{owner, IDAtEnd(key)}
	}
	return []store.ID{owner}
}
