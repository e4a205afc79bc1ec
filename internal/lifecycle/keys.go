package lifecycle

import (
	"slices"
	"time"

	"github.com/errand/errand/store"
)

// idempotencyLife is the least time for which an idempotency key is remembered.
const idempotencyLife = 24 * time.Hour

// Each key is a record that holds the IDs of its jobs: one, or for a debounce
// key the job that has started and the one that follows it.
const (
	idempotencyPrefix = "idempotency/"
	uniquePrefix      = "unique/"
	debouncePrefix    = "debounce/"
)

func (j *Job) keyRecord(prefix, key string) string { return prefix + j.Kind + "\x00" + key }
func (j *Job) idempotencyRecord() string           { return j.keyRecord(idempotencyPrefix, j.IdempotencyKey) }

// exclusiveRecord returns the record of j's unique or debounce key, if it has one.
func (j *Job) exclusiveRecord() string {
	switch {
	case j.UniqueKey != "":
		return j.keyRecord(uniquePrefix, j.UniqueKey)
	case j.DebounceKey != "":
		return j.keyRecord(debouncePrefix, j.DebounceKey)
	}
	return ""
}

func (j *Job) appendKeys(keys []string) []string {
	if j.IdempotencyKey != "" && (j.Version == 0 || j.Unresolved || j.Erasing) {
		keys = append(keys, j.idempotencyRecord())
	}
	if key := j.exclusiveRecord(); key != "" {
		keys = append(keys, key)
	}
	return keys
}

func (r *record) holders() (ids []store.ID) {
	for id := range slices.Chunk(r.Value, len(none)) {
		if len(id) == len(none) {
			ids = append(ids, store.ID(id))
		}
	}
	return ids
}

func (r *record) setHolders(due store.Time, ids ...store.ID) {
	if len(ids) == 0 {
		r.delete()
		return
	}
	var value []byte
	for _, id := range ids {
		value = append(value, id[:]...)
	}
	r.put(value, due)
}

// keyHolder returns the newest job that holds j's unique or debounce key.
func (tx *txn) keyHolder(j *Job) store.ID {
	key := j.exclusiveRecord()
	if key == "" {
		return none
	}
	r := tx.record(key)
	holders := r.holders()
	if len(holders) == 0 || r.Due != 0 && r.Due <= tx.now {
		return none
	}
	// A holder that was damaged or removed by hand never gave its key back.
	if holder := tx.peek(holders[len(holders)-1]); r.Due == 0 && (holder == nil || holder.State.Ended()) {
		return none
	}
	return holders[len(holders)-1]
}

// takeKeys gives a new job its keys, or returns the job that stands in for it.
func (tx *txn) takeKeys(j *Job) (original store.ID) {
	if j.IdempotencyKey == "" {
		return tx.takeExclusiveKey(j)
	}
	r := tx.record(j.idempotencyRecord())
	if holders := r.holders(); len(holders) > 0 {
		return holders[0]
	}
	original = tx.takeExclusiveKey(j)
	if original == none {
		r.setHolders(tx.now.Add(idempotencyLife), j.ID)
	} else {
		r.setHolders(tx.now.Add(idempotencyLife), original)
	}
	return original
}

func (tx *txn) takeExclusiveKey(j *Job) (original store.ID) {
	if j.exclusiveRecord() == "" {
		return none
	}
	holder := tx.keyHolder(j)
	if holder == none {
		tx.retakeKeys(j)
		return none
	}
	if j.UniqueKey != "" {
		return holder
	}
	current := tx.job(holder)
	if current == nil {
		return none
	}
	if current.Claims == 0 {
		tx.debounce(current, j)
		return holder
	}
	j.Parents = append(j.Parents, Parent{ID: holder, When: OnTurn})
	tx.record(j.exclusiveRecord()).setHolders(0, holder, j.ID)
	return none
}

// debounce folds a call into the job that has not started yet.
func (tx *txn) debounce(pending, call *Job) {
	pending.Args, pending.newArgs, pending.changed = call.Args, true, true
	if call.Version > 0 {
		pending.Args = tx.args(call)
	}
	pending.Headers = call.Headers
	pending.NotBefore = call.NotBefore
	if pending.DebounceLongest > 0 {
		pending.NotBefore = min(pending.NotBefore, pending.Created.Add(pending.DebounceLongest))
	}
	switch {
	case pending.State == Awaiting:
	case pending.State == Scheduled:
		pending.Due = pending.NotBefore
	case pending.NotBefore > tx.now:
		tx.leaveGates(pending, false)
		tx.enter(pending, Scheduled, pending.NotBefore, "it was called again")
	}
}

// args returns the arguments of a stored job.
func (tx *txn) args(j *Job) []byte {
	found, _ := tx.query(store.Query{IDs: []store.ID{j.ID}, WithArgs: true})
	if len(found) == 0 {
		tx.fail(store.ErrConflict)
		return nil
	}
	return found[0].Args
}

// retakeKeys makes j the one holder of its unique or debounce key.
func (tx *txn) retakeKeys(j *Job) {
	if key := j.exclusiveRecord(); key != "" {
		tx.record(key).setHolders(0, j.ID)
	}
}

// freeKeys gives back the unique or debounce key of a job that has ended.
func (tx *txn) freeKeys(j *Job) {
	key := j.exclusiveRecord()
	if key == "" {
		return
	}
	if j.UniqueFor > 0 && !j.Erasing {
		if r := tx.record(key); slices.Contains(r.holders(), j.ID) {
			r.put(r.Value, tx.now.Add(j.UniqueFor))
		}
		return
	}
	tx.dropHolder(key, j.ID)
}

func (tx *txn) dropHolder(key string, id store.ID) {
	r := tx.record(key)
	holders := r.holders()
	if i := slices.Index(holders, id); i >= 0 {
		r.setHolders(0, slices.Delete(holders, i, i+1)...)
	}
}

// forgetKeys removes the keys that would outlast a job that is being deleted.
func (tx *txn) forgetKeys(j *Job) {
	if j.IdempotencyKey != "" {
		tx.dropHolder(j.idempotencyRecord(), j.ID)
	}
	if j.State.Ended() {
		tx.freeKeys(j)
	}
}

// expireIdempotency forgets due keys, apart from those whose job is unfinished.
func (tx *txn) expireIdempotency(due []*record) {
	var holders []store.ID
	for _, r := range due {
		holders = append(holders, r.holders()...)
	}
	tx.loadJobs(holders...)
	for _, r := range due {
		if slices.ContainsFunc(r.holders(), func(id store.ID) bool {
			j := tx.peek(id)
			return j != nil && !j.State.Ended()
		}) {
			r.put(r.Value, tx.now.Add(idempotencyLife))
		} else {
			r.delete()
		}
	}
}
