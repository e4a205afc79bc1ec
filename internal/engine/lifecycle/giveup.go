package lifecycle

import (
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/store"
)

// giveUp makes a member Skipped, so that its batch can succeed without it. For a
// batch that has ended, it does so with each failed or cancelled member.
func (tx *Tx) giveUp(j *job.Job, reason string) error {
	switch {
	case j.IsBatch:
		return tx.giveUpMembers(j, reason)
	case tx.Job(j.Batch) == nil:
		return refusal.State("job %s is in no batch; cancel or delete it instead", job.Show(j.ID))
	case j.State == job.Running || j.Unresolved:
		return refusal.State("job %s is %s; cancel it first", job.Show(j.ID), job.StateName(j.State))
	case j.State == job.Succeeded || j.State == job.Skipped:
		return refusal.State("job %s has ended as %s, and does not hold its batch back", job.Show(j.ID), job.StateName(j.State))
	}
	if err := tx.mayRevive(j); err != nil {
		return err
	}
	if j.State.Ended() {
		tx.rejoinBatch(j, "a member was given up")
	}
	j.SkippedBy, tx.Job(j.Batch).Members.GaveUp = job.None, true
	tx.end(j, job.Event{State: job.Skipped, Reason: reason})
	return nil
}

func (tx *Tx) giveUpMembers(batch *job.Job, reason string) error {
	m := &batch.Members
	switch {
	case !batch.State.Ended():
		return refusal.State("batch %s has not ended; give up on its members one by one", job.Show(batch.ID))
	case m.Failed+m.Cancelled == 0:
		return refusal.State("batch %s has no failed or cancelled member", job.Show(batch.ID))
	}
	if err := tx.mayRevive(batch); err != nil {
		return err
	}
	// The members that are gone cannot tell the batch themselves.
	stored := map[store.State]int{}
	for j := range tx.unsuccessfulMembers(batch) {
		stored[j.State]++
	}
	m.Skipped += m.Failed - stored[job.Failed] + m.Cancelled - stored[job.Cancelled]
	m.Failed, m.Cancelled, m.GaveUp = stored[job.Failed], stored[job.Cancelled], true
	tx.Fail(tx.revive(batch, reason))
	tx.actOnMembers(batch, job.GiveUpMembers)
	return nil
}
