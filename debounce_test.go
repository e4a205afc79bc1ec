package errand_test

import (
	"testing"
	"time"

	"github.com/errand/errand"
)

func TestDebounceRunsABurstOnceAfterItsLastCall(t *testing.T) {
	tellStory(t, func(s *story) {
		burst := errand.Debounce("k", time.Hour)
		id := s.add("oldest", burst)
		for _, name := range []string{"older", "newest"} {
			s.jump(40 * time.Minute)
			s.works()
			s.same("the ID", s.add(name, burst), id)
		}
		s.jump(40 * time.Minute)
		s.works()
		s.jump(20 * time.Minute)
		s.works("newest")
		s.same("keys left", s.records("debounce/"), 0)
	})
}

func TestDebounceWithinEndsAnEndlessBurst(t *testing.T) {
	tellStory(t, func(s *story) {
		for _, name := range []string{"oldest", "older", "newest"} {
			s.works()
			s.add(name, errand.DebounceWithin("k", time.Hour, 2*time.Hour))
			s.jump(40 * time.Minute)
		}
		s.works("newest")
	})
}

func TestCallsDuringADebouncedRunLeaveOneFollowUp(t *testing.T) {
	tellStory(t, func(s *story) {
		burst := errand.Debounce("k", time.Microsecond)
		running := s.add("hang", burst)
		s.serve(errand.ServerConfig{})
		s.eventually("the first run has begun", func() bool { return len(s.noted()) == 1 })

		next := s.add("older", burst)
		s.same("the follow-up's ID", s.add("newest", burst), next)
		s.ends(s.add("witness", errand.Delay(time.Millisecond)), errand.Succeeded)
		s.says(s.is(next, errand.Awaiting).WaitingFor, running.String())

		s.check(s.Cancel(s.ctx, running))
		s.ends(next, errand.Succeeded)
		s.same("what ran", s.noted(), []string{"witness", "newest"})
		s.same("jobs stored, and keys left", []int{s.total(), s.records("debounce/")}, []int{3, 0})
	})
}
