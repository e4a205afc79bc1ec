package worker

import (
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand/errand/internal/engine/job"
)

func TestAServerThatCannotKeepUpClaimsNoMore(t *testing.T) {
	withRig(t, func(r *rig) {
		var lag atomic.Int64
		lag.Store(int64(time.Second))
		r.pacer.yield = func() { time.Sleep(time.Duration(lag.Load())) }
		r.roster.running = 1 + runtime.GOMAXPROCS(0)
		r.run(r.pacer, r.poller, r.claimer)
		r.pass(3 * time.Second)
		id := r.enqueue()
		r.pass(testLease / 4)
		r.want(id, job.Enqueued)
		lag.Store(0)
		r.pass(time.Second)
		r.want(id, job.Running)
	})
}
