package worker

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/errand/errand/store"
)

func TestAHintWakesOneServerWhichCallsTheOthersIfItIsFull(t *testing.T) {
	withRig(t, func(first *rig) {
		servers := []*rig{first, newRig(first.t, first.store.Store), newRig(first.t, first.store.Store)}
		for _, r := range servers {
			r.run(r.heartbeat, r.poller, r.claimer)
			// Hints reach them as they would from another process.
			defer r.store.Watch(func(h store.Hint) { r.hear(store.Hint{Topic: h.Topic}) })()
		}
		want := func(running ...int) {
			first.t.Helper()
			synctest.Wait()
			got := []int{len(servers[0].began), len(servers[1].began), len(servers[2].began)}
			slices.Sort(got)
			if !slices.Equal(got, running) {
				first.t.Fatalf("the servers run %v jobs, want %v", got, running)
			}
		}
		first.pass(dutySlice / 2) // No poll comes within this slice.
		first.enqueue()
		first.enqueue()
		want(0, 0, 2)
		for range 4 {
			first.enqueue()
			synctest.Wait()
		}
		want(2, 2, 2)
	})
}
