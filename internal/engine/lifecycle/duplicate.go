package lifecycle

import (
	"context"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/store"
)

// Some calls get a job's ID before anyone has looked at its keys. If that job turns out
// to repeat another, it is kept as void: no listing or count has it, and its ID stands
// for the original. A duplicate within a batch is an ordinary Skipped member instead,
// since the batch counts it, but whatever waits for it waits for the original.

// inDuplicate reports whether j is within a batch that repeats another.
func (tx *Tx) inDuplicate(j *job.Job) bool {
	batch := tx.Job(j.Batch)
	return batch != nil && (batch.DuplicateOf != job.None || tx.inDuplicate(batch))
}

// voidIfDuplicate is for a job that has just ended.
func (tx *Tx) voidIfDuplicate(j *job.Job) {
	if j.State == job.Skipped && (j.DuplicateOf != job.None && j.Batch == job.None || tx.inDuplicate(j)) {
		// Nobody could find these arguments to delete them.
		j.Void, j.Args, j.NewArgs, j.Headers = true, []byte("null"), true, nil
	}
}

// original returns the ID that an action on id is meant for. It looks at the keys of
// a job that no server has resolved yet.
func (e *Engine) original(ctx context.Context, id store.ID) (store.ID, error) {
	meant := id
	err := e.Update(ctx, func(tx *Tx) error {
		j := tx.Peek(id)
		if j == nil {
			return nil
		}
		if j.Unresolved && j.HasKeys() && j.Batch == job.None && !e.InTx() {
			tx.resolve(tx.Job(id))
		}
		if j.Void && j.DuplicateOf == job.None {
			return job.Missing(id)
		}
		meant = id
		if j.Void || j.DuplicateOf != job.None && j.Batch == job.None && !j.State.Ended() {
			meant = j.DuplicateOf
		}
		return nil
	})
	return meant, err
}
