package lifecycle

import (
	"encoding/hex"
	"slices"
	"sync"

	"github.com/errand/errand/store"
)

// The states. They are stored, so their numbers are fixed.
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

	// keptBit is added to the stored state of an ended job that its own Due
	// expires, which takes it out of the way of the sweep by age.
	keptBit store.State = 4
)

var stateNames = map[store.State]string{
	Enqueued: "enqueued", Running: "running", Awaiting: "awaiting", Scheduled: "scheduled", Throttled: "throttled",
	Retrying: "retrying", Succeeded: "succeeded", Failed: "failed", Cancelled: "cancelled", Skipped: "skipped",
}

// StateName returns the name of a state, as stored or not.
func StateName(s store.State) string {
	if s.Ended() {
		s &^= keptBit | voidBit
	}
	return stateNames[s]
}

// StoredStates returns the states under which jobs in the named one are stored.
func StoredStates(name string) []store.State {
	for s, known := range stateNames {
		switch {
		case known != name:
		case s.Ended():
			return []store.State{s, s | keptBit}
		default:
			return []store.State{s}
		}
	}
	return nil
}

// DefaultQueue is the queue of a job that names none.
const DefaultQueue = "default"

// Job is a job with its Details decoded. One with Version 0 is a draft.
type Job struct {
	store.Job
	Details
	// Damaged says that the stored Details could not be read.
	Damaged bool

	// Joins says that a draft's Batch is already stored and does not count it yet.
	Joins bool
	// AsksIfDuplicate says that whoever enqueues a draft must learn whether it repeats a job.
	AsksIfDuplicate bool

	kept bool // see keptBit
	void bool // see voidBit

	// What a txn has done with it.
	used, changed, deleted, newArgs bool
}

// spareJobs saves most of what an enqueue or an attempt would allocate: a Job is large.
var spareJobs = sync.Pool{New: func() any { return new(Job) }}

func spareJob() *Job { return spareJobs.Get().(*Job) }

// Recycle gives up jobs that nothing refers to any more.
func Recycle(jobs ...*Job) {
	for _, j := range jobs {
		*j = Job{}
		spareJobs.Put(j)
	}
}

// Load decodes a stored job.
func Load(stored store.Job) *Job {
	j := spareJob()
	j.Load(stored)
	return j
}

// Load makes j the decoded form of a stored job.
func (j *Job) Load(stored store.Job) {
	*j = Job{Job: stored}
	if j.State.Ended() {
		j.kept, j.void = j.State&keptBit != 0, IsVoid(j.State)
		j.State &^= keptBit | voidBit
	}
	if j.decode(stored.Meta) != nil {
		j.Details = Details{Created: stored.Changed}
		j.Damaged = true
	}
}

// stored returns j as it is written.
func (j *Job) stored() store.Job {
	s := j.Job
	s.Meta = j.encode()
	if j.kept {
		s.State |= keptBit
	}
	if j.void {
		s.State |= voidBit
	}
	if j.Version > 0 && !j.newArgs {
		s.Args = nil
	}
	return s
}

// clone returns a copy of a draft that rules can change.
func (j *Job) clone() *Job {
	c := spareJob()
	*c = *j
	c.Parents = slices.Clone(j.Parents)
	return c
}

// size is how much of a write a draft takes.
func (j *Job) size() (items, bytes int) {
	bytes = len(j.Args) + 200 + 24*len(j.Parents) + 200*len(j.Labels)
	for _, h := range j.Headers {
		bytes += len(h.Name) + len(h.Value)
	}
	return 1 + len(j.Parents), bytes
}

// draftFields is the form in which a draft waits in a stage or a schedule.
func draftFields(draft **Job, c *codec) {
	if c.reading {
		*draft = new(Job)
	}
	j := *draft
	var details []byte
	if !c.reading {
		details = j.encode()
	}
	ident(c, 1, &j.ID)
	text(c, 2, &j.Queue)
	text(c, 3, &j.Kind)
	number(c, 4, &j.Priority)
	list(c, 5, &j.Labels, stringField)
	text(c, 6, &j.Args)
	text(c, 7, &details)
	if c.reading && j.decode(details) != nil {
		c.damaged = true
	}
}

func encodeDrafts(drafts []*Job) []byte {
	var c codec
	list(&c, 1, &drafts, draftFields)
	return c.buf
}

func decodeDrafts(encoded []byte) ([]*Job, error) {
	var drafts []*Job
	c := reader(encoded)
	list(&c, 1, &drafts, draftFields)
	if len(drafts) == 0 {
		return nil, errDamaged
	}
	return drafts, c.err()
}

// The prefixes of labels.
const (
	TagLabel      = "tag:"
	ScheduleLabel = "schedule:"
	kindLabel     = "kind:"
)

// BatchLabel returns the label of a batch's members.
func BatchLabel(batch store.ID) string { return "batch:" + hexID(batch) }

// label adds the labels that follow from a draft's details.
func (j *Job) label() {
	add := func(label string) {
		if !slices.Contains(j.Labels, label) {
			j.Labels = append(slices.Clip(j.Labels), label)
		}
	}
	if j.Batch != none {
		add(BatchLabel(j.Batch))
	}
	if j.Schedule != "" {
		add(ScheduleLabel + j.Schedule)
	}
	if j.KeepLast > 0 {
		add(kindLabel + j.Kind)
	}
}

var none store.ID

func hexID(id store.ID) string { return hex.EncodeToString(id[:]) }

// idAtEnd returns the ID that a record's key ends in.
func idAtEnd(key string) (id store.ID) {
	raw, _ := hex.DecodeString(key[max(0, len(key)-2*len(id)):]) // a bad key names no job
	copy(id[:], raw)
	return id
}

// jobPrefix starts the keys of the records that live and die with a job.
func jobPrefix(id store.ID) string { return "job/" + hexID(id) + "/" }

func ids(jobs []store.Job) []store.ID {
	all := make([]store.ID, len(jobs))
	for i := range jobs {
		all[i] = jobs[i].ID
	}
	return all
}
