package store

import (
	"context"
	"errors"
)

// A write that fails with any error but ErrUnknown has written nothing.
var (
	// ErrConflict means that a guard was stale, or that something named is
	// locked by a caller's transaction. Read again and repeat.
	ErrConflict = errors.New("store: conflict")
	// ErrUnknown is wrapped by the error of a write that was sent and not
	// answered: it may have happened, or may yet happen.
	ErrUnknown = errors.New("the store did not say whether the write happened")
	// ErrFull is wrapped by the error of a write that found no room, on disk or
	// in memory. A smaller one may still fit.
	ErrFull = errors.New("the store is full")
)

// ErrTooLarge is wrapped by the error of a read whose jobs exceed its MaxBytes.
var ErrTooLarge = errors.New("store: the jobs are too large for one read")

// Store keeps jobs and records. Its methods are safe for concurrent use, and a
// write that returns nil is durable and seen by every later read.
//
// Neither side changes the bytes of a slice after it has crossed this
// interface, so a store may keep or share them without copying. The slices of
// jobs and records themselves belong to the caller.
type Store interface {
	// Insert stores new jobs at Version 1, all or none. Callers never pass an
	// ID that they have sent before, and at most a few thousand jobs. A store
	// whose driver may send a request twice makes the second one harmless.
	Insert(ctx context.Context, jobs []Job) error

	// Exchange writes each job of x.Put alone and then claims, in one round
	// trip. A job that is stale, absent or locked is refused, never waited
	// for. The claims see the puts, and come back with their Args, in the
	// order of x.Want and within a Want in the order claimed.
	Exchange(ctx context.Context, x Exchange) (refused []ID, claimed []Job, err error)

	// Commit applies all of c, or none of it and returns ErrConflict. Commits
	// and exchanges are serializable: what c checks cannot change under it.
	Commit(ctx context.Context, c Change) error

	// JobsByID returns those of the jobs that exist, in any order. The IDs are
	// distinct, and at most 10,000. The other arguments are as in a [Page].
	JobsByID(ctx context.Context, ids []ID, withArgs bool, maxBytes int) ([]Job, error)

	// Jobs returns a page of the jobs that match f, in order of Changed.
	Jobs(ctx context.Context, f Filter, p Page) (jobs []Job, cursor string, err error)

	// JobsByLabel returns a page of the jobs that have a label and match f. They
	// are in order of ID, so that the pages hold still while the jobs change.
	JobsByLabel(ctx context.Context, label string, f Filter, p Page) (jobs []Job, cursor string, err error)

	// RunningJobs returns a page of the Running jobs of one server, latest
	// Changed first. The zero ID stands for every server.
	RunningJobs(ctx context.Context, owner ID, p Page) (jobs []Job, cursor string, err error)

	// DueJobs returns a page of the jobs with 0 < Due <= until, earliest first.
	DueJobs(ctx context.Context, until Time, p Page) (jobs []Job, cursor string, err error)

	// Heads returns the head of each lane that holds Enqueued jobs, in any order.
	Heads(ctx context.Context) ([]Head, error)

	// Records returns a record for each key, in step with keys. One that is
	// absent has its Key and Version 0.
	Records(ctx context.Context, keys []string) ([]Record, error)

	// Scan returns the first limit records with from <= Key < to, in order of
	// their keys' bytes.
	Scan(ctx context.Context, from, to string, limit int) ([]Record, error)

	// DueRecords returns the first limit records with 0 < Due <= until, earliest first.
	DueRecords(ctx context.Context, until Time, limit int) ([]Record, error)

	// Lanes returns the lanes that hold Enqueued jobs. Its cost grows with the
	// number of lanes, not of jobs: every server calls it five times a second.
	Lanes(ctx context.Context) ([]Lane, error)

	// Counts returns the number of jobs of each state and lane that has any.
	// Its cost does not grow with the number of jobs.
	Counts(ctx context.Context) ([]Count, error)

	// Now reads the clock that all users of the store share.
	Now(ctx context.Context) (Time, error)

	// Notify passes h to this value's watchers before it returns and, where
	// the store can, its Topic to other processes soon after. It never waits
	// for the network.
	Notify(h Hint)

	// Watch calls hear for each hint until stop is called. hear must not
	// block. Hints from other processes may be merged or lost, so watchers
	// also poll; a store mends its own listening connection.
	Watch(hear func(Hint)) (stop func())

	// In returns a view whose reads and writes are part of tx. The view never
	// commits tx, never leaves it unusable after a conflict, and ignores
	// Notify. If tx belongs to another database, In or the view's first call
	// says so.
	In(tx CallerTx) (Store, error)

	// Check looks for settings and conditions that endanger jobs or speed.
	// Each warning says what to do.
	Check(ctx context.Context) (warnings []string, err error)

	// Traits describes the store.
	Traits() Traits

	// Close releases what the store opened itself. Later calls fail.
	Close() error
}

