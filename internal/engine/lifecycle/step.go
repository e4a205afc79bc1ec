package lifecycle

import (
	"context"

	"github.com/errand/errand/store"
)

func stepKey(job store.ID, name string) string { return jobPrefix(job) + "step/" + name }

// LoadStep returns the stored result of a job's step, or nil.
func (e *Engine) LoadStep(ctx context.Context, job store.ID, name string) ([]byte, error) {
	found, err := e.Store.Records(ctx, []string{stepKey(job, name)})
	if err != nil || found[0].Version == 0 {
		return nil, err
	}
	return found[0].Value, nil
}

type stepSave struct {
	claimed store.Job
	name    string
	result  []byte
	ticket
}

// SaveStep stores the result of a step, if the attempt is still current.
func (e *Engine) SaveStep(ctx context.Context, claimed store.Job, name string, result []byte) error {
	s := &stepSave{claimed, name, result, ticket{items: 2, bytes: len(result) + len(claimed.Meta)}}
	err := e.steps.submit(ctx, e, s, (*Engine).saveSteps)
	if isConflict(err) {
		// Its job may stay locked for long, so it waits without holding a writer.
		err = e.update(ctx, func(tx *txn) error {
			tx.saveSteps([]*stepSave{s})
			return s.err
		})
	}
	return err
}

func (e *Engine) saveSteps(ctx context.Context, saves []*stepSave) {
	if err := e.tryAll(ctx, func(tx *txn) { tx.saveSteps(saves) }); err != nil {
		for _, s := range saves {
			s.err = err
		}
	}
}

func (tx *txn) saveSteps(saves []*stepSave) {
	jobs, keys := make([]store.ID, len(saves)), make([]string, len(saves))
	for i, s := range saves {
		jobs[i], keys[i] = s.claimed.ID, stepKey(s.claimed.ID, s.name)
	}
	tx.loadJobs(jobs...)
	if tx.repeat {
		tx.loadRecords(keys...)
	}
	for i, s := range saves {
		j := tx.job(jobs[i])
		s.err = nil
		if !j.isAttempt(&s.claimed) {
			s.err = Refuse(ErrLeaseLost, "step %q was not saved: this attempt is no longer the job's current one", s.name)
			continue
		}
		if !j.HasSteps || j.Restarts > 0 {
			j.HasSteps, j.Restarts, j.changed = true, 0, true
		}
		tx.newRecord(keys[i]).put(s.result, 0)
	}
}
