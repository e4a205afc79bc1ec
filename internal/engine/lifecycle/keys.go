package lifecycle

import (
	"bytes"
	"cmp"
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

// keyRecords returns a key's record under each name of j's kind. A job takes them
// all, since a producer that predates a rename looks only under the old name.
func (j *Job) keyRecords(prefix, key string) []string {
	if key == "" {
		return nil
	}
	keys := []string{prefix + j.Kind + "\x00" + key}
	for _, alias := range j.Aliases {
		keys = append(keys, prefix+alias+"\x00"+key)
	}
	return keys
}

func (j *Job) idempotencyRecords() []string { return j.keyRecords(idempotencyPrefix, j.IdempotencyKey) }

// exclusiveRecords returns the records of j's unique or debounce key, if it has one.
func (j *Job) exclusiveRecords() []string {
	if j.UniqueKey != "" {
		return j.keyRecords(uniquePrefix, j.UniqueKey)
	}
	return j.keyRecords(debouncePrefix, j.DebounceKey)
}

// HasKeys reports whether j has an idempotency, unique or debounce key.
func (j *Job) HasKeys() bool {
	return j.IdempotencyKey != "" || j.UniqueKey != "" || j.DebounceKey != ""
}

func (j *Job) appendKeys(keys []string) []string {
	if j.Version == 0 || j.Unresolved || j.Erasing {
		keys = append(keys, j.idempotencyRecords()...)
	}
	return append(keys, j.exclusiveRecords()...)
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

func (tx *txn) setHolders(keys []string, due store.Time, ids ...store.ID) {
	for _, key := range keys {
		tx.record(key).setHolders(due, ids...)
	}
}

// keyHolder returns the newest job that holds j's unique or debounce key.
func (tx *txn) keyHolder(j *Job) store.ID {
	var longest []store.ID
	for _, key := range j.exclusiveRecords() {
		r := tx.record(key)
		holders := r.holders()
		// A follow-up that was enqueued under an old name is only in that name's record.
		if len(holders) <= len(longest) || r.Due != 0 && r.Due <= tx.now {
			continue
		}
		// A holder that was damaged or removed by hand never gave its key back, and
		// one that ended by a fast clock set too late a time.
		switch holder := tx.peek(holders[len(holders)-1]); {
		case r.Due == 0 && (holder == nil || holder.State.Ended()):
		case r.Due != 0 && holder != nil && tx.isAhead(holder.Changed) && tx.asOfStep(holder.Changed).Add(holder.UniqueFor) <= tx.now:
		default:
			longest = holders
		}
	}
	if len(longest) == 0 {
		return none
	}
	return longest[len(longest)-1]
}

// idempotencyHolder returns the job that holds j's idempotency key.
func (tx *txn) idempotencyHolder(j *Job) store.ID {
	for _, key := range j.idempotencyRecords() {
		if holders := tx.record(key).holders(); len(holders) > 0 {
			return holders[0]
		}
	}
	return none
}

// takeKeys gives a new job its keys, or returns the job that stands in for it.
func (tx *txn) takeKeys(j *Job) (original store.ID) {
	if holder := tx.idempotencyHolder(j); holder != none {
		return holder
	}
	original = tx.takeExclusiveKey(j)
	tx.setHolders(j.idempotencyRecords(), tx.now.Add(idempotencyLife), cmp.Or(original, j.ID))
	return original
}

func (tx *txn) takeExclusiveKey(j *Job) (original store.ID) {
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
	for _, key := range j.exclusiveRecords() {
		// A holder from before a rename gives back only its own record.
		r := tx.record(key)
		running := slices.DeleteFunc(r.holders(), func(id store.ID) bool { return id != holder })
		r.setHolders(0, append(running, j.ID)...)
	}
	return none
}

// startDebounce has a debounced job's delay count from its call, even if it must wait for an earlier run.
func (tx *txn) startDebounce(j *Job) {
	if j.DebounceKey != "" {
		tx.startDelay(j)
	}
}

// debounce folds a call into the job that has not started yet.
func (tx *txn) debounce(pending, call *Job) {
	// A call in a transaction is looked at late, perhaps after a newer one.
	called, last := cmp.Or(call.Created, tx.now), cmp.Or(pending.LastCall, pending.Created)
	// The clock of Windows is coarse, so two calls may have one time. IDs then tell their order.
	older := called < last || called == last && bytes.Compare(call.ID[:], pending.ID[:]) < 0
	if older && !tx.isAhead(last) {
		return
	}
	pending.Args, pending.LastCall, pending.newArgs, pending.changed = call.Args, called, true, true
	if call.Version > 0 {
		pending.Args = tx.args(call)
	}
	pending.Headers, pending.Secrets, pending.LenientArgs = call.Headers, call.Secrets, call.LenientArgs
	// By a fast clock the call may lie ahead, or the burst's start.
	pending.NotBefore = call.NotBefore - called + tx.asOfStep(called)
	if pending.DebounceLongest > 0 {
		pending.NotBefore = min(pending.NotBefore, tx.asOfStep(pending.Created).Add(pending.DebounceLongest))
	}
	switch {
	case pending.State == Awaiting:
	case pending.State == Scheduled:
		pending.Due, pending.DisplacedDue, pending.Changed = pending.NotBefore, 0, min(pending.Changed, tx.now)
	case pending.NotBefore > tx.now:
		tx.leaveGates(pending, false)
		tx.enter(pending, Scheduled, pending.NotBefore, "it was called again")
	}
}

// args returns the arguments of a stored job.
func (tx *txn) args(j *Job) []byte {
	found, _ := tx.query(Query{IDs: []store.ID{j.ID}, WithArgs: true})
	if len(found) == 0 {
		tx.fail(store.ErrConflict)
		return nil
	}
	return found[0].Args
}

// retakeKeys makes j the one holder of its unique or debounce key.
func (tx *txn) retakeKeys(j *Job) { tx.setHolders(j.exclusiveRecords(), 0, j.ID) }

// freeKeys gives back the unique or debounce key of a job that has ended.
func (tx *txn) freeKeys(j *Job) {
	for _, key := range j.exclusiveRecords() {
		if j.UniqueFor == 0 || j.Erasing {
			tx.dropHolder(key, j.ID)
		} else if r := tx.record(key); slices.Contains(r.holders(), j.ID) {
			r.put(r.Value, tx.now.Add(j.UniqueFor))
		}
	}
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
	for _, key := range j.idempotencyRecords() {
		tx.dropHolder(key, j.ID)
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
