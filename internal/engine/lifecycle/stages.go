package lifecycle

import "github.com/errand/errand/store"

// enter moves j to a state and records why.
func (tx *txn) enter(j *Job, state store.State, due store.Time, reason string) {
	tx.enterWith(j, due, Event{State: state, Reason: reason})
}

func (tx *txn) enterWith(j *Job, due store.Time, e Event) {
	e.Time = tx.now
	j.State, j.Due, j.Changed = e.State, due, tx.now
	j.Owner, j.DisplacedDue, j.kept, j.changed = none, 0, false, true
	j.history.add(e)
}

// advance takes j through the stages before a run, as far as it can go now.
func (tx *txn) advance(j *Job, reason string) {
	if batch := tx.job(j.Batch); batch != nil && batch.Cancelling != "" {
		tx.cancel(j, "its batch was cancelled")
		return
	}
	if !tx.parentsMet(j, reason) {
		return
	}
	began := j.Changed
	if j.Delay > 0 {
		began = tx.now
	}
	tx.startDelay(j)
	if j.NotBefore > tx.now {
		tx.awaitTime(j, began, reason)
		return
	}
	tx.ready(j, reason)
}

func (tx *txn) startDelay(j *Job) {
	if j.Delay > 0 {
		j.NotBefore, j.Delay, j.Delayed = max(j.NotBefore, tx.now.Add(j.Delay)), 0, true
	}
}

// ready is advance for a job whose parents and time are behind it.
func (tx *txn) ready(j *Job, reason string) {
	if j.IsBatch {
		tx.openBatch(j, reason)
	} else if tx.passGates(j, reason) {
		tx.enter(j, Enqueued, 0, reason)
	}
}

// end makes j final, frees what it holds and sets off what follows.
func (tx *txn) end(j *Job, e Event) {
	if j.Damaged {
		tx.salvage(j)
	}
	tx.leaveGates(j, false)
	tx.enterWith(j, 0, e)
	tx.voidIfDuplicate(j)
	j.Cancelling = ""
	switch {
	case j.Erasing:
		j.kept, j.Due = true, tx.now
	case j.Keep > 0 && j.State != Failed:
		j.kept, j.Due = true, tx.now.Add(j.Keep)
	}
	tx.freeKeys(j)
	tx.countMember(j, +1)
	tx.tell(j)
	tx.alertEnd(j)
}

func (tx *txn) failJob(j *Job, reason, stack string) {
	j.Error = reason
	tx.end(j, Event{State: Failed, Reason: reason, Stack: stack})
}

// cancel ends an unfinished job, or asks for its end where that takes time.
func (tx *txn) cancel(j *Job, reason string) {
	if j.Unresolved && !j.Erasing {
		tx.breakLateCycles(j)
		tx.linkParents(j) // a requeue will need them
	}
	j.Unresolved = false
	switch {
	case j.State.Ended() || j.Cancelling != "":
	case j.State == Running:
		j.Cancelling, j.changed = reason, true
		tx.control = true
	case j.IsBatch:
		j.Cancelling, j.Due = reason, 0
		tx.orderMembers(j, cancelMembers)
	default:
		tx.end(j, Event{State: Cancelled, Reason: reason})
	}
}

// revive sends an ended job through the stages again, unless something is in
// the way, which it returns.
func (tx *txn) revive(j *Job, reason string) error {
	if err := tx.mayRevive(j); err != nil {
		return err
	}
	tx.retakeKeys(j)
	tx.rejoinBatch(j, "a member was requeued")
	j.Failures, j.Losses, j.Error, j.Result, j.Progress, j.SkippedBy = 0, 0, "", nil, Progress{}, none
	j.Restarts = 0
	j.State = Retrying // which advance never enters, so that it records the one that comes next
	tx.tell(j)
	tx.advance(j, reason)
	return nil
}

func (tx *txn) mayRevive(j *Job) error {
	switch {
	case j.Erasing:
		return Refuse(ErrState, "job %s is being deleted", Show(j.ID))
	case j.Cancelling != "":
		return Refuse(ErrState, "batch %s is being cancelled", Show(j.ID))
	case j.DuplicateOf != none:
		return Refuse(ErrState, "job %s is a duplicate of job %s", Show(j.ID), Show(j.DuplicateOf))
	}
	if j.State.Ended() {
		if holder := tx.keyHolder(j); holder != none && holder != j.ID {
			return Refuse(ErrState, "job %s holds the key of job %s", Show(holder), Show(j.ID))
		}
	}
	if batch := tx.job(j.Batch); batch != nil {
		return tx.mayRevive(batch)
	}
	return nil
}

// prefetch reads, in two round trips, what ending or advancing jobs will need.
func (tx *txn) prefetch(jobs []*Job) {
	var related []store.ID
	var keys []string
	for _, j := range jobs {
		if j.Batch != none {
			related = append(related, j.Batch)
		}
		keys = j.appendKeys(j.appendGates(keys))
	}
	tx.loadJobs(related...)
	tx.loadRecords(keys...)
}

// jobsOf returns those of the jobs that exist, prefetched.
func (tx *txn) jobsOf(ids []store.ID) []*Job {
	tx.loadJobs(ids...)
	jobs := make([]*Job, 0, len(ids))
	for _, id := range ids {
		if j := tx.peek(id); j != nil {
			j.used = true
			jobs = append(jobs, j)
		}
	}
	tx.prefetch(jobs)
	return jobs
}

// settle does what the rules of a txn have set off, until nothing more follows.
// Batches come last, when their counts are at rest.
func (tx *txn) settle() {
	for tx.err == nil {
		switch {
		case len(tx.moved) > 0:
			moved := tx.moved
			tx.moved = nil
			tx.spreadAll(moved)
		case len(tx.toPump) > 0:
			tx.pump()
		case len(tx.batches) > 0:
			batch := tx.batches[0]
			tx.batches = tx.batches[1:]
			tx.endBatch(batch)
		default:
			tx.saveGates()
			return
		}
	}
}
