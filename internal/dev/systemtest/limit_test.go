package systemtest

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testrig"
)

func TestALimitHoldsAcrossServersAndKinds(t *testing.T) {
	kinds := []*errand.Kind[int]{errand.Define[int]("left", errand.Limit("k", 3)), errand.Define[int]("right", errand.Limit("k", 3))}
	tellStory(t, func(s *story) {
		var inside atomic.Int32
		entered, leave := make(chan int32, 30), make(chan struct{})
		var requests []errand.Request
		for _, kind := range kinds {
			testrig.Handle(s.Rig, kind, func(ctx context.Context, _ int) error {
				entered <- inside.Add(1)
				defer inside.Add(-1)
				select {
				case <-leave:
				case <-ctx.Done():
				}
				return nil
			})
			requests = append(requests, slices.Repeat([]errand.Request{kind.With(0)}, 15)...)
		}
		ids := s.AddAll(requests)
		s.serveTwice(errand.ServerConfig{Workers: 2})
		var most int32
		for i := range ids {
			most = max(most, receive(s, entered))
			if i >= 2 {
				leave <- struct{}{}
			}
		}
		close(leave)
		for _, id := range ids {
			s.Ends(id, errand.Succeeded)
		}
		s.Same("the most at once", most, int32(3))
	})
}

func TestALimitServesFirstComeFirstAndLeavesNothing(t *testing.T) {
	tellStory(t, func(s *story) {
		var requests []errand.Request
		for i := range 60 {
			requests = append(requests, chore.With(fmt.Sprint(i), errand.Limit("k", 1), errand.Priority(i)))
		}
		ids := s.AddAll(requests)
		// The holder, and whole pages of the line.
		_, err := s.CancelWhere(s.Ctx, errand.Filter{IDs: append(ids[3:57:57], ids[0])})
		s.Check(err)
		s.Same("what ran", s.WorkWith(errand.ServerConfig{}), []string{"1", "2", "57", "58", "59"})
		s.Same("records left", s.Records("limit/")+s.Records("line/"), 0)
	})
}

func TestAThrottledJobHoldsNoWorkerAndSpendsNoAttempt(t *testing.T) {
	tellStory(t, func(s *story) {
		holder := s.Add("hang", errand.Limit("k", 1))
		waiting := s.Add("waiting", errand.Limit("k", 1), errand.Retries(0))
		s.Serve(errand.ServerConfig{Workers: 2})
		s.reaches(holder, errand.Running)
		s.Ends(s.Add("other tenant", errand.Limit("l", 1)), errand.Succeeded)
		s.Says(s.Is(waiting, errand.Throttled).WaitingFor, `the limit "k"`)
		s.Check(s.Cancel(s.Ctx, holder))
		s.Same("attempts", s.Ends(waiting, errand.Succeeded).Attempts, 1)
	})
}

func TestARetryGivesItsSlotUpUnlessInOrder(t *testing.T) {
	tellStory(t, func(s *story) {
		once := []errand.Option{errand.Retries(1), errand.Backoff(time.Hour, time.Hour)}
		s.Add("flaky", append(once, errand.Limit("k", 1))...)
		s.Add("overtakes", errand.Limit("k", 1))
		s.Works("flaky", "overtakes")
		s.Jump(2 * time.Hour)
		s.Works("flaky")

		s.Add("flaky", append(once, errand.LimitInOrder("k", 1))...)
		s.Add("follows", errand.Limit("k", 1))
		s.Works("flaky")
		s.Jump(2 * time.Hour)
		s.Works("flaky", "follows")
	})
}

func TestTheNewestJobSetsALimit(t *testing.T) {
	tellStory(t, func(s *story) {
		passed := func() int { return s.Total(errand.Enqueued) }
		first := s.Add("", errand.Limit("k", 1))
		s.Add("", errand.Limit("k", 1))
		s.Add("", errand.Limit("k", 1))
		s.Same("let through at 1", passed(), 1)
		s.Add("", errand.Limit("k", 3))
		s.Same("let through at 3", passed(), 3)
		s.Add("", errand.Limit("k", 2))
		s.Check(s.Cancel(s.Ctx, first))
		s.Same("let through at 2", passed(), 2)
	})
}

func TestALostServersJobKeepsItsTurnAtALimit(t *testing.T) {
	tellStory(t, func(s *story) {
		s.Add("lost", errand.Limit("k", 1))
		next := s.Add("next", errand.Limit("k", 1))
		s.claimAndDie(chore.Name())
		s.Serve(errand.ServerConfig{})
		s.Ends(next, errand.Succeeded)
		s.Same("what ran", s.Noted(), []string{"lost", "next"})
	})
}
