package systemtest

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
		s.Jump(fastBy)
		rate := errand.Rate("vendor", 1, time.Hour)
		s.Add("rated", rate)
		s.Add("unique", errand.UniqueFor("k", time.Hour))
		s.Add("flaky", errand.Retries(1), errand.Backoff(time.Hour, time.Hour))
		s.Add("throttled", rate)
		s.Add("delayed", errand.Delay(time.Hour))
		s.Add("debounced", errand.Debounce("k", time.Hour))
		named := s.Add("named time", errand.At(s.clock().Add(time.Hour)))
		s.Check(s.SetSchedule(s.Ctx, errand.Schedule{Name: "n", Spec: "* * * * * *", Request: errand.Define[int]("tick").With(0)}))
		s.Works("rated", "unique", "flaky")
		s.enqueueUnresolved(chore.With("unresolved", errand.Delay(time.Hour), errand.Limit("l", 1)))
		s.Add("before the step", errand.Queue("later"))
		s.Check(s.PauseQueue(s.Ctx, "later"))

		s.Jump(-fastBy)
		s.Add("after the step", errand.Queue("later"), errand.Delay(time.Minute))
		s.Works()
		if next := s.MustSchedule("n").Next[0]; next.After(s.clock().Add(time.Second)) {
			s.T.Errorf("the next tick is at %s, and it is %s", next, s.clock())
		}
		samples, err := s.Throughput(s.Ctx, s.clock().Add(-time.Hour))
		s.Check(err)
		s.Same("the statistics", []any{len(samples), samples[0].Succeeded, samples[0].Minute.After(s.clock())}, []any{1, int64(2), false})

		s.Jump(2 * time.Hour)
		s.Add("unique again", errand.UniqueFor("k", time.Hour))
		ran := s.WorkWith(errand.ServerConfig{})
		s.Same("what ran", sorted(ran), []string{"debounced", "delayed", "flaky", "throttled", "unique again", "unresolved"})
		s.Is(named, errand.Scheduled)
		s.Check(s.ResumeQueue(s.Ctx, "later"))
		s.Works("before the step", "after the step")
	})
}

func TestJobsThatEndedByAFastClockAreSwept(t *testing.T) {
	tellStory(t, func(s *story) {
		hour := errand.ServerConfig{Retention: errand.Retention{Age: time.Hour}}
		s.Jump(fastBy)
		id := s.Add("a")
		s.WorkWith(hour)
		s.Jump(-fastBy)
		s.WorkWith(hour)
		s.Is(id, errand.Succeeded)
		s.Jump(2 * time.Hour)
		s.WorkWith(hour)
		s.gone(id)
	})
}

func TestASlowClockThatIsPutRightStartsAndErasesNothingEarly(t *testing.T) {
	tellStory(t, func(s *story) {
		s.Check(s.SetSchedule(s.Ctx, errand.Schedule{Name: "n", Spec: "0 8 * * *", Request: chore.With("bill")}))
		s.jumpTo(s.MustSchedule("n").Next[0].Add(time.Hour))
		s.Works("bill")
		unique, rate := errand.UniqueFor("k", 2*time.Hour), errand.Rate("vendor", 1, 2*time.Hour)
		ended := s.Add("unique", unique)
		s.Add("rated", rate)
		s.Add("throttled", rate)
		s.Add("delayed", errand.Delay(time.Hour))
		s.Works("unique", "rated")
		s.enqueueUnresolved(chore.With("unresolved", errand.Delay(time.Hour), errand.Limit("l", 1)))

		s.Jump(-10 * fastBy)
		s.Works()
		s.Jump(10 * fastBy)
		s.Same("the holder of the key", s.Add("unique again", unique), ended)
		s.Works()
		s.Is(ended, errand.Succeeded)
		s.Jump(3 * time.Hour)
		s.Same("what ran", sorted(s.WorkWith(errand.ServerConfig{})), []string{"delayed", "throttled", "unresolved"})
	})
}

func TestAStepTooSmallToNoticeErasesNothing(t *testing.T) {
	tellStory(t, func(s *story) {
		for _, step := range []time.Duration{0, -10 * time.Minute, 100 * fastBy} {
			s.Jump(step)
			s.Works()
		}
		s.Jump(50 * time.Second)
		id := s.Add("a")
		s.Works("a")
		s.Jump(-100 * time.Second)
		s.Works()
		s.Is(id, errand.Succeeded)
	})
}

func TestASmallStepBackRepeatsNoTick(t *testing.T) {
	tellStory(t, func(s *story) {
		s.Check(s.SetSchedule(s.Ctx, errand.Schedule{Name: "n", Spec: "0 8 * * *", Request: chore.With("bill")}))
		s.jumpTo(s.MustSchedule("n").Next[0].Add(time.Second))
		s.Works("bill")
		s.Jump(-10 * time.Minute)
		s.Works()
		s.Jump(time.Hour)
		s.Works()
	})
}

func TestARunningServerFollowsAStepBack(t *testing.T) {
	tellInBubble(t, func(s *story) {
		clock := &steppingStore{Store: s.Base}
		clock.ahead.Store(int64(fastBy))
		s.Client = errand.NewClient(clock)
		s.Serve(errand.ServerConfig{Schedules: []errand.Schedule{{Name: "n", Spec: "* * * * * *", Request: chore.With("tick")}}})
		time.Sleep(3 * time.Second)
		clock.ahead.Store(0)
		time.Sleep(15 * time.Second)
		s.Noted()
		time.Sleep(10 * time.Second)
		s.Same("ticks in ten seconds", len(s.Noted()) >= 9, true)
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
