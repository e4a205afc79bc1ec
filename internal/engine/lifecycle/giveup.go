package lifecycle

import "github.com/errand/errand/store"

// giveUp makes a member Skipped, so that its batch can succeed without it. For a
// batch that has ended, it does so with each failed or cancelled member.
func (tx *txn) giveUp(j *Job, reason string) error {
	switch {
	case j.IsBatch:
		return tx.giveUpMembers(j, reason)
	case tx.job(j.Batch) == nil:
		return Refuse(ErrState, "job %s is in no batch; cancel or delete it instead", Show(j.ID))
	case j.State == Running || j.Unresolved:
		return Refuse(ErrState, "job %s is %s; cancel it first", Show(j.ID), StateName(j.State))
	case j.State == Succeeded || j.State == Skipped:
		return Refuse(ErrState, "job %s has ended as %s, and does not hold its batch back", Show(j.ID), StateName(j.State))
	}
	if err := tx.mayRevive(j); err != nil {
		return err
	}
	if j.State.Ended() {
		tx.rejoinBatch(j, "a member was given up")
	}
	j.SkippedBy, tx.job(j.Batch).Members.gaveUp = none, true
	tx.end(j, Event{State: Skipped, Reason: reason})
	return nil
}

func (tx *txn) giveUpMembers(batch *Job, reason string) error {
	m := &batch.Members
	switch {
	case !batch.State.Ended():
		return Refuse(ErrState, "batch %s has not ended; give up on its members one by one", Show(batch.ID))
	case m.Failed+m.Cancelled == 0:
		return Refuse(ErrState, "batch %s has no failed or cancelled member", Show(batch.ID))
	}
	if err := tx.mayRevive(batch); err != nil {
		return err
	}
	// The members that are gone cannot tell the batch themselves.
	stored := map[store.State]int{}
	for j := range tx.unsuccessfulMembers(batch) {
		stored[j.State]++
	}
	m.Skipped += m.Failed - stored[Failed] + m.Cancelled - stored[Cancelled]
	m.Failed, m.Cancelled, m.gaveUp = stored[Failed], stored[Cancelled], true
	tx.fail(tx.revive(batch, reason))
	tx.orderMembers(batch, giveUpMembers)
	return nil
}
