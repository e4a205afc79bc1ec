package worker

import (
	"testing"

	"github.com/errand/errand/internal/engine/refusal"
)

func TestOnlyAJobWithASlotStopsWhenHeartbeatsFail(t *testing.T) {
	withRig(t, func(r *rig) {
		_, withSlot := r.begin(limited)
		r.enqueue()
		r.run(r.heartbeat)
		plain := <-r.began
		r.pass(3 * testLease)
		r.store.down.Store(true)
		r.pass(testLease / 2)
		r.wantCause(withSlot, nil)
		r.pass(testLease / 4)
		r.wantCause(withSlot, refusal.ErrLeaseLost)
		r.wantCause(plain, nil)
	})
}
