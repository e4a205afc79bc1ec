package worker

import (
	"testing"
	"time"

	"github.com/errand/errand/internal/engine/job"
)

func TestTheJobsOfASilentServerComeBackAfterItsLease(t *testing.T) {
	withRig(t, func(silent *rig) {
		id, _ := silent.begin()
		silent.store.down.Store(true)
		r := newRig(silent.t, silent.store.Store)
		r.run(r.heartbeat, r.rescuer)
		r.pass(testLease - time.Second)
		r.want(id, job.Running)
		r.pass(2 * time.Second)
		r.want(id, job.Enqueued)
	})
}
