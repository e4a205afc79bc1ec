package graph

import (
	"maps"
	"slices"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// scheduleRuns is how many runs of a schedule are kept whatever their age.
const scheduleRuns = 50

// Needs answers whether ended jobs are still needed, and remembers what many share.
// Its reads guard nothing: a job that gains a child is rewritten, and so is safe.
type Needs struct {
	tx     *txn.Tx
	known  map[store.ID]bool
	newest map[series][]store.ID
}

// series is the newest n jobs with a label.
type series struct {
	label string
	n     int
}

// MayRun reports whether a job is unfinished, or failed and may be requeued.
func MayRun(j *job.Job) bool { return j != nil && (!j.State.Ended() || j.State == job.Failed) }

// NewNeeds returns a Needs that reads through tx.
func NewNeeds(tx *txn.Tx) *Needs {
	return &Needs{tx, map[store.ID]bool{}, map[series][]store.ID{}}
}

// NextPage forgets all but the answers that the last page of jobs used, since the
// pages of a large batch or of one parent's edges come together.
func (n *Needs) NextPage() {
	maps.DeleteFunc(n.known, func(id store.ID, _ bool) bool { return n.tx.Jobs[id] == nil })
	n.tx.Forget()
}

// Needed reports whether an ended job must stay whatever its age.
func (n *Needs) Needed(j *job.Job) bool {
	skipper := n.tx.Peek(j.SkippedBy)
	return skipper != nil && skipper.State != job.Succeeded ||
		j.Void && n.standsForStored(j) ||
		(j.HasChildren || j.Batch != job.None) && n.neededByOthers(j) ||
		j.KeepLast > 0 && n.among(j, series{job.KindLabel + j.Kind, j.KeepLast}) ||
		j.Schedule != "" && n.among(j, series{job.ScheduleLabel + j.Schedule, scheduleRuns}) && n.tx.PeekRecord(keyspace.Schedule+j.Schedule).Exists
}

// neededByOthers reports whether a job that may run has j as a parent or a
// member, or the same holds for a batch around j.
func (n *Needs) neededByOthers(j *job.Job) bool {
	needed, ok := n.known[j.ID]
	if ok {
		return needed
	}
	for after := ""; j.HasChildren && !needed; {
		edges := n.tx.Scan(keyspace.OfJob(j.ID, keyspace.Edge), after, txn.Page)
		needed = slices.ContainsFunc(n.tx.Fetch(false, keyspace.IDsAtEnd(edges)...), func(stored store.Job) bool {
			child := job.Load(stored)
			return MayRun(child) && slices.ContainsFunc(child.Parents, func(p job.Parent) bool {
				return p.ID == j.ID && p.When != job.NoOverlap
			})
		})
		if len(edges) < txn.Page {
			break
		}
		after = edges[len(edges)-1].Key
	}
	if outer := n.tx.Peek(j.Batch); !needed && outer != nil {
		needed = MayRun(outer) || n.neededByOthers(outer)
	}
	n.known[j.ID] = needed
	return needed
}

func (n *Needs) among(j *job.Job, s series) bool {
	newest, ok := n.newest[s]
	if !ok {
		for cursor, more := "", true; more; more = cursor != "" && len(newest) < s.n {
			var found []store.Job
			found, cursor = n.tx.List(txn.Matching(s.label, store.Filter{}), cursor, s.n-len(newest))
			newest = append(newest, job.IDs(slices.DeleteFunc(found, func(j store.Job) bool { return job.IsVoid(j.State) }))...)
		}
		n.newest[s] = newest
	}
	return slices.Contains(newest, j.ID)
}

// standsForStored reports whether a void job's ID must still lead to its original. The
// calls of a busy debounce key are so many that theirs need to only while that may run.
func (n *Needs) standsForStored(j *job.Job) bool {
	original := n.tx.Peek(j.DuplicateOf)
	return original != nil && (j.DebounceKey == "" || MayRun(original))
}
