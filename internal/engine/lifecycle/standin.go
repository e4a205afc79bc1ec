package lifecycle

import (
	"cmp"
	"context"
	"slices"

	"github.com/errand/errand/store"
)

// Some calls get a job's ID before anyone has looked at its keys. If that job turns out
// to repeat another, it is kept as void: no listing or count has it, and its ID stands
// for the original. A duplicate within a batch is an ordinary Skipped member instead,
// since the batch counts it, but whatever waits for it waits for the original.

// voidBit is added to the stored state of a void job.
const voidBit store.State = 8

// IsVoid reports whether a stored state is that of a void job.
func IsVoid(s store.State) bool { return s.Ended() && s&voidBit != 0 }

// meant returns the ID of the job that stands for j.
func (j *Job) meant() store.ID { return cmp.Or(j.DuplicateOf, j.ID) }

// inDuplicate reports whether j is within a batch that repeats another.
func (tx *txn) inDuplicate(j *Job) bool {
	batch := tx.job(j.Batch)
	return batch != nil && (batch.DuplicateOf != none || tx.inDuplicate(batch))
}

// voidIfDuplicate is for a job that has just ended.
func (tx *txn) voidIfDuplicate(j *Job) {
	if j.State == Skipped && (j.DuplicateOf != none && j.Batch == none || tx.inDuplicate(j)) {
		// Nobody could find these arguments to delete them.
		j.void, j.Args, j.newArgs, j.Headers = true, []byte("null"), true, nil
	}
}

// original returns the ID that an action on id is meant for. It looks at the keys of
// a job that no server has resolved yet.
func (e *Engine) original(ctx context.Context, id store.ID) (store.ID, error) {
	meant := id
	err := e.update(ctx, func(tx *txn) error {
		j := tx.peek(id)
		if j == nil {
			return nil
		}
		if j.Unresolved && j.HasKeys() && j.Batch == none && !e.inTx {
			tx.resolve(tx.job(id))
		}
		if j.void && j.DuplicateOf == none {
			return NoJob(id)
		}
		meant = id
		if j.void || j.DuplicateOf != none && j.Batch == none && !j.State.Ended() {
			meant = j.DuplicateOf
		}
		return nil
	})
	return meant, err
}

// FollowDuplicates replaces the duplicates that a search names with their originals.
func (e *Engine) FollowDuplicates(ctx context.Context, s *Search) error {
	named := append(slices.Clip(s.IDs), s.ChildOf)
	for _, label := range s.Labels {
		if id := idAtEnd(label); label == BatchLabel(id) {
			named = append(named, id)
		}
	}
	for some := range slices.Chunk(named, scanPage) {
		tx := e.reading(ctx)
		tx.jobs = map[store.ID]*Job{}
		tx.loadJobs(some...)
		for _, j := range tx.jobs {
			if j.DuplicateOf != none {
				s.replace(j)
			}
		}
		if tx.err != nil {
			return tx.err
		}
	}
	return nil
}

func (s *Search) replace(duplicate *Job) {
	if s.ChildOf == duplicate.ID {
		s.ChildOf = duplicate.DuplicateOf
	}
	if i := slices.Index(s.Labels, BatchLabel(duplicate.ID)); i >= 0 {
		s.Labels[i] = BatchLabel(duplicate.DuplicateOf)
	}
	for i, id := range s.IDs {
		if id == duplicate.ID && duplicate.void {
			s.IDs[i] = duplicate.DuplicateOf
		}
	}
}
