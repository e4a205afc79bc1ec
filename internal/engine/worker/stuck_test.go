package worker

import (
	"context"
	"testing"
	"time"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/store"
)

func TestAHandlerIsStuckOnlyWellAfterItsContextHasEnded(t *testing.T) {
	withRig(t, func(r *rig) {
		r.SetCatalog(NewCatalog(map[string]Handler{"work": func(context.Context, *job.Job) error { return <-r.results }}, nil))
		id := r.enqueue(func(j *job.Job) { j.Timeout = time.Minute })
		r.run(r.poller, r.claimer, r.stuck)
		r.pass(time.Minute + stuckAfter - time.Second)
		early := *r.stuck.found.Load()
		r.pass(3 * time.Second)
		if late := *r.stuck.found.Load(); len(early) > 0 || len(late) != 1 || store.ID(late[0].Job) != id {
			r.t.Errorf("stuck were %v, and then %v", early, late)
		}
		r.succeed()
	})
}
