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
	Labels   []string // They are indexed and distinct. Each is like a Lane's name, but of up to 255 bytes.

	// A write passes the Version that was read, or 0 for a new job. The
	// store adds 1.
	Version int64
	State   State
	// Was is the State at Version, which saves a store from reading before it
	// writes. Reads and claims set it, and writers leave it alone.
	Was     State
	Owner   ID  // It is zero unless the job is Running.
	Claims  int // It tells attempts apart, since Version also changes for other reasons.
	Changed Time
	Due     Time // This is when to look at the job next. It is zero if the job is Enqueued or Running.

	Args []byte // They have 1 byte to 1 MiB. On a write, nil keeps the stored ones.
	Meta []byte // It has 1 byte to 4 MiB, and usually a few dozen bytes.
}

// Size returns the bytes of the job's Args and Meta.
func (j *Job) Size() int { return len(j.Args) + len(j.Meta) }

// Order is the direction of a listing. Ties are broken the same way on every page.
type Order uint8

// The orders.
const (
	Newest Order = iota // The latest job comes first.
	Oldest              // The earliest job comes first.
)

// Filter selects jobs. A job must match every field, and an empty field matches any job.
type Filter struct {
	States        []State
	Queues, Kinds []string
	Since, Until  Time // These bound Changed, and both are inclusive.
	Order         Order
}

// Page asks for one page of a listing.
//
// The method returns the jobs and the cursor of the next page, which is empty
// after the last. To bound its work, a store may return a short or empty page
// with a cursor. A job that does not change between pages is on exactly one of them.
type Page struct {
	Cursor   string // It is empty for the first page.
	Limit    int    // It is at least 1.
	WithArgs bool   // Without it, Args is nil.
	// MaxBytes, if set, bounds the Size of the jobs that the store reads. Once
	// they are larger, it keeps no more of them and returns ErrTooLarge.
	MaxBytes int
}

// Head says since when a lane has had work: Since is the earliest Changed of
// its Enqueued jobs.
type Head struct {
	Lane
	Since Time
}
