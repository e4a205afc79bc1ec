package lifecycle

import (
	"context"

	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

func stepKey(id store.ID, name string) string { return keyspace.OfJob(id, keyspace.Step) + name }

// LoadStep returns the stored result of a job's step, or nil.
func (e *Engine) LoadStep(ctx context.Context, id store.ID, name string) ([]byte, error) {
	found, err := e.Store.Records(ctx, []string{stepKey(id, name)})
	if err != nil || found[0].Version == 0 {
		return nil, err
	}
	return found[0].Value, nil
}

type stepSave struct {
	claimed store.Job
	name    string
	result  []byte
	txn.Share
}

// SaveStep stores the result of a step, if the attempt is still current.
func (e *Engine) SaveStep(ctx context.Context, claimed store.Job, name string, result []byte) error {
	s := &stepSave{claimed, name, result, txn.Share{Items: 2, Bytes: len(result) + len(claimed.Meta)}}
	err := e.steps.Submit(ctx, s)
	if txn.IsConflict(err) {
		// Its job may stay locked for long, so it waits without holding a writer.
		err = e.Update(ctx, func(tx *Tx) error {
			tx.saveSteps([]*stepSave{s})
			return s.Err
		})
	}
	return err
}

func (e *Engine) saveSteps(ctx context.Context, saves []*stepSave) {
	if err := txn.TryAll(ctx, e.DB, saves, settledAll((*Tx).saveSteps)); err != nil {
		for _, s := range saves {
			s.Err = err
		}
	}
}

func (tx *Tx) saveSteps(saves []*stepSave) {
	jobs, keys := make([]store.ID, len(saves)), make([]string, len(saves))
	for i, s := range saves {
		jobs[i], keys[i] = s.claimed.ID, stepKey(s.claimed.ID, s.name)
	}
	tx.LoadJobs(jobs...)
	if tx.Repeat {
		tx.LoadRecords(keys...)
	}
	for i, s := range saves {
		j := tx.Job(jobs[i])
		s.Err = nil
		if !isAttempt(j, &s.claimed) {
			s.Err = refusal.LeaseLost("step %q was not saved: this attempt is no longer the job's current one", s.name)
			continue
		}
		if !j.HasSteps || j.Restarts > 0 {
			j.HasSteps, j.Restarts, j.Dirty = true, 0, true
		}
		tx.NewRecord(keys[i]).Put(s.result, 0)
	}
}
