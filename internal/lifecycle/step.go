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

// SaveStep stores the result of a step, if the attempt is still current.
func (e *Engine) SaveStep(ctx context.Context, claimed store.Job, name string, result []byte) error {
	return e.update(ctx, func(tx *txn) error {
		j := tx.job(claimed.ID)
		if !j.isAttempt(&claimed) {
			return Refuse(ErrLeaseLost, "step %q was not saved: this attempt is no longer the job's current one", name)
		}
		if !j.HasSteps {
			j.HasSteps, j.changed = true, true
		}
		if key := stepKey(j.ID, name); tx.repeat {
			tx.record(key).put(result, 0)
		} else {
			tx.newRecord(key).put(result, 0)
		}
		return nil
	})
}
