package worker

import (
	"testing"
	"testing/synctest"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

func (r *rig) inspect() {
	r.check(r.inspector.inspect(r.t.Context()))
	synctest.Wait()
}

func TestAnInspectorPassesOnACancel(t *testing.T) {
	withRig(t, func(r *rig) {
		id, ctx := r.begin()
		r.inspect()
		r.wantCause(ctx, nil)
		_, err := r.engine.Act(r.t.Context(), lifecycle.Cancel, id, txn.Actor{})
		r.check(err)
		r.inspect()
		r.wantCause(ctx, ErrCancelled)
		r.want(id, job.Cancelled)
	})
}

func TestAnInspectorStopsAReplacedAttempt(t *testing.T) {
	withRig(t, func(r *rig) {
		id, ctx := r.begin()
		r.check(r.engine.Rescue(r.t.Context(), []store.Job{r.job(id).Job}, lifecycle.Lost, "lost", 0))
		r.inspect()
		r.wantCause(ctx, refusal.ErrLeaseLost)
	})
}

func TestAStrayIsHandedBackAtItsSecondSighting(t *testing.T) {
	withRig(t, func(r *rig) {
		id := r.enqueue()
		r.store.loseReply.Store(true)
		r.run(r.poller, r.claimer)
		r.inspect()
		r.want(id, job.Running)
		r.inspect()
		r.want(id, job.Enqueued)
		if j := r.job(id); j.Failures+j.Losses > 0 || len(r.began) > 0 {
			r.t.Errorf("the job has paid for it, or has run: %+v", j)
		}
	})
}
