package worker

import (
	"testing"
	"time"

	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/store"
)

func TestAServerThatWasJudgedDeadDropsItsJobsAndJoinsAgain(t *testing.T) {
	withRig(t, func(r *rig) {
		_, ctx := r.begin()
		r.run(r.heartbeat)
		old := r.self.Load().id
		r.check(cluster.Unregister(r.t.Context(), r.engine.DB, old, 0))
		r.pass(time.Second)
		r.wantCause(ctx, refusal.ErrLeaseLost)
		servers, _, err := cluster.Servers(r.t.Context(), r.engine.DB)
		if err != nil || len(servers) != 1 || store.ID(servers[0].ID) == old {
			r.t.Errorf("the servers are %v, %v", servers, err)
		}
	})
}
