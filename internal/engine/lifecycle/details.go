package lifecycle

import (
	"time"

	"github.com/errand/errand/store"
)

// Policy is how a job is run and kept: what a kind can have a default for.
type Policy struct {
	Attempts     int           `json:",omitzero"` // 0 is DefaultAttempts
	BackoffFirst time.Duration `json:",omitzero"`
	BackoffMost  time.Duration `json:",omitzero"`
	Timeout      time.Duration `json:",omitzero"`
	Keep         time.Duration `json:",omitzero"`
	KeepLast     int           `json:",omitzero"`
	AtMostOnce   bool          `json:",omitzero"`
	LimitKey     string        `json:",omitzero"`
	LimitN       int           `json:",omitzero"`
	StrictOrder  bool          `json:",omitzero"`
	RateKey      string        `json:",omitzero"`
	RateN        int           `json:",omitzero"`
	RatePer      time.Duration `json:",omitzero"`
	OnFailure    string        `json:",omitzero"` // the kind of an alert
	OnEnd        string        `json:",omitzero"`
	Secrets      []string      `json:",omitzero"` // names of members of the arguments
	Headers      []Header      `json:",omitzero"`
}

// Header is a named text that travels with a job.
type Header struct{ Name, Value string }

// Details is all that a job stores beside its columns and arguments.
type Details struct {
	Policy
	Created store.Time
	// LenientArgs lets the handler pass over fields of the arguments that its type lacks.
	LenientArgs bool

	Delay        time.Duration // becomes NotBefore once the parents are done
	NotBefore    store.Time
	DisplacedDue store.Time // what Due was before the clock stepped back
	Delayed      bool       // NotBefore comes of a Delay, and is no time that a user named

	Failures      int // attempts spent
	Restarts      int // interruptions since it last finished a step or snoozed
	Losses        int
	Error         string
	Result        []byte
	ResultSecrets []string // names of members of the result
	Progress      Progress
	Cancelling    string // why, once a cancel has been asked for
	Erasing       bool   // deleted, and gone as soon as it has ended
	Unresolved    bool   // stored without a look at its parents, keys or limits
	HasTakenKeys  bool   // although it is Unresolved
	CopyOf        store.ID

	history history
	log     logIndex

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
	Spreading   bool // a follow-up record holds work that its last change left

	HoldsSlot, HoldsToken bool
	Ticket                int64 // its place in the line at a gate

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
func (d *Details) fields(c *codec) {
	number(c, 1, &d.Created)
	number(c, 2, &d.Attempts)
	number(c, 3, &d.BackoffFirst)
	number(c, 4, &d.BackoffMost)
	number(c, 5, &d.Timeout)
	number(c, 6, &d.Keep)
	number(c, 7, &d.KeepLast)
	flag(c, 8, &d.AtMostOnce)
	text(c, 9, &d.LimitKey)
	number(c, 10, &d.LimitN)
	flag(c, 11, &d.StrictOrder)
	text(c, 12, &d.RateKey)
	number(c, 13, &d.RateN)
	number(c, 14, &d.RatePer)
	text(c, 15, &d.OnFailure)
	text(c, 16, &d.OnEnd)
	list(c, 17, &d.Secrets, stringField)
	list(c, 18, &d.Headers, func(h *Header, c *codec) {
		text(c, 1, &h.Name)
		text(c, 2, &h.Value)
	})
	number(c, 19, &d.Delay)
	number(c, 20, &d.NotBefore)
	number(c, 21, &d.Failures)
	number(c, 22, &d.Losses)
	text(c, 23, &d.Error)
	text(c, 24, &d.Result)
	number(c, 25, &d.Progress.Done)
	number(c, 26, &d.Progress.Total)
	text(c, 27, &d.Progress.Note)
	text(c, 28, &d.Cancelling)
	flag(c, 29, &d.Erasing)
	flag(c, 30, &d.Unresolved)
	ident(c, 31, &d.CopyOf)
	text(c, 32, &d.history.events)
	number(c, 33, &d.history.total)
	number(c, 34, &d.log.end)
	text(c, 35, &d.log.tail)
	list(c, 36, &d.log.blocks, func(b *logBlock, c *codec) {
		number(c, 1, &b.number)
		number(c, 2, &b.bytes)
	})
	text(c, 37, &d.IdempotencyKey)
	text(c, 38, &d.UniqueKey)
	number(c, 39, &d.UniqueFor)
	text(c, 40, &d.DebounceKey)
	number(c, 41, &d.DebounceLongest)
	ident(c, 42, &d.DuplicateOf)
	list(c, 43, &d.Parents, func(p *Parent, c *codec) {
		ident(c, 1, &p.ID)
		number(c, 2, &p.When)
		flag(c, 3, &p.Met)
	})
	ident(c, 44, &d.SkippedBy)
	flag(c, 45, &d.HasChildren)
	flag(c, 46, &d.HasSteps)
	flag(c, 47, &d.Spreading)
	flag(c, 48, &d.HoldsSlot)
	flag(c, 49, &d.HoldsToken)
	number(c, 50, &d.Ticket)
	text(c, 51, &d.Schedule)
	number(c, 52, &d.Tick)
	ident(c, 53, &d.Batch)
	flag(c, 54, &d.IsBatch)
	flag(c, 55, &d.Members.Open)
	number(c, 56, &d.Members.Total)
	number(c, 57, &d.Members.Succeeded)
	number(c, 58, &d.Members.Failed)
	number(c, 59, &d.Members.Cancelled)
	number(c, 60, &d.Members.Skipped)
	number(c, 61, &d.Members.spreading)
	number(c, 62, &d.Members.order)
	flag(c, 63, &d.LenientArgs)
	list(c, 64, &d.ResultSecrets, stringField)
	list(c, 65, &d.Aliases, stringField)
	number(c, 66, &d.Restarts)
	flag(c, 67, &d.Delayed)
	flag(c, 68, &d.HasTakenKeys)
	number(c, 69, &d.DisplacedDue)
	number(c, 70, &d.LastCall)
	flag(c, 71, &d.Members.gaveUp)
}

func (d *Details) encode() []byte {
	size := 32 + len(d.history.events) + len(d.Result) + len(d.Error) + len(d.log.tail)
	c := &codec{buf: append(make([]byte, 0, size), detailsFormat)}
	d.fields(c)
	return append(c.buf, d.unknown...)
}

func (d *Details) decode(meta []byte) error {
	if len(meta) == 0 || meta[0] != detailsFormat {
		return errDamaged
	}
	c := reader(meta[1:])
	d.fields(&c)
	d.unknown = c.buf
	return c.err()
}
