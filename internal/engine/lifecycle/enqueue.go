package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/errand/errand/internal/engine/graph"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// A call is the drafts of one Enqueue, which are stored all or none.
type call struct {
	drafts []*job.Job // parents and batches before those that need them
	ids    []store.ID // in step with drafts: its own, or that of the job it repeats
	graph  bool
	txn.Share
}

// Enqueue stores drafts, all or none, and returns for each its own ID or that
// of the job that it repeats. It may change the drafts.
func (e *Engine) Enqueue(ctx context.Context, drafts []*job.Job) ([]store.ID, error) {
	if err := ctx.Err(); err != nil || len(drafts) == 0 {
		return nil, err
	}
	c := &call{drafts: drafts, ids: make([]store.ID, len(drafts)), graph: isGraph(drafts)}
	var order []int
	if c.graph {
		var err error
		if order, err = graph.InOrder(drafts); err != nil {
			return nil, err
		}
		c.drafts = make([]*job.Job, len(drafts))
		for to, from := range order {
			c.drafts[to] = drafts[from]
		}
	}
	for i, j := range c.drafts {
		items, bytes := j.Weight()
		c.Items, c.Bytes, c.ids[i] = c.Items+items, c.Bytes+bytes, j.ID
	}

	var err error
	switch {
	case e.besideOthers && !joins(drafts):
		err = e.enqueueBesideOthers(ctx, c)
	case len(drafts) > 1 && (c.Items > txn.MaxWrite || c.Bytes > txn.MaxWriteBytes):
		err = e.stage(ctx, c)
	default:
		if err = e.enqueues.Submit(ctx, c); txn.IsConflict(err) && !e.InTx() {
			// What it needs may stay locked for long, so it waits without holding a writer.
			if err = e.Update(ctx, admitAll([]*call{c})); err == nil {
				err = c.Err
			}
		}
	}
	if errors.Is(err, store.ErrUnknown) {
		return nil, fmt.Errorf("errand: job %s may or may not be stored; with an IdempotencyKey the call is safe to repeat: %w", job.Show(drafts[0].ID), err)
	}
	if err != nil {
		return nil, err
	}
	if !c.graph {
		return c.ids, nil
	}
	asGiven := make([]store.ID, len(drafts))
	for i, from := range order {
		asGiven[from] = c.ids[i]
	}
	return asGiven, nil
}

// appendPlain admits drafts offline. It reports false if any needs the store.
func (s *scratch) appendPlain(jobs []store.Job, drafts []*job.Job) ([]store.Job, bool) {
	for i, draft := range drafts {
		s.job, s.tx.Err = *draft, nil
		related := len(draft.Parents) > 0 || draft.IsBatch
		if !related {
			s.tx.Admit(&s.job, false)
		}
		if related || s.tx.Err != nil {
			return jobs[:len(jobs)-i], false
		}
		jobs = append(jobs, s.job.Stored())
	}
	return jobs, true
}

// write stores a group of calls: the plain ones in one insert, and the others
// in one commit.
func (e *Engine) write(ctx context.Context, calls []*call) {
	fail := func(calls []*call, err error) {
		for _, c := range calls {
			c.Err = err
		}
	}
	now, err := e.Now(ctx)
	if err != nil {
		fail(calls, err)
		return
	}
	offline := newScratch(now)
	defer offline.free()
	var plain, related []*call
	jobs := make([]store.Job, 0, len(calls)+len(calls[0].drafts)-1)
	for _, c := range calls {
		var ok bool
		jobs, ok = offline.appendPlain(jobs, c.drafts)
		if ok {
			plain = append(plain, c)
		} else {
			related = append(related, c)
		}
	}
	if len(plain) > 0 {
		switch err := e.insert(ctx, jobs); {
		case err == nil:
		case errors.Is(err, store.ErrUnknown) && !e.InTx():
			// The guarded path finds out whether they are there.
			if err := e.Try(ctx, 0, err, admitAll(plain)); err != nil {
				fail(plain, err)
			}
		default:
			fail(plain, err)
		}
	}
	if len(related) > 0 {
		if err := e.writeRelated(ctx, related); err != nil {
			fail(related, err)
		}
	}
}

func (e *Engine) writeRelated(ctx context.Context, calls []*call) error {
	// Busy servers can keep a large write from ever finding all its parents
	// unchanged. Where no caller needs an answer, they can resolve it themselves.
	needsAnswer := slices.ContainsFunc(calls, func(c *call) bool {
		return hasKeys(c.drafts) || joins(c.drafts)
	})
	if e.InTx() {
		return e.Update(ctx, admitAll(calls))
	}
	err := e.Try(ctx, 2*txn.PatientTries, nil, admitAll(calls))
	if needsAnswer || !errors.Is(err, store.ErrConflict) {
		return err
	}
	return e.Update(ctx, func(tx *Tx) error {
		for _, c := range calls {
			if c.Err == nil && tx.Job(c.drafts[0].ID) == nil {
				for _, draft := range c.drafts {
					tx.addUnresolved(draft.Clone())
				}
			}
		}
		return nil
	})
}

func hasKeys(drafts []*job.Job) bool { return slices.ContainsFunc(drafts, (*job.Job).HasKeys) }

