package worker

import (
	"testing"
	"time"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/stats"
)

func TestASweeperStoresStatisticsAndRemovesOldJobs(t *testing.T) {
	withRig(t, func(r *rig) {
		r.Retention.Age = time.Minute
		r.declarer.published = nil
		r.check(r.declarer.declare(r.t.Context()))
		r.run(r.sweeper)
		id, _ := r.begin()
		r.succeed()
		r.pass(time.Minute - time.Second)
		r.want(id, job.Succeeded)
		r.pass(2 * sweepEvery)
		byKind, err := stats.KindsSince(r.t.Context(), r.engine.DB, 0)
		if r.job(id) != nil || err != nil || byKind.Of("work").Succeeded != 1 {
			r.t.Errorf("the job is %v, and the figures %v, %v", r.job(id), byKind.Of("work").Tally, err)
		}
	})
}
