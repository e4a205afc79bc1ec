package systemtest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testrig"
)

func TestARateHoldsWhenABacklogMeetsFreshWorkers(t *testing.T) {
	tellStory(t, func(s *story) {
		s.AddAll(slices.Repeat([]errand.Request{chore.With("x", errand.Rate("k", 2, time.Hour))}, 5))
		s.Jump(100 * time.Hour)
		for _, want := range [][]string{{"x", "x"}, {"x", "x"}, {"x"}} {
			s.worksInAnyOrder(want...)
			s.Jump(50 * time.Minute)
			s.Works()
			s.Jump(11 * time.Minute)
		}
		s.Works()
		s.Same("records left", s.Records("rate/")+s.Records("line/"), 0)
	})
}

func TestARateCountsRetries(t *testing.T) {
	tellStory(t, func(s *story) {
		id := s.Add("flaky", errand.Rate("k", 2, time.Hour), errand.Retries(2), errand.Backoff(0, 0))
		stop := s.Serve(errand.ServerConfig{})
		s.reaches(id, errand.Throttled)
		stop()
		s.Same("attempts", s.MustJob(id).Attempts, 2)
		s.Jump(61 * time.Minute)
		s.Works("flaky", "flaky", "flaky")
	})
}

func TestARateCombinesWithALimit(t *testing.T) {
	tellStory(t, func(s *story) {
		ids := s.AddAll(slices.Repeat([]errand.Request{chore.With("x", errand.Limit("k", 1), errand.Rate("k", 2, time.Hour))}, 4))
		s.Same("let through", s.Total(errand.Enqueued), 1)
		s.Works("x", "x")
		s.Says(s.Is(ids[2], errand.Throttled).WaitingFor, "the rate")
		s.Says(s.Is(ids[3], errand.Throttled).WaitingFor, "the limit")
		s.Jump(61 * time.Minute)
		s.Works("x", "x")
	})
}

func TestNoWindowSeesMoreStartsThanTheRateRetriesIncluded(t *testing.T) {
	const n, per = 3, time.Second
	paced := errand.Define[int]("paced", errand.Rate("k", n, per), errand.Backoff(0, 0))
	tellInBubble(t, func(s *story) {
		var mu sync.Mutex
		var starts []time.Time
		testrig.Handle(s.Rig, paced, func(ctx context.Context, _ int) error {
			mu.Lock()
			defer mu.Unlock()
			starts = append(starts, time.Now())
			if errand.Current(ctx).Attempt == 1 {
				return errors.New("once more")
			}
			return nil
		})
		ids := s.AddAll(slices.Repeat([]errand.Request{paced.With(0)}, 6))
		s.serveTwice(errand.ServerConfig{})
		for _, id := range ids {
			s.Same("attempts", s.Ends(id, errand.Succeeded).Attempts, 2)
		}
		mu.Lock()
		defer mu.Unlock()
		for i := n; i < len(starts); i++ {
			if apart := starts[i].Sub(starts[i-n]); apart < per {
				s.T.Fatalf("%d starts fall within %s", n+1, apart)
			}
		}
	})
}
