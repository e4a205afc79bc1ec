package job

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/store"
)

// The limits on what users store, beside those of package refusal.
const (
	MaxParents = 10_000
	MaxTags    = 100
	MaxHeaders = 64 << 10
)

// Job is a job with its Details decoded. One with Version 0 is a draft.
type Job struct {
	store.Job
	Details
	Damaged bool // The stored Details could not be read.
	Kept    bool // See KeptBit.
	Void    bool // See VoidBit.

	// Joins says that a draft's Batch is already stored and does not count it yet.
	Joins bool
	// AsksIfDuplicate says that whoever enqueues a draft must learn whether it repeats a job.
	AsksIfDuplicate bool

	// These say what a commit does with it: check its version, write it, write its
	// arguments too, or delete it.
	Guarded, Dirty, NewArgs, Deleted bool
}

// None is the ID of no job.
var None store.ID

// NewID returns an ID that sorts after those that this process made before.
func NewID() store.ID { return store.ID(uuid.Must(uuid.NewV7())) }

// Show returns id as users see it.
func Show(id store.ID) string { return uuid.UUID(id).String() }

// IDs returns the IDs of stored jobs.
func IDs(jobs []store.Job) []store.ID {
	all := make([]store.ID, len(jobs))
	for i := range jobs {
		all[i] = jobs[i].ID
	}
	return all
}

// Missing is the refusal for an ID that names nothing.
func Missing(id store.ID) error {
	return refusal.NotFound("there is no job %s; it may have been deleted or have expired", Show(id))
}

// Load decodes a stored job.
func Load(stored store.Job) *Job {
	j := new(Job)
	j.Load(stored)
	return j
}

// Load makes j the decoded form of a stored job.
func (j *Job) Load(stored store.Job) {
	*j = Job{Job: stored}
	if j.State.Ended() {
		j.Kept, j.Void = j.State&KeptBit != 0, IsVoid(j.State)
		j.State &^= KeptBit | VoidBit
	}
	if j.decode(stored.Meta) != nil {
		j.Details = Details{Created: stored.Changed}
		j.Damaged = true
	}
}

// Stored returns j as it is written.
func (j *Job) Stored() store.Job {
	s := j.Job
	s.Meta = j.encode()
	if j.Kept {
		s.State |= KeptBit
	}
	if j.Void {
		s.State |= VoidBit
	}
	if j.Version > 0 && !j.NewArgs {
		s.Args = nil
	}
	return s
}

// Meant returns the ID of the job that stands for j: its original if it is a duplicate.
func (j *Job) Meant() store.ID { return cmp.Or(j.DuplicateOf, j.ID) }

// HasKeys reports whether j has an idempotency, unique or debounce key.
func (j *Job) HasKeys() bool {
	return j.IdempotencyKey != "" || j.UniqueKey != "" || j.DebounceKey != ""
}

// IsSoleRun reports whether a claimed job holds a Limit's slot and runs at most once.
func (j *Job) IsSoleRun() bool { return j.HoldsSlot && j.AtMostOnce }

// ParentIDs returns the IDs of j's parents.
func (j *Job) ParentIDs() []store.ID {
	all := make([]store.ID, len(j.Parents))
	for i, p := range j.Parents {
		all[i] = p.ID
	}
	return all
}

// The prefixes of labels.
const (
	TagLabel      = "tag:"
	ScheduleLabel = "schedule:"
	KindLabel     = "kind:"
)

// BatchLabel returns the label of a batch's members.
func BatchLabel(batch store.ID) string { return "batch:" + keyspace.Hex(batch) }

// BatchOf undoes BatchLabel.
func BatchOf(label string) (batch store.ID, ok bool) {
	batch = keyspace.IDAtEnd(label)
	return batch, label == BatchLabel(batch)
}

// AddLabels adds the labels that follow from a draft's details.
func (j *Job) AddLabels() {
	add := func(label string) {
		if !slices.Contains(j.Labels, label) {
			j.Labels = append(slices.Clip(j.Labels), label)
		}
	}
	if j.Batch != None {
		add(BatchLabel(j.Batch))
	}
	if j.Schedule != "" {
		add(ScheduleLabel + j.Schedule)
	}
	if j.KeepLast > 0 {
		add(KindLabel + j.Kind)
	}
}

// Clip makes text fit to be stored: valid UTF-8 of about limit bytes at most. It
// keeps both ends, since a wrapped error ends in its cause.
func Clip(text string, limit int) string {
	if len(text) > limit {
		text = fmt.Sprintf("%s [%d bytes left out] %s", text[:limit*3/4], len(text)-limit, text[len(text)-limit/4:])
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// The states.
const (
	Enqueued              = store.Enqueued
	Running               = store.Running
	Awaiting  store.State = 3
	Scheduled store.State = 4
	Throttled store.State = 5
	Retrying  store.State = 6
	Succeeded             = store.FirstEnded
	Failed                = Succeeded + 1
	Cancelled             = Succeeded + 2
	Skipped               = Succeeded + 3

	// KeptBit is added to the stored state of an ended job that expires at its own
	// Due. The sweep by age then does not meet it.
	KeptBit store.State = 4
	// VoidBit is added to the stored state of a duplicate that only stands for its
	// original. No listing or count has it.
	VoidBit store.State = 8
)

// EndedStates has the stored states of ended jobs.
var EndedStates = []store.State{
	Succeeded, Failed, Cancelled, Skipped, Skipped | VoidBit,
	Succeeded | KeptBit, Failed | KeptBit, Cancelled | KeptBit, Skipped | KeptBit, Skipped | KeptBit | VoidBit,
}

var stateNames = map[store.State]string{
	Enqueued: "enqueued", Running: "running", Awaiting: "awaiting", Scheduled: "scheduled", Throttled: "throttled",
	Retrying: "retrying", Succeeded: "succeeded", Failed: "failed", Cancelled: "cancelled", Skipped: "skipped",
}

// StateName returns the name of a state, with or without its bits.
func StateName(s store.State) string {
	if s.Ended() {
		s &^= KeptBit | VoidBit
	}
	return stateNames[s]
}

// StoredStates returns the states under which jobs in the named one are stored.
func StoredStates(name string) []store.State {
	for s, known := range stateNames {
		switch {
		case known != name:
		case s.Ended():
			return []store.State{s, s | KeptBit}
		default:
			return []store.State{s}
		}
	}
	return nil
}

// IsVoid reports whether a stored state is that of a void job.
func IsVoid(s store.State) bool { return s.Ended() && s&VoidBit != 0 }
