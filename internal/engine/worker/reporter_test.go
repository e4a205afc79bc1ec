package worker

import (
	"testing"
	"time"

	"github.com/errand/errand/internal/engine/job"
)

func TestProgressIsStoredAfterADelayAndThroughAnOutage(t *testing.T) {
	withRig(t, func(r *rig) {
		r.run(r.runner.reports)
		id, ctx := r.begin()
		want := func(done int64) {
			r.t.Helper()
			if got := r.job(id).Progress.Done; got != done {
				r.t.Fatalf("the stored progress is %d, want %d", got, done)
			}
		}
		From(ctx).SetProgress(job.Progress{Done: 1})
		r.pass(reportDelay / 2)
		want(0)
		r.pass(reportDelay)
		want(1)
		r.store.down.Store(true)
		From(ctx).SetProgress(job.Progress{Done: 2})
		r.pass(time.Second)
		r.store.down.Store(false)
		r.pass(time.Second)
		want(2)
	})
}