// Traits are the fixed facts about a store that its users adapt to.
type Traits struct {
	// Name says which store this is, for people. It holds no password.
	Name string
	// Writers is how many inserts, or exchanges, one process should have in
	// flight at once. It is at least 1.
	Writers int
	// InMemory says that jobs take up memory rather than disk.
	InMemory bool
	// Remote says that each call crosses a network, so that round trips are worth
	// saving and an answer may come from a server that has been replaced. Otherwise
	// the store lies on this machine, and a read is current even while writes fail.
	Remote bool
}

// CallerTx is a transaction of the program's own, made by a store's Tx function.
type CallerTx struct {
	Handle any
	// Exclusive says that the transaction keeps every other writer out, so
	// that its reads are current and its writes cannot conflict.
	Exclusive bool
}

// Exchange is the fast path of a server: the outcomes of finished attempts go
// in, and new work comes out.
type Exchange struct {
	Put   []Job // These jobs exist, and each is guarded by its Version.
	Want  []Want
	Owner ID   // It becomes the Owner of the jobs claimed.
	Now   Time // It becomes their Changed.
}

// Want asks for up to N Enqueued jobs of one queue, among the given kinds.
// They are taken by highest Priority, then earliest Changed, then ID, across
// those kinds; for jobs that were not stored in order of ID, the order of
// storing may stand in for it. A claim makes a job Running, sets Owner and
// Changed, and adds 1 to Claims and Version.
//
// Fewer than N means that there were no more, apart from those that another
// transaction holds or committed only just now.
type Want struct {
	Queue string
	Kinds []string
	N     int
}

// Change is a set of writes. Every job and record named is guarded by its
// Version, where 0 means absent, and is named at most once. Callers keep a
// change to a few thousand items.
type Change struct {
	PutJobs, DeleteJobs, CheckJobs          []Job
	PutRecords, DeleteRecords, CheckRecords []Record
	// DeletePrefixes removes every record whose key starts with one of these,
	// unguarded, before PutRecords is applied and after its guards are checked.
	DeletePrefixes []string
	// Bulky says that the records are ones that stored jobs can do without, such as logs.
	Bulky bool
}

// NeedsRoom reports whether c is Bulky, or adds jobs while it ends and deletes none.
//
// A store that can go on writing when it is full refuses such a change, and any
// Insert, with ErrFull. It accepts other changes and every Exchange, so that its
// jobs can still end and be swept. Other stores may refuse any write when full.
func (c *Change) NeedsRoom() bool {
	adds, ends := false, len(c.DeleteJobs) > 0
	for i := range c.PutJobs {
		job := &c.PutJobs[i]
		adds = adds || job.Version == 0
		ends = ends || job.Version != 0 && job.State.Ended()
	}
	return c.Bulky || adds && !ends
}

// Record is a value under an ordered key.
type Record struct {
	Key   string // It is any bytes, at most 1,024.
	Value []byte // It has at most 8 MiB, and may be empty.
	// A write passes the Version that was read. The store then picks a positive one
	// that this key has never had, even before a delete.
	Version int64
	Due     Time
}

// PrefixEnd returns the first key after all those that start with prefix,
// which must not be empty or end in the byte 0xff.
func PrefixEnd(prefix string) string {
	end := []byte(prefix)
	end[len(end)-1]++
	return string(end)
}

// Topic says what a hint is about. Topics are bits, so that they can be merged.
type Topic uint8

// The topics.
const (
	Work      Topic = 1 << iota // A job became Enqueued.
	JobDue                      // A job got a Due.
	RecordDue                   // A record got a Due.
	Ended                       // A job ended or was deleted.
	Control                     // A server should look at its jobs, peers and queues.
	MoreWork                    // A server has been told of work that it has no room for.
)

// Hint tells watchers that something is worth a look. One from another process
// has only its Topic.
type Hint struct {
	Topic Topic
	Lane  Lane // With Work, it says where, if that is known.
	At    Time // With JobDue and RecordDue, it says when, if that is known.
}
