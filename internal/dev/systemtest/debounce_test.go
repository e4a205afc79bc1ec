package systemtest

import (
	"testing"
	"time"

	"github.com/errand/errand"
)

func TestDebounceRunsABurstOnceAfterItsLastCall(t *testing.T) {
	tellStory(t, func(s *story) {
		burst := errand.Debounce("k", time.Hour)
		id := s.Add("oldest", burst)
		for _, name := range []string{"older", "newest"} {
			s.Jump(40 * time.Minute)
			s.Works()
			s.Same("the ID", s.Add(name, burst), id)
		}
		s.Jump(40 * time.Minute)
		s.Works()
		s.Jump(20 * time.Minute)
		s.Works("newest")
		s.Same("keys left", s.Records("debounce/"), 0)
	})
}

func TestDebounceWithinEndsAnEndlessBurst(t *testing.T) {
	tellStory(t, func(s *story) {
		for _, name := range []string{"oldest", "older", "newest"} {
			s.Works()
			s.Add(name, errand.DebounceWithin("k", time.Hour, 2*time.Hour))
			s.Jump(40 * time.Minute)
		}
		s.Works("newest")
	})
}

func TestCallsDuringADebouncedRunLeaveOneFollowUp(t *testing.T) {
	tellStory(t, func(s *story) {
		burst := errand.Debounce("k", time.Microsecond)
		running := s.Add("hang", burst)
		s.Serve(errand.ServerConfig{})
		s.Eventually("the first run has begun", func() bool { return len(s.Noted()) == 1 })

		next := s.Add("older", burst)
		s.Same("the follow-up's ID", s.Add("newest", burst), next)
		s.Ends(s.Add("witness", errand.Delay(time.Millisecond)), errand.Succeeded)
		s.Says(s.Is(next, errand.Awaiting).WaitingFor, running.String())

		s.Check(s.Cancel(s.Ctx, running))
		s.Ends(next, errand.Succeeded)
		s.Same("what ran", s.Noted(), []string{"witness", "newest"})
		s.Same("jobs stored, and keys left", []int{s.Total(), s.Records("debounce/")}, []int{3, 0})
	})
}
