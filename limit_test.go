package errand_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand/errand"
)

func TestALimitHoldsAcrossServersAndKinds(t *testing.T) {
	kinds := []*errand.Kind[int]{errand.Define[int]("left", errand.Limit("k", 3)), errand.Define[int]("right", errand.Limit("k", 3))}
	tellStory(t, func(s *story) {
		var inside atomic.Int32
		entered, leave := make(chan int32, 30), make(chan struct{})
		var requests []errand.Request
		for _, kind := range kinds {
			storyHandles(s, kind, func(ctx context.Context, _ int) error {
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
		ids := s.addAll(requests)
		s.serveTwice(errand.ServerConfig{Workers: 2})
		var most int32
		for i := range ids {
			most = max(most, receive(s.rig, entered))
			if i >= 2 {
				leave <- struct{}{}
			}
		}
		close(leave)
		for _, id := range ids {
			s.ends(id, errand.Succeeded)
		}
		s.same("the most at once", most, int32(3))
	})
}

func TestALimitServesFirstComeFirstAndLeavesNothing(t *testing.T) {
	tellStory(t, func(s *story) {
		var requests []errand.Request
		for i := range 60 {
			requests = append(requests, chore.With(fmt.Sprint(i), errand.Limit("k", 1), errand.Priority(i)))
		}
		ids := s.addAll(requests)
		// The holder, and whole pages of the line.
		_, err := s.CancelWhere(s.ctx, errand.Filter{IDs: append(ids[3:57:57], ids[0])})
		s.check(err)
		s.same("what ran", s.workWith(errand.ServerConfig{}), []string{"1", "2", "57", "58", "59"})
		s.same("records left", s.records("limit/")+s.records("line/"), 0)
	})
}

func TestAThrottledJobHoldsNoWorkerAndSpendsNoAttempt(t *testing.T) {
	tellStory(t, func(s *story) {
		holder := s.add("hang", errand.Limit("k", 1))
		waiting := s.add("waiting", errand.Limit("k", 1), errand.Retries(0))
		s.serve(errand.ServerConfig{Workers: 2})
		s.reaches(holder, errand.Running)
		s.ends(s.add("other tenant", errand.Limit("l", 1)), errand.Succeeded)
		s.says(s.is(waiting, errand.Throttled).WaitingFor, `the limit "k"`)
		s.check(s.Cancel(s.ctx, holder))
		s.same("attempts", s.ends(waiting, errand.Succeeded).Attempts, 1)
	})
}

func TestARetryGivesItsSlotUpUnlessInOrder(t *testing.T) {
	tellStory(t, func(s *story) {
		once := []errand.Option{errand.Retries(1), errand.Backoff(time.Hour, time.Hour)}
		s.add("flaky", append(once, errand.Limit("k", 1))...)
		s.add("overtakes", errand.Limit("k", 1))
		s.works("flaky", "overtakes")
		s.jump(2 * time.Hour)
		s.works("flaky")

		s.add("flaky", append(once, errand.LimitInOrder("k", 1))...)
		s.add("follows", errand.Limit("k", 1))
		s.works("flaky")
		s.jump(2 * time.Hour)
		s.works("flaky", "follows")
	})
}

func TestTheNewestJobSetsALimit(t *testing.T) {
	tellStory(t, func(s *story) {
		passed := func() int { return s.total(errand.Enqueued) }
		first := s.add("", errand.Limit("k", 1))
		s.add("", errand.Limit("k", 1))
		s.add("", errand.Limit("k", 1))
		s.same("let through at 1", passed(), 1)
		s.add("", errand.Limit("k", 3))
		s.same("let through at 3", passed(), 3)
		s.add("", errand.Limit("k", 2))
		s.check(s.Cancel(s.ctx, first))
		s.same("let through at 2", passed(), 2)
	})
}

func TestALostServersJobKeepsItsTurnAtALimit(t *testing.T) {
	tellStory(t, func(s *story) {
		s.add("lost", errand.Limit("k", 1))
		next := s.add("next", errand.Limit("k", 1))
		s.claimAndDie(chore.Name())
		s.serve(errand.ServerConfig{})
		s.ends(next, errand.Succeeded)
		s.same("what ran", s.noted(), []string{"lost", "next"})
	})
}
