package errand_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
)

// refuses checks that a call was ruled out by the state of things, and says why.
func (r *rig) refuses(err error, why string) {
	r.t.Helper()
	if !errors.Is(err, errand.ErrState) || !strings.Contains(err.Error(), why) {
		r.t.Errorf("got %v, want a refusal with %q", err, why)
	}
}

// fickle fails if its argument is true.
var fickle = errand.Define[bool]("fickle", errand.Retries(0))

func (r *rig) drainFickle() {
	r.t.Helper()
	s := r.server(errand.ServerConfig{})
	fickle.Handle(s, func(_ context.Context, fail bool) error {
		if fail {
			return errors.New("as asked")
		}
		return nil
	})
	r.check(s.Drain(r.ctx))
}

func TestAnActionOnAJobThatHasChangedIsRefused(t *testing.T) {
	onEveryStore(t, func(t *testing.T, r *rig) {
		failed, succeeded := r.enqueue(fickle.With(true)), r.enqueue(fickle.With(false))
		waiting := r.IfUnchanged(r.job(failed).Version)
		r.drainFickle()

		shown := r.IfUnchanged(r.job(failed).Version)
		_, err := shown.ActingAs("ada").Requeue(r.ctx, failed)
		r.check(err)
		r.refuses(waiting.Cancel(r.ctx, failed), "it is now enqueued")
		r.drainFickle()
		_, err = shown.Requeue(r.ctx, failed)
		r.refuses(err, "it is now failed (requeued by ada)")
		r.refuses(shown.Delete(r.ctx, failed), "has changed since it was shown")
		r.refuses(r.IfUnchanged("").Delete(r.ctx, failed), "has changed")

		shown = r.IfUnchanged(r.job(succeeded).Version)
		copied, err := shown.Requeue(r.ctx, succeeded)
		r.check(err)
		_, err = shown.Requeue(r.ctx, succeeded)
		r.refuses(err, "copied to "+copied.String())
		if _, err := shown.DeleteWhere(r.ctx, errand.Filter{IDs: []errand.ID{succeeded}}); !errors.Is(err, errand.ErrInvalid) {
			t.Errorf("a bulk action with a version: %v", err)
		}
	})
}

func TestACancelHoldsWhileAJobRetries(t *testing.T) {
	r := newRig(t, "memory:")
	id := r.enqueue(fickle.With(true, errand.Retries(5), errand.Backoff(time.Hour, time.Hour)))
	shown := r.IfUnchanged(r.job(id).Version)
	r.drainFickle()
	r.refuses(shown.RunNow(r.ctx, id), "it is now retrying")
	r.check(shown.Cancel(r.ctx, id))
	r.ends(id, errand.Cancelled)
}

func TestAnActionOnAQueueOrScheduleThatHasChangedIsRefused(t *testing.T) {
	onEveryStore(t, func(_ *testing.T, r *rig) {
		r.enqueue(fickle.With(false))
		queue := func() *errand.Client {
			queues, err := r.Queues(r.ctx)
			r.check(err)
			return r.IfUnchanged(queues[0].Version)
		}
		running := queue()
		r.check(running.ActingAs("ada").PauseQueue(r.ctx, "default"))
		r.refuses(running.PauseQueue(r.ctx, "default"), "paused by ada")
		paused := queue()
		r.check(paused.ResumeQueue(r.ctx, "default"))
		r.refuses(paused.ResumeQueue(r.ctx, "default"), "it was resumed")
		r.check(r.ActingAs("bob").PauseQueue(r.ctx, "default"))
		r.refuses(paused.ResumeQueue(r.ctx, "default"), "paused by bob")

		s := errand.Schedule{Name: "s", Spec: "@every 99h", Request: fickle.With(false), Overlap: errand.OverlapAllow}
		r.check(r.SetSchedule(r.ctx, s))
		info, err := r.Schedule(r.ctx, s.Name)
		r.check(err)
		shown := r.IfUnchanged(info.Version).ActingAs("ada")
		_, err = shown.Trigger(r.ctx, s.Name)
		r.check(err)
		_, err = shown.Trigger(r.ctx, s.Name)
		for _, err := range []error{err, shown.PauseSchedule(r.ctx, s.Name), shown.SetSchedule(r.ctx, s), shown.DeleteSchedule(r.ctx, s.Name)} {
			r.refuses(err, "triggered by ada")
		}
	})
}

func TestATickLeavesAScheduleItsVersion(t *testing.T) {
	r := newRig(t, "memory:")
	r.check(r.SetSchedule(r.ctx, errand.Schedule{Name: "s", Spec: "* * * * * *", Request: fickle.With(false)}))
	before, err := r.Schedule(r.ctx, "s")
	r.check(err)
	s := r.server(errand.ServerConfig{})
	fickle.Handle(s, func(context.Context, bool) error { return nil })
	r.run(s)
	r.eventually("it ticks", func() bool {
		now, err := r.Schedule(r.ctx, "s")
		return err == nil && !now.LastRun.IsZero()
	})
	r.check(r.IfUnchanged(before.Version).PauseSchedule(r.ctx, "s"))
}

func TestABulkActionKeepsToTheJobsOfItsTime(t *testing.T) {
	onEveryStore(t, func(t *testing.T, r *rig) {
		retries := fickle.With(true, errand.Retries(5), errand.Backoff(time.Hour, time.Hour))
		old := r.enqueue(fickle.With(true))
		r.drainFickle()
		moving, failsLater := r.enqueue(retries), r.enqueue(fickle.With(true))
		now, err := r.Store().Now(r.ctx)
		r.check(err)
		// A client's estimate of the store's clock may lag.
		r.eventually("the time has passed", func() bool { return r.job(r.enqueue(chore.With(""))).Created.After(now.Std()) })
		late := r.enqueue(retries)
		r.drainFickle()

		for _, step := range []struct {
			act   func(context.Context, errand.Filter) (int, error)
			state errand.State
			want  int
		}{
			{r.RunNowWhere, errand.Retrying, 1}, {r.RunNowWhere, errand.Retrying, 0}, {r.CancelWhere, errand.Retrying, 1},
			{r.RequeueWhere, errand.Failed, 1}, {r.RequeueWhere, errand.Failed, 0}, {r.DeleteWhere, errand.Failed, 0},
		} {
			n, err := step.act(r.ctx, errand.Filter{States: []errand.State{step.state}, AsOf: now.Std()})
			r.drainFickle()
			if err != nil || n != step.want {
				t.Fatalf("acted on %d %s jobs, want %d: %v", n, step.state, step.want, err)
			}
		}
		r.ends(moving, errand.Cancelled)
		r.ends(failsLater, errand.Failed)
		r.ends(old, errand.Failed) // it failed again after the count
		if r.job(late).Attempts != 1 {
			t.Errorf("the late job is %+v", r.job(late))
		}
	})
}
