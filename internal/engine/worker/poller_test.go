package worker

import (
	"testing"
	"time"

	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/txn"
)

func TestAPollFindsWorkAndHeedsAPause(t *testing.T) {
	withRig(t, func(r *rig) {
		r.run(r.poller, r.claimer)
		r.check(cluster.PauseQueue(r.t.Context(), r.engine.DB, job.DefaultQueue, true, txn.Actor{}))
		id := r.enqueue()
		r.pass(time.Second)
		r.want(id, job.Enqueued)
		r.check(cluster.PauseQueue(r.t.Context(), r.engine.DB, job.DefaultQueue, false, txn.Actor{}))
		r.pass(2 * pollEvery)
		r.want(id, job.Running)
	})
}
