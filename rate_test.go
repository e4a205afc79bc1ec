package errand_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/errand/errand"
)

func TestARateHoldsWhenABacklogMeetsFreshWorkers(t *testing.T) {
	tellStory(t, func(s *story) {
		s.addAll(slices.Repeat([]errand.Request{chore.With("x", errand.Rate("k", 2, time.Hour))}, 5))
		s.jump(100 * time.Hour)
		for _, want := range [][]string{{"x", "x"}, {"x", "x"}, {"x"}} {
			s.worksInAnyOrder(want...)
			s.jump(50 * time.Minute)
			s.works()
			s.jump(11 * time.Minute)
		}
		s.works()
		s.same("records left", s.records("rate/")+s.records("line/"), 0)
	})
}

func TestARateCountsRetries(t *testing.T) {
	tellStory(t, func(s *story) {
		id := s.add("flaky", errand.Rate("k", 2, time.Hour), errand.Retries(2), errand.Backoff(0, 0))
		stop := s.serve(errand.ServerConfig{})
		s.reaches(id, errand.Throttled)
		stop()
		s.same("attempts", s.job(id).Attempts, 2)
		s.jump(61 * time.Minute)
		s.works("flaky", "flaky", "flaky")
	})
}

func TestARateCombinesWithALimit(t *testing.T) {
	tellStory(t, func(s *story) {
		ids := s.addAll(slices.Repeat([]errand.Request{chore.With("x", errand.Limit("k", 1), errand.Rate("k", 2, time.Hour))}, 4))
		s.same("let through", s.total(errand.Enqueued), 1)
		s.works("x", "x")
		s.says(s.is(ids[2], errand.Throttled).WaitingFor, "the rate")
		s.says(s.is(ids[3], errand.Throttled).WaitingFor, "the limit")
		s.jump(61 * time.Minute)
		s.works("x", "x")
	})
}

func TestNoWindowSeesMoreStartsThanTheRateRetriesIncluded(t *testing.T) {
	const n, per = 3, time.Second
	paced := errand.Define[int]("paced", errand.Rate("k", n, per), errand.Backoff(0, 0))
	tellInBubble(t, func(s *story) {
		var mu sync.Mutex
		var starts []time.Time
		storyHandles(s, paced, func(ctx context.Context, _ int) error {
			mu.Lock()
			defer mu.Unlock()
			starts = append(starts, time.Now())
			if errand.Current(ctx).Attempt == 1 {
				return errors.New("once more")
			}
			return nil
		})
		ids := s.addAll(slices.Repeat([]errand.Request{paced.With(0)}, 6))
		s.serveTwice(errand.ServerConfig{})
		for _, id := range ids {
			s.same("attempts", s.ends(id, errand.Succeeded).Attempts, 2)
		}
		mu.Lock()
		defer mu.Unlock()
		for i := n; i < len(starts); i++ {
			if apart := starts[i].Sub(starts[i-n]); apart < per {
				s.t.Fatalf("%d starts fall within %s", n+1, apart)
			}
		}
	})
}
