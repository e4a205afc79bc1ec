package systemtest

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
)

// ruledOut checks that a call was ruled out by the state of things, and says why.
func (r *story) ruledOut(err error, why string) {
	r.T.Helper()
	if !errors.Is(err, errand.ErrState) || !strings.Contains(err.Error(), why) {
		r.T.Errorf("got %v, want a refusal with %q", err, why)
	}
}

// fickle fails if its argument is true.
var fickle = errand.Define[bool]("fickle", errand.Retries(0))

func (r *story) drainFickle() {
	r.T.Helper()
	s := r.BareServer(errand.ServerConfig{})
	fickle.Handle(s, func(_ context.Context, fail bool) error {
		if fail {
			return errors.New("as asked")
		}
		return nil
	})
	r.Check(s.Drain(r.Ctx))
}

func TestAnActionOnAJobThatHasChangedIsRefused(t *testing.T) {
	tellStory(t, func(r *story) {
		failed, succeeded := r.MustEnqueue(fickle.With(true)), r.MustEnqueue(fickle.With(false))
		waiting := r.IfUnchanged(r.MustJob(failed).Version)
		r.drainFickle()

		shown := r.IfUnchanged(r.MustJob(failed).Version)
		_, err := shown.ActingAs("ada").Requeue(r.Ctx, failed)
		r.Check(err)
		r.ruledOut(waiting.Cancel(r.Ctx, failed), "it is now enqueued")
		r.drainFickle()
		_, err = shown.Requeue(r.Ctx, failed)
		r.ruledOut(err, "it is now failed (requeued by ada)")
		r.ruledOut(shown.Delete(r.Ctx, failed), "has changed since it was shown")
		r.ruledOut(r.IfUnchanged("").Delete(r.Ctx, failed), "has changed")

		shown = r.IfUnchanged(r.MustJob(succeeded).Version)
		copied, err := shown.Requeue(r.Ctx, succeeded)
		r.Check(err)
		_, err = shown.Requeue(r.Ctx, succeeded)
		r.ruledOut(err, "copied to "+copied.String())
		if _, err := shown.DeleteWhere(r.Ctx, errand.Filter{IDs: []errand.ID{succeeded}}); !errors.Is(err, errand.ErrInvalid) {
			r.T.Errorf("a bulk action with a version: %v", err)
		}
	})
}

func TestACancelHoldsWhileAJobRetries(t *testing.T) {
	r := newStory(t, "memory:")
	id := r.MustEnqueue(fickle.With(true, errand.Retries(5), errand.Backoff(time.Hour, time.Hour)))
	shown := r.IfUnchanged(r.MustJob(id).Version)
	r.drainFickle()
	r.ruledOut(shown.RunNow(r.Ctx, id), "it is now retrying")
	r.Check(shown.Cancel(r.Ctx, id))
	r.Ends(id, errand.Cancelled)
}

func TestAnActionOnAQueueOrScheduleThatHasChangedIsRefused(t *testing.T) {
	tellStory(t, func(r *story) {
		r.MustEnqueue(fickle.With(false))
		queue := func() *errand.Client {
			queues, err := r.Queues(r.Ctx)
			r.Check(err)
			return r.IfUnchanged(queues[0].Version)
		}
		running := queue()
		r.Check(running.ActingAs("ada").PauseQueue(r.Ctx, "default"))
		r.ruledOut(running.PauseQueue(r.Ctx, "default"), "paused by ada")
		paused := queue()
		r.Check(paused.ResumeQueue(r.Ctx, "default"))
		r.ruledOut(paused.ResumeQueue(r.Ctx, "default"), "it was resumed")
		r.Check(r.ActingAs("bob").PauseQueue(r.Ctx, "default"))
		r.ruledOut(paused.ResumeQueue(r.Ctx, "default"), "paused by bob")

		s := errand.Schedule{Name: "s", Spec: "@every 99h", Request: fickle.With(false), Overlap: errand.OverlapAllow}
		r.Check(r.SetSchedule(r.Ctx, s))
		info, err := r.Schedule(r.Ctx, s.Name)
		r.Check(err)
		shown := r.IfUnchanged(info.Version).ActingAs("ada")
		_, err = shown.Trigger(r.Ctx, s.Name)
		r.Check(err)
		_, err = shown.Trigger(r.Ctx, s.Name)
		for _, err := range []error{err, shown.PauseSchedule(r.Ctx, s.Name), shown.SetSchedule(r.Ctx, s), shown.DeleteSchedule(r.Ctx, s.Name)} {
			r.ruledOut(err, "triggered by ada")
		}
	})
}

func TestATickLeavesAScheduleItsVersion(t *testing.T) {
	r := newStory(t, "memory:")
	r.Check(r.SetSchedule(r.Ctx, errand.Schedule{Name: "s", Spec: "* * * * * *", Request: fickle.With(false)}))
	before, err := r.Schedule(r.Ctx, "s")
	r.Check(err)
	s := r.BareServer(errand.ServerConfig{})
	fickle.Handle(s, func(context.Context, bool) error { return nil })
	r.Run(s)
	r.Eventually("it ticks", func() bool {
		now, err := r.Schedule(r.Ctx, "s")
		return err == nil && !now.LastRun.IsZero()
	})
	r.Check(r.IfUnchanged(before.Version).PauseSchedule(r.Ctx, "s"))
}

func TestABulkActionKeepsToTheJobsOfItsTime(t *testing.T) {
	tellStory(t, func(r *story) {
		retries := fickle.With(true, errand.Retries(5), errand.Backoff(time.Hour, time.Hour))
		old := r.MustEnqueue(fickle.With(true))
		r.drainFickle()
		moving, failsLater := r.MustEnqueue(retries), r.MustEnqueue(fickle.With(true))
		now, err := r.Store().Now(r.Ctx)
		r.Check(err)
		// A client's estimate of the store's clock may lag.
		r.Eventually("the time has passed", func() bool { return r.MustJob(r.MustEnqueue(chore.With(""))).Created.After(now.Std()) })
		late := r.MustEnqueue(retries)
		r.drainFickle()

		for _, step := range []struct {
			act   func(context.Context, errand.Filter) (int, error)
			state errand.State
			want  int
		}{
			{r.RunNowWhere, errand.Retrying, 1}, {r.RunNowWhere, errand.Retrying, 0}, {r.CancelWhere, errand.Retrying, 1},
			{r.RequeueWhere, errand.Failed, 1}, {r.RequeueWhere, errand.Failed, 0}, {r.DeleteWhere, errand.Failed, 0},
		} {
			n, err := step.act(r.Ctx, errand.Filter{States: []errand.State{step.state}, AsOf: now.Std()})
			r.drainFickle()
			if err != nil || n != step.want {
				r.T.Fatalf("acted on %d %s jobs, want %d: %v", n, step.state, step.want, err)
			}
		}
		r.Ends(moving, errand.Cancelled)
		r.Ends(failsLater, errand.Failed)
		r.Ends(old, errand.Failed) // it failed again after the count
		if r.MustJob(late).Attempts != 1 {
			r.T.Errorf("the late job is %+v", r.MustJob(late))
		}
	})
}