func joins(drafts []*job.Job) bool {
	return slices.ContainsFunc(drafts, func(j *job.Job) bool { return j.Joins })
}

func admitAll(calls []*call) func(*Tx) error {
	return func(tx *Tx) error {
		var drafts []*job.Job
		for _, c := range calls {
			drafts = append(drafts, c.drafts...)
		}
		tx.prefetchDrafts(drafts)
		for _, c := range calls {
			switch {
			case tx.Unsure && tx.landed(c.drafts, c.ids):
				c.Err = nil
			case tx.repeats(c):
				c.Err = tx.checkRepeat(c)
			default:
				c.Err = tx.checkCall(c)
				if c.Err == nil {
					tx.join(c.drafts)
					tx.admitDrafts(c.drafts, c.ids, c.graph)
				}
			}
		}
		return nil
	}
}

// prefetchDrafts reads what admitting drafts will need.
func (tx *Tx) prefetchDrafts(drafts []*job.Job) {
	own := make(map[store.ID]bool, len(drafts))
	var related []store.ID
	var keys, gates []string
	for _, j := range drafts {
		own[j.ID] = true
		if tx.Unsure || j.IsBatch {
			related = append(related, j.ID)
		}
		for _, id := range append(j.ParentIDs(), j.Batch) {
			if id != job.None && !own[id] {
				related = append(related, id)
			}
		}
		if !tx.debouncesLater(j) {
			keys, gates = appendKeys(keys, j), appendGates(gates, j)
		}
	}
	if len(keys)+len(gates) > 0 {
		gates = slices.DeleteFunc(gates, tx.arrivesByNote)
		// An unfinished import may yet bring the same keys and gates.
		tx.LoadRecords(slices.Concat(keys, gates, []string{keyspace.Importing})...)
		if tx.Err == nil && tx.PeekRecord(keyspace.Importing).Exists {
			tx.FailIfImporting()
		}
	}
	for _, key := range keys {
		related = append(related, holdersOf(tx.PeekRecord(key))...)
	}
	tx.LoadJobs(related...)
	var pages []string
	for _, key := range gates {
		pages = tx.gate(key).line.appendLastPage(pages)
	}
	tx.LoadRecords(pages...)
}

// join counts new members into the stored batches that they name.
func (tx *Tx) join(drafts []*job.Job) {
	for _, j := range drafts {
		if j.Joins {
			batch := tx.Job(j.Batch)
			batch.Members.Total++
			batch.Dirty = true
		}
	}
}

// admitDrafts adds copies of drafts, and notes the ID that stands for each.
// keepDuplicates stores those that repeat another job as Skipped, for the sake
// of any that refer to them.
func (tx *Tx) admitDrafts(drafts []*job.Job, ids []store.ID, keepDuplicates bool) {
	for i, draft := range drafts {
		ids[i] = tx.Admit(draft.Clone(), keepDuplicates)
	}
}

// Admit adds a new job and returns its ID, or that of the job that it repeats.
func (tx *Tx) Admit(j *job.Job, keepDuplicate bool) store.ID {
	if tx.debouncesLater(j) {
		j.LastCall = tx.Now
		tx.addUnresolved(j)
		return j.ID
	}
	tx.startDebounce(j)
	original := tx.takeKeys(j)
	if original == job.None || keepDuplicate {
		tx.Add(j)
		tx.start(j, original)
	} else if batch := tx.Job(j.Batch); batch != nil {
		batch.Members.Total--
		tx.touchBatch(batch)
	}
	if original != job.None {
		return original
	}
	return j.ID
}

// debouncesLater reports whether a draft has a busy debounce key, and nobody who needs to
// hear what came of it. Such a job is its own note: a server resolves many in one commit.
func (tx *Tx) debouncesLater(j *job.Job) bool {
	return j.DebounceKey != "" && j.Version == 0 && !j.AsksIfDuplicate && j.IdempotencyKey == "" && tx.Busy(exclusiveRecords(j)[0])
}

// start sends a job on its way, or skips it as a duplicate of original.
func (tx *Tx) start(j *job.Job, original store.ID) {
	if original != job.None {
		j.DuplicateOf = original
		tx.skip(j, job.None, fmt.Sprintf("it repeats job %s, which has the same key", job.Show(original)))
		return
	}
	tx.linkParents(j)
	tx.advance(j, "")
}

// addUnresolved adds a job for a server to look at, without reading anything.
func (tx *Tx) addUnresolved(j *job.Job) {
	tx.Add(j)
	j.Unresolved, j.Due = true, tx.Now
	if len(j.Parents) == 0 && j.Batch == job.None {
		tx.startDelay(j)
	}
}

// resolve does for an unresolved job what Admit would have done.
func (tx *Tx) resolve(j *job.Job) {
	if batch := tx.Job(j.Batch); batch != nil && batch.Unresolved {
		tx.resolve(batch)
	}
	j.Unresolved = false
	tx.breakLateCycles(j)
	original := job.None
	if !j.HasTakenKeys && !tx.inDuplicate(j) {
		original = tx.takeKeys(j)
	}
	tx.start(j, original)
}

// isGraph reports whether drafts can refer to each other, which takes a batch.
func isGraph(drafts []*job.Job) bool {
	return slices.ContainsFunc(drafts, func(j *job.Job) bool { return j.IsBatch })
}
