package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/errand/errand/store"
)

// A call is the drafts of one Enqueue, which are stored all or none.
type call struct {
	drafts []*Job     // parents and batches before those that need them
	ids    []store.ID // in step with drafts: its own, or that of the job it repeats
	graph  bool
	ticket
}

// Enqueue stores drafts, all or none, and returns for each its own ID or that
// of the job that it repeats. It may change the drafts.
func (e *Engine) Enqueue(ctx context.Context, drafts []*Job) ([]store.ID, error) {
	if err := ctx.Err(); err != nil || len(drafts) == 0 {
		return nil, err
	}
	c := &call{drafts: drafts, ids: make([]store.ID, len(drafts)), graph: isGraph(drafts)}
	var order []int
	if c.graph {
		var err error
		if order, err = inOrder(drafts); err != nil {
			return nil, err
		}
		c.drafts = make([]*Job, len(drafts))
		for to, from := range order {
			c.drafts[to] = drafts[from]
		}
	}
	for i, j := range c.drafts {
		items, bytes := j.size()
		c.items, c.bytes, c.ids[i] = c.items+items, c.bytes+bytes, j.ID
	}

	var err error
	switch {
	case e.blind && !joins(drafts):
		err = e.enqueueBlind(ctx, c)
	case len(drafts) > 1 && (c.items > maxWrite || c.bytes > maxWriteBytes):
		err = e.stage(ctx, c)
	default:
		if err = e.enqueues.submit(ctx, e, c, (*Engine).write); isConflict(err) && !e.inTx {
			// What it needs may stay locked for long, so it waits without holding a writer.
			if err = e.update(ctx, admitAll([]*call{c})); err == nil {
				err = c.err
			}
		}
	}
	if errors.Is(err, store.ErrUnknown) {
		return nil, fmt.Errorf("errand: job %s may or may not be stored; with an IdempotencyKey the call is safe to repeat: %w", Show(drafts[0].ID), err)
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
func appendPlain(jobs []store.Job, drafts []*Job, now store.Time) ([]store.Job, bool) {
	tx := &txn{now: now}
	j := spareJob()
	defer Recycle(j)
	for i, draft := range drafts {
		if len(draft.Parents) > 0 || draft.IsBatch {
			return jobs[:len(jobs)-i], false
		}
		*j = *draft
		tx.admit(j, false)
		if tx.err != nil {
			return jobs[:len(jobs)-i], false
		}
		jobs = append(jobs, j.stored())
	}
	return jobs, true
}

// write stores a group of calls: the plain ones in one insert, and the others
// in one commit.
func (e *Engine) write(ctx context.Context, calls []*call) {
	fail := func(calls []*call, err error) {
		for _, c := range calls {
			c.err = err
		}
	}
	now, err := e.Now(ctx)
	if err != nil {
		fail(calls, err)
		return
	}
	var plain, related []*call
	jobs := make([]store.Job, 0, len(calls)+len(calls[0].drafts)-1)
	for _, c := range calls {
		var ok bool
		jobs, ok = appendPlain(jobs, c.drafts, now)
		if ok {
			plain = append(plain, c)
		} else {
			related = append(related, c)
		}
	}
	if len(plain) > 0 {
		switch err := e.insert(ctx, jobs); {
		case err == nil:
		case errors.Is(err, store.ErrUnknown) && !e.inTx:
			// The guarded path finds out whether they are there.
			if err := e.try(ctx, 0, err, admitAll(plain)); err != nil {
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
	// Busy servers can keep a large write from ever finding all its gates
	// unchanged. Where no caller needs an answer, they can resolve it themselves.
	needsAnswer := slices.ContainsFunc(calls, func(c *call) bool {
		return hasKeys(c.drafts) || joins(c.drafts)
	})
	if e.inTx {
		return e.update(ctx, admitAll(calls))
	}
	err := e.try(ctx, 2*patientTries, nil, admitAll(calls))
	if needsAnswer || !errors.Is(err, store.ErrConflict) {
		return err
	}
	return e.update(ctx, func(tx *txn) error {
		for _, c := range calls {
			if c.err == nil && tx.job(c.drafts[0].ID) == nil {
				for _, draft := range c.drafts {
					tx.addUnresolved(draft.clone())
				}
			}
		}
		return nil
	})
}

func hasKeys(drafts []*Job) bool { return slices.ContainsFunc(drafts, (*Job).HasKeys) }

func joins(drafts []*Job) bool {
	return slices.ContainsFunc(drafts, func(j *Job) bool { return j.Joins })
}

func admitAll(calls []*call) func(*txn) error {
	return func(tx *txn) error {
		var drafts []*Job
		for _, c := range calls {
			drafts = append(drafts, c.drafts...)
		}
		tx.prefetchDrafts(drafts)
		for _, c := range calls {
			if tx.unsure && tx.landed(c.drafts, c.ids) {
				c.err = nil
			} else if tx.repeats(c) {
				c.err = tx.checkRepeat(c)
			} else if c.err = tx.checkCall(c); c.err == nil {
				tx.join(c.drafts)
				tx.admitDrafts(c.drafts, c.ids, c.graph)
			}
		}
		return nil
	}
}

// prefetchDrafts reads what admitting drafts will need.
func (tx *txn) prefetchDrafts(drafts []*Job) {
	own := make(map[store.ID]bool, len(drafts))
	var related []store.ID
	var keys, gates []string
	for _, j := range drafts {
		own[j.ID] = true
		if tx.unsure || j.IsBatch {
			related = append(related, j.ID)
		}
		for _, id := range append(j.parentIDs(), j.Batch) {
			if id != none && !own[id] {
				related = append(related, id)
			}
		}
		keys, gates = j.appendKeys(keys), j.appendGates(gates)
	}
	if len(keys)+len(gates) > 0 {
		// An unfinished import may yet bring the same keys and gates.
		tx.loadRecords(slices.Concat(keys, gates, []string{ImportingKey})...)
		if tx.err == nil && tx.records[ImportingKey].exists {
			tx.failIfImporting()
		}
	}
	for _, key := range keys {
		if r := tx.records[key]; r != nil {
			related = append(related, r.holders()...)
		}
	}
	tx.loadJobs(related...)
	var pages []string
	for _, key := range gates {
		pages = tx.gate(key).line.appendLastPage(pages)
	}
	tx.loadRecords(pages...)
}

// join counts new members into the stored batches that they name.
func (tx *txn) join(drafts []*Job) {
	for _, j := range drafts {
		if j.Joins {
			batch := tx.job(j.Batch)
			batch.Members.Total++
			batch.changed = true
		}
	}
}

// admitDrafts adds copies of drafts, and notes the ID that stands for each.
// keepDuplicates stores those that repeat another job as Skipped, for the sake
// of any that refer to them.
func (tx *txn) admitDrafts(drafts []*Job, ids []store.ID, keepDuplicates bool) {
	for i, draft := range drafts {
		ids[i] = tx.admit(draft.clone(), keepDuplicates)
	}
}

// admit adds a new job and returns its ID, or that of the job that it repeats.
func (tx *txn) admit(j *Job, keepDuplicate bool) store.ID {
	tx.startDebounce(j)
	original := tx.takeKeys(j)
	if original == none || keepDuplicate {
		tx.add(j)
		tx.place(j, original)
	} else if batch := tx.job(j.Batch); batch != nil {
		batch.Members.Total--
		tx.touchBatch(batch)
	}
	if original != none {
		return original
	}
	return j.ID
}

// place starts a job on its way, or skips it as a duplicate of original.
func (tx *txn) place(j *Job, original store.ID) {
	if original != none {
		j.DuplicateOf = original
		tx.skip(j, none, fmt.Sprintf("it repeats job %s, which has the same key", Show(original)))
		return
	}
	tx.linkParents(j)
	tx.advance(j, "")
}

// addUnresolved adds a job for a server to look at, without reading anything.
func (tx *txn) addUnresolved(j *Job) {
	tx.add(j)
	j.Unresolved, j.Due = true, tx.now
	if len(j.Parents) == 0 && j.Batch == none {
		tx.startDelay(j)
	}
}

// resolve does for an unresolved job what admit would have done.
func (tx *txn) resolve(j *Job) {
	if batch := tx.job(j.Batch); batch != nil && batch.Unresolved {
		tx.resolve(batch)
	}
	j.Unresolved = false
	tx.breakLateCycles(j)
	original := none
	if !j.HasTakenKeys && !tx.inDuplicate(j) {
		original = tx.takeKeys(j)
	}
	tx.place(j, original)
}
