package job

import (
	"time"

	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/store"
)

// Details is all that a job stores beside its columns and arguments.
type Details struct {
	Policy
	Created store.Time
	// LenientArgs lets the handler pass over fields of the arguments that its type lacks.
	LenientArgs bool

	Delay        time.Duration // It becomes NotBefore once the parents are done.
	NotBefore    store.Time
	DisplacedDue store.Time // what Due was before the clock stepped back
	Delayed      bool       // NotBefore comes from a Delay, and is not a time that a user named.

	Failures      int // attempts spent
	Restarts      int // interruptions since it last finished a step or snoozed
	Losses        int
	Error         string
	Result        []byte
	ResultSecrets []string // It names of members of the result.
	Progress      Progress
	Cancelling    string // why, once a cancel has been asked for
	Erasing       bool   // It was deleted, and goes as soon as it has ended.
	Unresolved    bool   // It was stored without a look at its parents, keys or limits.
	HasTakenKeys  bool   // It has them although it is Unresolved.
	CopyOf        store.ID

	History History
	Log     LogIndex

	IdempotencyKey  string
	UniqueKey       string
	UniqueFor       time.Duration
	DebounceKey     string
	DebounceLongest time.Duration
	LastCall        store.Time // of those that were folded into a debounced job
	DuplicateOf     store.ID
	// Aliases are its kind's other names, under which it holds its keys too.
	Aliases []string

	Parents     []Parent
	SkippedBy   store.ID
	HasChildren bool
	HasSteps    bool
	Propagating bool // A record holds the work that its last change has left.

	HoldsSlot, HoldsToken bool
	Ticket                int64 // its number in the line at a gate

	Schedule string
	Tick     store.Time

	Batch   store.ID // the batch that it is a member of
	IsBatch bool
	Members Members

	unknown []byte // fields of a later version
}

// Progress is how far a running job says that it is.
type Progress struct {
	Done, Total int64
	Note        string
}

// detailsFormat starts every encoding, which is therefore never empty.
const detailsFormat = 1

// fields fixes the stored form. Add only at the end, with a higher tag.
func (d *Details) fields(c *codec.Codec) {
	codec.Number(c, 1, &d.Created)
	codec.Number(c, 2, &d.Attempts)
	codec.Number(c, 3, &d.BackoffFirst)
	codec.Number(c, 4, &d.BackoffMost)
	codec.Number(c, 5, &d.Timeout)
	codec.Number(c, 6, &d.Keep)
	codec.Number(c, 7, &d.KeepLast)
	codec.Flag(c, 8, &d.AtMostOnce)
	codec.Text(c, 9, &d.LimitKey)
	codec.Number(c, 10, &d.LimitN)
	codec.Flag(c, 11, &d.StrictOrder)
	codec.Text(c, 12, &d.RateKey)
	codec.Number(c, 13, &d.RateN)
	codec.Number(c, 14, &d.RatePer)
	codec.Text(c, 15, &d.OnFailure)
	codec.Text(c, 16, &d.OnEnd)
	codec.Strings(c, 17, &d.Secrets)
	codec.List(c, 18, &d.Headers, func(h *Header, c *codec.Codec) {
		codec.Text(c, 1, &h.Name)
		codec.Text(c, 2, &h.Value)
	})
	codec.Number(c, 19, &d.Delay)
	codec.Number(c, 20, &d.NotBefore)
	codec.Number(c, 21, &d.Failures)
	codec.Number(c, 22, &d.Losses)
	codec.Text(c, 23, &d.Error)
	codec.Text(c, 24, &d.Result)
	codec.Number(c, 25, &d.Progress.Done)
	codec.Number(c, 26, &d.Progress.Total)
	codec.Text(c, 27, &d.Progress.Note)
	codec.Text(c, 28, &d.Cancelling)
	codec.Flag(c, 29, &d.Erasing)
	codec.Flag(c, 30, &d.Unresolved)
	codec.ID(c, 31, &d.CopyOf)
	codec.Text(c, 32, &d.History.encoded)
	codec.Number(c, 33, &d.History.Total)
	codec.Number(c, 34, &d.Log.End)
	codec.Text(c, 35, &d.Log.Tail)
	codec.List(c, 36, &d.Log.Blocks, func(b *LogBlock, c *codec.Codec) {
		codec.Number(c, 1, &b.Number)
		codec.Number(c, 2, &b.Bytes)
	})
	codec.Text(c, 37, &d.IdempotencyKey)
	codec.Text(c, 38, &d.UniqueKey)
	codec.Number(c, 39, &d.UniqueFor)
	codec.Text(c, 40, &d.DebounceKey)
	codec.Number(c, 41, &d.DebounceLongest)
	codec.ID(c, 42, &d.DuplicateOf)
	codec.List(c, 43, &d.Parents, func(p *Parent, c *codec.Codec) {
		codec.ID(c, 1, &p.ID)
		codec.Number(c, 2, &p.When)
		codec.Flag(c, 3, &p.Met)
	})
	codec.ID(c, 44, &d.SkippedBy)
	codec.Flag(c, 45, &d.HasChildren)
	codec.Flag(c, 46, &d.HasSteps)
	codec.Flag(c, 47, &d.Propagating)
	codec.Flag(c, 48, &d.HoldsSlot)
	codec.Flag(c, 49, &d.HoldsToken)
	codec.Number(c, 50, &d.Ticket)
	codec.Text(c, 51, &d.Schedule)
	codec.Number(c, 52, &d.Tick)
	codec.ID(c, 53, &d.Batch)
	codec.Flag(c, 54, &d.IsBatch)
	codec.Flag(c, 55, &d.Members.Open)
	codec.Number(c, 56, &d.Members.Total)
	codec.Number(c, 57, &d.Members.Succeeded)
	codec.Number(c, 58, &d.Members.Failed)
	codec.Number(c, 59, &d.Members.Cancelled)
	codec.Number(c, 60, &d.Members.Skipped)
	codec.Number(c, 61, &d.Members.Propagating)
	codec.Number(c, 62, &d.Members.Action)
	codec.Flag(c, 63, &d.LenientArgs)
	codec.Strings(c, 64, &d.ResultSecrets)
	codec.Strings(c, 65, &d.Aliases)
	codec.Number(c, 66, &d.Restarts)
	codec.Flag(c, 67, &d.Delayed)
	codec.Flag(c, 68, &d.HasTakenKeys)
	codec.Number(c, 69, &d.DisplacedDue)
	codec.Number(c, 70, &d.LastCall)
	codec.Flag(c, 71, &d.Members.GaveUp)
	c.Unknown(&d.unknown)
}

