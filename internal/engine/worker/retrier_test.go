package worker

import (
	"testing"
	"time"

	"github.com/errand/errand/internal/engine/job"
)

func TestAnOutcomeInConflictWaitsApartFromClaims(t *testing.T) {
	withRig(t, func(r *rig) {
		r.run(r.retrier)
		id, _ := r.begin(limited)
		r.store.conflicts.Store(true)
		r.succeed()
		other := r.enqueue()
		r.pass(time.Second)
		r.want(id, job.Running)
		r.want(other, job.Running)
		r.store.conflicts.Store(false)
		r.pass(time.Second)
		r.want(id, job.Succeeded)
	})
}
