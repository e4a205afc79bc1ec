package systemtest

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testrig"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/store"
)

var checkout = errand.Define[int]("checkout", errand.Retries(1), errand.Backoff(time.Hour, time.Hour))

// handleCheckout handles a job of three steps, of which the last is ship.
func handleCheckout(s *story, ship func(context.Context) error) {
	type receipt struct{ Number int64 }
	testrig.Handle(s.Rig, checkout, func(ctx context.Context, _ int) error {
		paid, err := errand.Step(ctx, "charge", func(context.Context) (receipt, error) {
			s.Note("charge")
			return receipt{1970670598291982290}, nil
		})
		return errors.Join(err, errand.DoStep(ctx, "mail", func(context.Context) error {
			s.Note("mail")
			return nil
		}), errand.DoStep(ctx, "ship", func(ctx context.Context) error {
			s.Note("ship", paid.Number)
			return ship(ctx)
		}))
	})
}

const shipped = "ship 1970670598291982290"

func TestARetryResumesAfterTheLastFinishedStep(t *testing.T) {
	tellStory(t, func(s *story) {
		handleCheckout(s, func(context.Context) error { return errors.New("no van") })
		id := s.MustEnqueue(checkout.With(0))
		s.Works("charge", "mail", shipped)
		s.Jump(2 * time.Hour)
		s.Works(shipped)
		s.MustRequeue(id)
		s.Works(shipped)
		s.Check(s.Delete(s.Ctx, id))
		s.Same("steps left", s.Records("job/"), 0)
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
				case <-s.Ctx.Done():
				}
				late <- errand.DoStep(ctx, "late", func(context.Context) error { return nil })
			}
			return nil
		})
		id := s.MustEnqueue(checkout.With(0))
		s.Serve(errand.ServerConfig{})
		receive(s, frozen)
		running, err := s.Store().JobsByID(s.Ctx, []store.ID{store.ID(id)}, false, 0)
		s.Check(err)
		s.Check(lifecycle.New(s.Store()).Rescue(s.Ctx, running, lifecycle.Lost, "its server was lost", 0))

		s.Ends(id, errand.Succeeded)
		s.Same("what ran", s.Noted(), []string{"charge", "mail", shipped, shipped})
		close(thaw)
		s.Refuses(receive(s, late), errand.ErrLeaseLost, "late")
	})
}

func TestAStepsNameIsUsedOnce(t *testing.T) {
	tellStory(t, func(s *story) {
		testrig.Handle(s.Rig, checkout, func(ctx context.Context, _ int) error {
			nothing := func(context.Context) error { return nil }
			return errors.Join(errand.DoStep(ctx, "twin", nothing), errand.DoStep(ctx, "twin", nothing))
		})
		id := s.MustEnqueue(checkout.With(0))
		s.Works()
		s.Says(s.Is(id, errand.Failed).Error, `"twin" is used twice`)
	})
}