func (d *Details) encode() []byte {
	size := 32 + len(d.History.encoded) + len(d.Result) + len(d.Error) + len(d.Log.Tail)
	c := &codec.Codec{Buf: append(make([]byte, 0, size), detailsFormat)}
	d.fields(c)
	return c.Buf
}

func (d *Details) decode(meta []byte) error {
	if len(meta) == 0 || meta[0] != detailsFormat {
		return codec.ErrDamaged
	}
	c := codec.Reader(meta[1:])
	d.fields(&c)
	return c.Err()
}

// Condition is what a child needs of a parent.
type Condition uint8

// The conditions.
const (
	OnSuccess Condition = iota
	OnFailure
	OnEnd
	// NoOverlap is OnEnd for a job that only must not run beside the one before it.
	NoOverlap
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

// Members is what a batch knows of its members.
type Members struct {
	Open bool // Its own parents and time are behind it, so they may start.

	Total, Succeeded, Failed, Cancelled, Skipped int

	Propagating int          // It counts the members whose change may yet bring others back.
	Action      MemberAction // It is still on its way to the members.
	GaveUp      bool         // Someone gave up on a member, so that the batch would go on.
}

// Unfinished returns how many members have not ended.
func (m Members) Unfinished() int { return m.Total - m.Succeeded - m.Failed - m.Cancelled - m.Skipped }

// A MemberAction is something that a batch does to all its members.
type MemberAction uint8

// The actions on members.
const (
	CancelMembers MemberAction = iota + 1
	RequeueMembers
	GiveUpMembers
)

// LogIndex is what a job holds of its log; see package joblog.
type LogIndex struct {
	End    int64      // the offset at which the log goes on
	Tail   []byte     // the newest lines
	Blocks []LogBlock // the records, by the block in which each starts
}

// A LogBlock counts the stored bytes of one MiB of a log's offsets.
type LogBlock struct{ Number, Bytes int64 }

// Stored returns the bytes of the log's records.
func (l *LogIndex) Stored() (bytes int64) {
	for _, b := range l.Blocks {
		bytes += b.Bytes
	}
	return bytes
}
