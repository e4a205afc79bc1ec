package errand_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/store"
)

const fastBy = 24 * time.Hour

func TestAFastClockThatIsPutRightStrandsNothing(t *testing.T) {
	tellStory(t, func(s *story) {
		s.jump(fastBy)
		rate := errand.Rate("vendor", 1, time.Hour)
		s.add("rated", rate)
		s.add("unique", errand.UniqueFor("k", time.Hour))
		s.add("flaky", errand.Retries(1), errand.Backoff(time.Hour, time.Hour))
		s.add("throttled", rate)
		s.add("delayed", errand.Delay(time.Hour))
		s.add("debounced", errand.Debounce("k", time.Hour))
		named := s.add("named time", errand.At(s.clock().Add(time.Hour)))
		s.check(s.SetSchedule(s.ctx, errand.Schedule{Name: "n", Spec: "* * * * * *", Request: errand.Define[int]("tick").With(0)}))
		s.works("rated", "unique", "flaky")
		s.enqueueUnresolved(chore.With("unresolved", errand.Delay(time.Hour), errand.Limit("l", 1)))
		s.add("before the step", errand.Queue("later"))
		s.check(s.PauseQueue(s.ctx, "later"))

		s.jump(-fastBy)
		s.add("after the step", errand.Queue("later"), errand.Delay(time.Minute))
		s.works()
		if next := s.schedule("n").Next[0]; next.After(s.clock().Add(time.Second)) {
			s.t.Errorf("the next tick is at %s, and it is %s", next, s.clock())
		}
		samples, err := s.Throughput(s.ctx, s.clock().Add(-time.Hour))
		s.check(err)
		s.same("the statistics", []any{len(samples), samples[0].Succeeded, samples[0].Minute.After(s.clock())}, []any{1, int64(2), false})

		s.jump(2 * time.Hour)
		s.add("unique again", errand.UniqueFor("k", time.Hour))
		ran := s.workWith(errand.ServerConfig{})
		s.same("what ran", sorted(ran), []string{"debounced", "delayed", "flaky", "throttled", "unique again", "unresolved"})
		s.is(named, errand.Scheduled)
		s.check(s.ResumeQueue(s.ctx, "later"))
		s.works("before the step", "after the step")
	})
}

func TestJobsThatEndedByAFastClockAreSwept(t *testing.T) {
	tellStory(t, func(s *story) {
		hour := errand.ServerConfig{Retention: errand.Retention{Age: time.Hour}}
		s.jump(fastBy)
		id := s.add("a")
		s.workWith(hour)
		s.jump(-fastBy)
		s.workWith(hour)
		s.is(id, errand.Succeeded)
		s.jump(2 * time.Hour)
		s.workWith(hour)
		s.gone(id)
	})
}

func TestASlowClockThatIsPutRightStartsAndErasesNothingEarly(t *testing.T) {
	tellStory(t, func(s *story) {
		s.check(s.SetSchedule(s.ctx, errand.Schedule{Name: "n", Spec: "0 8 * * *", Request: chore.With("bill")}))
		s.jumpTo(s.schedule("n").Next[0].Add(time.Hour))
		s.works("bill")
		unique, rate := errand.UniqueFor("k", 2*time.Hour), errand.Rate("vendor", 1, 2*time.Hour)
		ended := s.add("unique", unique)
		s.add("rated", rate)
		s.add("throttled", rate)
		s.add("delayed", errand.Delay(time.Hour))
		s.works("unique", "rated")
		s.enqueueUnresolved(chore.With("unresolved", errand.Delay(time.Hour), errand.Limit("l", 1)))

		s.jump(-10 * fastBy)
		s.works()
		s.jump(10 * fastBy)
		s.same("the holder of the key", s.add("unique again", unique), ended)
		s.works()
		s.is(ended, errand.Succeeded)
		s.jump(3 * time.Hour)
		s.same("what ran", sorted(s.workWith(errand.ServerConfig{})), []string{"delayed", "throttled", "unresolved"})
	})
}

func TestAStepTooSmallToNoticeErasesNothing(t *testing.T) {
	tellStory(t, func(s *story) {
		for _, step := range []time.Duration{0, -10 * time.Minute, 100 * fastBy} {
			s.jump(step)
			s.works()
		}
		s.jump(50 * time.Second)
		id := s.add("a")
		s.works("a")
		s.jump(-100 * time.Second)
		s.works()
		s.is(id, errand.Succeeded)
	})
}

func TestASmallStepBackRepeatsNoTick(t *testing.T) {
	tellStory(t, func(s *story) {
		s.check(s.SetSchedule(s.ctx, errand.Schedule{Name: "n", Spec: "0 8 * * *", Request: chore.With("bill")}))
		s.jumpTo(s.schedule("n").Next[0].Add(time.Second))
		s.works("bill")
		s.jump(-10 * time.Minute)
		s.works()
		s.jump(time.Hour)
		s.works()
	})
}

func TestARunningServerFollowsAStepBack(t *testing.T) {
	tellInBubble(t, func(s *story) {
		clock := &steppingStore{Store: s.base}
		clock.ahead.Store(int64(fastBy))
		s.Client = errand.NewClient(clock)
		s.serve(errand.ServerConfig{Schedules: []errand.Schedule{{Name: "n", Spec: "* * * * * *", Request: chore.With("tick")}}})
		time.Sleep(3 * time.Second)
		clock.ahead.Store(0)
		time.Sleep(15 * time.Second)
		s.noted()
		time.Sleep(10 * time.Second)
		s.same("ticks in ten seconds", len(s.noted()) >= 9, true)
	})
}

type steppingStore struct {
	store.Store
	ahead atomic.Int64
}

func (s *steppingStore) Now(ctx context.Context) (store.Time, error) {
	now, err := s.Store.Now(ctx)
	return now.Add(time.Duration(s.ahead.Load())), err
}

func sorted(texts []string) []string { return slices.Sorted(slices.Values(texts)) }
