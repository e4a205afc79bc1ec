package lifecycle

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// idempotencyLife is the least time for which an idempotency key is remembered.
const idempotencyLife = 24 * time.Hour

// Each key is a record that holds the IDs of its jobs: one, or for a debounce key the
// job that has started and the one that follows it.

// keyRecords returns a key's record under each name of j's kind. A job takes them
// all, since a producer that predates a rename looks only under the old name.
func keyRecords(j *job.Job, prefix, key string) []string {
	if key == "" {
		return nil
	}
	keys := []string{prefix + j.Kind + "\x00" + key}
	for _, alias := range j.Aliases {
		keys = append(keys, prefix+alias+"\x00"+key)
	}
	return keys
}

func idempotencyRecords(j *job.Job) []string {
	return keyRecords(j, keyspace.Idempotency, j.IdempotencyKey)
}

// exclusiveRecords returns the records of j's unique or debounce key, if it has one.
func exclusiveRecords(j *job.Job) []string {
	if j.UniqueKey != "" {
		return keyRecords(j, keyspace.Unique, j.UniqueKey)
	}
	return keyRecords(j, keyspace.Debounce, j.DebounceKey)
}

func appendKeys(keys []string, j *job.Job) []string {
	if j.Version == 0 || j.Unresolved || j.Erasing {
		keys = append(keys, idempotencyRecords(j)...)
	}
	return append(keys, exclusiveRecords(j)...)
}

func holdersOf(r *txn.Record) (ids []store.ID) {
	for id := range slices.Chunk(r.Value, len(job.None)) {
		if len(id) == len(job.None) {
			ids = append(ids, store.ID(id))
		}
	}
	return ids
}

func setHolders(r *txn.Record, due store.Time, ids ...store.ID) {
	if len(ids) == 0 {
		r.Delete()
		return
	}
	var value []byte
	for _, id := range ids {
		value = append(value, id[:]...)
	}
	r.Put(value, due)
}

func (tx *Tx) setHolders(keys []string, due store.Time, ids ...store.ID) {
	for _, key := range keys {
		setHolders(tx.Record(key), due, ids...)
	}
}

// keyHolder returns the newest job that holds j's unique or debounce key.
func (tx *Tx) keyHolder(j *job.Job) store.ID {
	var longest []store.ID
	for _, key := range exclusiveRecords(j) {
		r := tx.Record(key)
		holders := holdersOf(r)
		// A debounced job that was enqueued under an old name of its kind is only in that name's
		// record.
		if len(holders) <= len(longest) || r.Due != 0 && r.Due <= tx.Now {
			continue
		}
		// A key is free in two more cases. Its holder was damaged or removed by hand, and never gave
		// it back. Or its holder ended while the clock was fast, so that the key's expiry is too late.
		switch holder := tx.Peek(holders[len(holders)-1]); {
		case r.Due == 0 && (holder == nil || holder.State.Ended()):
		case r.Due != 0 && holder != nil && tx.IsAhead(holder.Changed) && tx.AsOfStep(holder.Changed).Add(holder.UniqueFor) <= tx.Now:
		default:
			longest = holders
		}
	}
	if len(longest) == 0 {
		return job.None
	}
	return longest[len(longest)-1]
}

// idempotencyHolder returns the job that holds j's idempotency key.
func (tx *Tx) idempotencyHolder(j *job.Job) store.ID {
	for _, key := range idempotencyRecords(j) {
		if holders := holdersOf(tx.Record(key)); len(holders) > 0 {
			return holders[0]
		}
	}
	return job.None
}

// takeKeys gives a new job its keys, or returns the job that stands in for it.
func (tx *Tx) takeKeys(j *job.Job) (original store.ID) {
	if holder := tx.idempotencyHolder(j); holder != job.None {
		return holder
	}
	original = tx.takeExclusiveKey(j)
	tx.setHolders(idempotencyRecords(j), tx.Now.Add(idempotencyLife), cmp.Or(original, j.ID))
	return original
}

func (tx *Tx) takeExclusiveKey(j *job.Job) (original store.ID) {
	holder := tx.keyHolder(j)
	if holder == job.None {
		tx.retakeKeys(j)
		return job.None
	}
	if j.UniqueKey != "" {
		return holder
	}
	current := tx.Job(holder)
	if current == nil {
		return job.None
	}
	if current.Claims == 0 {
		tx.debounce(current, j)
		return holder
	}
	// A call that found its key busy may be looked at after a newer one's run has begun. Any
	// other late call was made in a transaction, whose writes that run may not have seen.
	if j.LastCall != 0 && tx.isOlderCall(j, current) {
		return holder
	}
	j.Parents = append(j.Parents, job.Parent{ID: holder, When: job.NoOverlap})
	for _, key := range exclusiveRecords(j) {
		// A holder from before a rename gives back only its own record.
		r := tx.Record(key)
		running := slices.DeleteFunc(holdersOf(r), func(id store.ID) bool { return id != holder })
		setHolders(r, 0, append(running, j.ID)...)
	}
	return job.None
}

