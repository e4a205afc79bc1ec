package worker

import (
	"testing"
	"time"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/store"
)

func TestAClaimerFillsTheWorkersAndNoMore(t *testing.T) {
	withRig(t, func(r *rig) {
		first, second, third := r.enqueue(), r.enqueue(), r.enqueue()
		r.run(r.poller, r.claimer)
		r.want(first, job.Running)
		r.want(second, job.Running)
		r.want(third, job.Enqueued)
		r.succeed()
		r.want(third, job.Running)
	})
}

func TestAnOutcomeOutlastsAnOutage(t *testing.T) {
	withRig(t, func(r *rig) {
		id, _ := r.begin()
		r.store.down.Store(true)
		r.succeed()
		r.pass(time.Second)
		r.want(id, job.Running)
		if r.Ready() == nil {
			r.t.Error("the server says that it is ready")
		}
		r.store.down.Store(false)
		r.pass(pollEvery)
		r.want(id, job.Succeeded)
		r.check(r.Ready())
	})
}

func TestAnIdleServerTakesALoneJobAsItIsStored(t *testing.T) {
	withRig(t, func(r *rig) {
		defer r.engine.OfferTo(r.claimer.offer)()
		r.roster.withQueues(func(qs *queues) { qs.pausesRead = time.Now() })
		first, second, third := r.enqueue(), r.enqueue(), r.enqueue()
		r.want(first, job.Running)
		r.want(second, job.Running)
		r.want(third, job.Enqueued)
		<-r.began
	})
}

func TestAnExchangeWithNothingToSendProvesNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		r.health.Report(exchangeTask, errDown)
		r.roster.withQueues(func(qs *queues) { qs.add(store.Lane{Queue: "default", Kind: "work"}) })
		r.roster.stop()
		r.claimer.exchange(r.t.Context())
		if r.Ready() == nil {
			r.t.Error("the server says that it is ready")
		}
	})
}
