package transfer

import (
	"encoding/binary"
	"slices"

	"github.com/errand/errand/internal/engine/graph"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// hidesParents reports whether a job has parents that know nothing of it yet, so
// that a selection would leave them behind. If it turns out to repeat a job, that
// one becomes the parent of its children.
func hidesParents(stored store.Job) bool {
	if stored.State != job.Awaiting || stored.Due == 0 {
		return false
	}
	j := job.Load(stored)
	return j.Unresolved && (len(j.Parents) > 0 || j.HasChildren)
}

// A selection picks what a move takes from a store that stands still: all that
// would outlast a sweep of any age. It is given every job and then every record, a
// page at a time, and remembers no more than a page.
type selection struct {
	all      bool
	tx       *txn.Tx
	needs    *graph.Needs
	logBytes int64
}

func (s *selection) takes(j *job.Job) bool {
	return j != nil && (s.all || graph.MayRun(j) || j.Kept || j.Propagating || s.needs.Needed(j))
}

// Jobs returns those of a page that go. It reuses the page.
func (s *selection) Jobs(page []store.Job) ([]store.Job, error) {
	s.needs.NextPage()
	tx, taken := s.tx, page[:0]
	var j job.Job
	for _, stored := range page {
		j.Load(stored)
		if !s.takes(&j) {
			continue
		}
		s.logBytes += j.Log.Stored()
		// No store takes a job without these. It is as damaged as before.
		if len(stored.Meta) == 0 || len(stored.Args) == 0 {
			stored.Meta = []byte{0}
		}
		if len(stored.Args) == 0 {
			stored.Args = []byte("null")
		}
		taken = append(taken, stored)
	}
	return taken, tx.Err
}

// Records returns those of a page that go, as another store needs them. It reuses the page.
func (s *selection) Records(page []store.Record) ([]store.Record, error) {
	s.needs.NextPage()
	tx, taken := s.tx, page[:0]
	var jobs []store.ID
	for _, r := range page {
		jobs = append(jobs, keyspace.JobsIn(r.Key)...)
	}
	tx.LoadJobs(jobs...)
	left := func(id store.ID) bool { return !s.takes(tx.Peek(id)) }
	for _, r := range page {
		switch class := keyspace.ClassOf(r.Key); {
		case class.Export == keyspace.Stays, slices.ContainsFunc(keyspace.JobsIn(r.Key), left):
			continue
		case class.Key == keyspace.LogSize, class.Key == keyspace.LogNote:
			// The size of the logs that go replaces the first of these, and the others stay.
			if s.logBytes == 0 {
				continue
			}
			r, s.logBytes = store.Record{Key: keyspace.LogSize, Value: binary.AppendVarint(nil, s.logBytes)}, 0
		case class.Key == keyspace.Propagation:
			r.Value = []byte("{}") // It starts again, since a cursor is good only in its own store.
		}
		taken = append(taken, r)
	}
	return taken, tx.Err
}
