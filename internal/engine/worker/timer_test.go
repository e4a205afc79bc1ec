package worker

import (
	"testing"
	"time"

	"github.com/errand/errand/internal/engine/job"
)

func TestATimerSleepsUntilTheEarliestTime(t *testing.T) {
	withRig(t, func(r *rig) {
		defer r.store.Watch(r.hear)()
		late := r.enqueue(func(j *job.Job) { j.Delay = time.Hour })
		r.run(r.jobTimer)
		soon := r.enqueue(func(j *job.Job) { j.Delay = time.Minute })
		r.pass(time.Minute - time.Millisecond)
		r.want(soon, job.Scheduled)
		r.pass(time.Millisecond)
		r.want(soon, job.Enqueued)
		r.want(late, job.Scheduled)
		r.pass(59 * time.Minute)
		r.want(late, job.Enqueued)
	})
}

func TestAnOlderServerFiresOnlyWhatTheNewestHasLeft(t *testing.T) {
	withRig(t, func(r *rig) {
		newRig(r.t, r.store.Store) // It runs no loop.
		id := r.enqueue(func(j *job.Job) { j.Delay = time.Second })
		r.run(r.heartbeat)
		r.run(r.jobTimer)
		r.pass(time.Second + standbyPatience - time.Millisecond)
		r.want(id, job.Scheduled)
		r.pass(time.Millisecond)
		r.want(id, job.Enqueued)
	})
}