// startDebounce has a debounced job's delay count from its call, even if it must wait for an earlier run.
func (tx *Tx) startDebounce(j *job.Job) {
	if j.DebounceKey != "" {
		tx.startDelay(j)
	}
}

// isOlderCall reports whether a call came before the last that went into a debounced job.
func (tx *Tx) isOlderCall(call, run *job.Job) bool {
	called, last := cmp.Or(call.Created, tx.Now), cmp.Or(run.LastCall, run.Created)
	// The clock of Windows is coarse, so two calls may have one time. IDs then tell their order.
	return !tx.IsAhead(last) && (called < last || called == last && bytes.Compare(call.ID[:], run.ID[:]) < 0)
}

// debounce merges a call into the job that has not started yet.
func (tx *Tx) debounce(pending, call *job.Job) {
	// An unresolved call is looked at late, perhaps after a newer one.
	if tx.isOlderCall(call, pending) {
		return
	}
	called := cmp.Or(call.Created, tx.Now)
	pending.Args, pending.LastCall, pending.NewArgs, pending.Dirty = call.Args, called, true, true
	if call.Version > 0 {
		pending.Args = tx.args(call)
	}
	pending.Headers, pending.Secrets, pending.LenientArgs = call.Headers, call.Secrets, call.LenientArgs
	// If the clock has stepped back, this call or the first of the burst may lie in the future. It
	// then counts as of the step.
	pending.NotBefore = call.NotBefore - called + tx.AsOfStep(called)
	if pending.DebounceLongest > 0 {
		pending.NotBefore = min(pending.NotBefore, tx.AsOfStep(pending.Created).Add(pending.DebounceLongest))
	}
	switch {
	case pending.State == job.Awaiting:
	case pending.State == job.Scheduled:
		pending.Due, pending.DisplacedDue, pending.Changed = pending.NotBefore, 0, min(pending.Changed, tx.Now)
	case pending.NotBefore > tx.Now:
		tx.leaveGates(pending, false)
		tx.enter(pending, job.Scheduled, pending.NotBefore, "it was called again")
	}
}

// args returns the arguments of a stored job.
func (tx *Tx) args(j *job.Job) []byte {
	found := tx.Fetch(true, j.ID)
	if len(found) == 0 {
		tx.Fail(store.ErrConflict)
		return nil
	}
	return found[0].Args
}

// retakeKeys makes j the one holder of its unique or debounce key.
func (tx *Tx) retakeKeys(j *job.Job) { tx.setHolders(exclusiveRecords(j), 0, j.ID) }

// freeKeys gives back the unique or debounce key of a job that has ended.
func (tx *Tx) freeKeys(j *job.Job) {
	for _, key := range exclusiveRecords(j) {
		if j.UniqueFor == 0 || j.Erasing {
			tx.dropHolder(key, j.ID)
		} else if r := tx.Record(key); slices.Contains(holdersOf(r), j.ID) {
			r.Put(r.Value, tx.Now.Add(j.UniqueFor))
		}
	}
}

func (tx *Tx) dropHolder(key string, id store.ID) {
	r := tx.Record(key)
	holders := holdersOf(r)
	if i := slices.Index(holders, id); i >= 0 {
		setHolders(r, 0, slices.Delete(holders, i, i+1)...)
	}
}

// forgetKeys removes the keys that would outlast a job that is being deleted.
func (tx *Tx) forgetKeys(j *job.Job) {
	for _, key := range idempotencyRecords(j) {
		tx.dropHolder(key, j.ID)
	}
	if j.State.Ended() {
		tx.freeKeys(j)
	}
}

// ExpireIdempotency forgets keys that are due, apart from those whose job is unfinished.
func (tx *Tx) ExpireIdempotency(keys []string) {
	var holders []store.ID
	for _, key := range keys {
		holders = append(holders, holdersOf(tx.Record(key))...)
	}
	tx.LoadJobs(holders...)
	unfinished := func(id store.ID) bool {
		j := tx.Peek(id)
		return j != nil && !j.State.Ended()
	}
	for _, key := range keys {
		if r := tx.Record(key); slices.ContainsFunc(holdersOf(r), unfinished) {
			r.Put(r.Value, tx.Now.Add(idempotencyLife))
		} else {
			r.Delete()
		}
	}
}

// Some calls get a job's ID before anyone has looked at its keys. If that job turns out
// to repeat another, it is kept as void: no listing or count has it, and its ID stands
// for the original. A duplicate within a batch is an ordinary Skipped member instead,
// since the batch counts it, but whatever waits for it waits for the original.

// inDuplicate reports whether j is within a batch that repeats another.
func (tx *Tx) inDuplicate(j *job.Job) bool {
	batch := tx.Peek(j.Batch)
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
