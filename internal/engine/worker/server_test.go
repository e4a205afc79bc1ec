package worker

import (
	"context"
	"testing"
	"time"

	"github.com/errand/errand/internal/engine/job"
)

func TestAStopGivesHandlersTheirGraceAndHandsTheRestBack(t *testing.T) {
	withRig(t, func(r *rig) {
		id := r.enqueue()
		ctx, stop := context.WithCancel(r.t.Context())
		stopped := make(chan error)
		go func() { stopped <- r.Run(ctx) }()
		handler := <-r.began
		stop()
		r.pass(r.StopGrace - time.Millisecond)
		r.wantCause(handler, nil)
		r.check(<-stopped)
		r.wantCause(handler, ErrShutdown)
		r.want(id, job.Enqueued)
	})
}
