package errand_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/store"
)

var checkout = errand.Define[int]("checkout", errand.Retries(1), errand.Backoff(time.Hour, time.Hour))

// handleCheckout handles a job of three steps, of which the last is ship.
func handleCheckout(s *story, ship func(context.Context) error) {
	type receipt struct{ Number int64 }
	storyHandles(s, checkout, func(ctx context.Context, _ int) error {
		paid, err := errand.Step(ctx, "charge", func(context.Context) (receipt, error) {
			s.note("charge")
			return receipt{1970670598291982290}, nil
		})
		return errors.Join(err, errand.DoStep(ctx, "mail", func(context.Context) error {
			s.note("mail")
			return nil
		}), errand.DoStep(ctx, "ship", func(ctx context.Context) error {
			s.note("ship", paid.Number)
			return ship(ctx)
		}))
	})
}

const shipped = "ship 1970670598291982290"

func TestARetryResumesAfterTheLastFinishedStep(t *testing.T) {
	tellStory(t, func(s *story) {
		handleCheckout(s, func(context.Context) error { return errors.New("no van") })
		id := s.enqueue(checkout.With(0))
		s.works("charge", "mail", shipped)
		s.jump(2 * time.Hour)
		s.works(shipped)
		s.requeue(id)
		s.works(shipped)
		s.check(s.Delete(s.ctx, id))
		s.same("steps left", s.records("job/"), 0)
	})
}

func TestARescueResumesAfterTheLastFinishedStep(t *testing.T) {
	tellStory(t, func(s *story) {
		var rescued atomic.Bool
		frozen, thaw, late := make(chan struct{}), make(chan struct{}), make(chan error, 1)
		handleCheckout(s, func(ctx context.Context) error {
			if !rescued.Swap(true) {
				close(frozen)
				select {
				case <-thaw:
				case <-s.ctx.Done():
				}
				late <- errand.DoStep(ctx, "late", func(context.Context) error { return nil })
			}
			return nil
		})
		id := s.enqueue(checkout.With(0))
		s.serve(errand.ServerConfig{})
		receive(s.rig, frozen)
		running, _, err := s.Store().Jobs(s.ctx, store.Query{IDs: []store.ID{store.ID(id)}})
		s.check(err)
		s.check(lifecycle.New(s.Store()).Rescue(s.ctx, running, lifecycle.Lost, "its server was lost", 0))

		s.ends(id, errand.Succeeded)
		s.same("what ran", s.noted(), []string{"charge", "mail", shipped, shipped})
		close(thaw)
		s.refuses(receive(s.rig, late), errand.ErrLeaseLost, "late")
	})
}

func TestAStepsNameIsUsedOnce(t *testing.T) {
	tellStory(t, func(s *story) {
		storyHandles(s, checkout, func(ctx context.Context, _ int) error {
			nothing := func(context.Context) error { return nil }
			return errors.Join(errand.DoStep(ctx, "twin", nothing), errand.DoStep(ctx, "twin", nothing))
		})
		id := s.enqueue(checkout.With(0))
		s.works()
		s.says(s.is(id, errand.Failed).Error, `"twin" is used twice`)
	})
}
