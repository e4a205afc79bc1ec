package store

import (
	"math"
	"time"
)

// ID names a job or a server. Clients make IDs; later ones sort after earlier
// ones, byte by byte.
type ID [16]byte

// Time is microseconds since 1970 on the store's clock. Zero is never. Stored
// times are below 2^53, so that a float64 holds them exactly.
type Time int64

// EndOfTime is later than every stored time.
const EndOfTime Time = math.MaxInt64 >> 10

// TimeOf converts t. The zero time becomes zero.
func TimeOf(t time.Time) Time {
	if t.IsZero() {
		return 0
	}
	return Time(t.UnixMicro())
}

// Std converts t to a time in UTC. Zero becomes the zero time.
func (t Time) Std() time.Time {
	if t == 0 {
		return time.Time{}
	}
	return time.UnixMicro(int64(t)).UTC()
}

// Add returns t+d.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Microseconds()) }

// Sub returns t-u, or the longest duration if that is too short.
func (t Time) Sub(u Time) time.Duration {
	return time.UnixMicro(int64(t)).Sub(time.UnixMicro(int64(u)))
}

// State is a stage of a job's life, from 1 to MaxState. A store acts only on
// Enqueued and Running; the others it indexes.
type State uint8

// The states that a store knows.
const (
	Enqueued State = 1
	Running  State = 2
	// FirstEnded is the lowest of the states in which jobs pile up and are
	// seldom written. A store may keep those apart; they can still come back.
	FirstEnded State = 16
	MaxState   State = 31
)

// Ended reports whether s is FirstEnded or above.
func (s State) Ended() bool { return s >= FirstEnded }

// Lane is the jobs of one kind in one queue. Both names are UTF-8 of 1 to 200
// bytes, without control characters.
type Lane struct{ Queue, Kind string }

// Count is how many jobs of a lane are in a state.
type Count struct {
	Lane
	State State
	N     int
}

// Job is a stored job: columns for what is claimed on and filtered by, and
// opaque bytes for the rest.
//
// ID, Lane, Priority and Labels never change, and every write repeats them. A
// job whose data was damaged from outside is returned with what is still known
// of it and no Meta, and can be put or deleted with the Version returned.
type Job struct {
	ID ID
	Lane
	Priority int32
	Labels   []string // indexed; distinct; like a Lane's names, up to 255 bytes

	// Version is the one read, on a write; 0 means that the job is new. The
	// store adds 1.
	Version int64
	State   State
	// Was is the State at Version, which saves a store from reading before it
	// writes. Reads and claims set it, and writers leave it alone.
	Was     State
	Owner   ID  // zero unless Running
	Claims  int // fences an attempt; Version also moves for other reasons
	Changed Time
	Due     Time // the next time to look at it; zero if Enqueued or Running

	Args []byte // never empty, at most 1 MiB; nil on a write keeps the stored ones
	Meta []byte // never empty; usually a few dozen bytes, at most 4 MiB
}

// Order is the order of a query's results. Ties are broken the same way on
// every page.
type Order uint8

// The orders. A query with a Label goes by ID instead of Changed, so that its
// pages hold still while the jobs change.
const (
	Newest  Order = iota // latest Changed first
	Oldest               // earliest Changed first
	Soonest              // those with a Due, earliest first
)

// Query selects jobs. Fields are ANDed, and an empty one matches any job.
type Query struct {
	// IDs goes with no other field but WithArgs. The jobs that exist come back
	// on one page, in any order. The IDs are distinct, and at most 10,000.
	IDs []ID
	// Heads goes with no other field. It selects each lane's Enqueued job with the
	// earliest Changed, and perhaps a few others, on one page and in any order. Only
	// their Lane and Changed count: one may have been claimed since.
	Heads bool

	States        []State
	Queues, Kinds []string
	Label         string
	Owner         ID // goes with States of just Running
	// Since and Until bound Changed, or under Soonest, Due. Both are inclusive.
	Since, Until Time

	Order    Order // Soonest goes with no other filter but Since and Until
	WithArgs bool  // without it, Args is nil
	Cursor   string
	Limit    int // at least 1
	// MaxBytes, if set, goes with any query but Heads. Once the jobs that the store has
	// read are larger than that, it keeps no more of them and returns ErrTooLarge.
	MaxBytes int
}

// Size returns the bytes of the job's Args and Meta.
func (j *Job) Size() int { return len(j.Args) + len(j.Meta) }

// Exceeded reports whether jobs of the given size are more than q allows.
func (q *Query) Exceeded(bytes int) bool { return q.MaxBytes > 0 && bytes > q.MaxBytes }
