package worker

import (
	"context"
	"time"

	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/store"
)

// rescueLoop unregisters dead servers and takes back the jobs of any server
// that is not registered. Besides when servers come and go, it looks every few
// leases, for a claim that a dead server made after it was unregistered.
func (s *Server) rescueLoop(ctx context.Context) {
	for {
		wait := 3 * s.Lease
		answered := s.call(ctx, "rescuing jobs", s.storePatience(), func(ctx context.Context) error {
			someLeft, err := s.rescue(ctx)
			if someLeft {
				wait = s.Lease / 2
			}
			return err
		})
		if !answered {
			wait = pollEvery
		}
		select {
		case <-ctx.Done():
			return
		case <-s.wakeRescue:
		case <-time.After(wait):
		}
	}
}

// rescue reports whether it has left sole runs with a lost server.
func (s *Server) rescue(ctx context.Context) (someLeft bool, err error) {
	if dead := s.dead.Swap(nil); dead != nil {
		for _, pulse := range *dead {
			if err := s.engine.Unregister(ctx, lifecycle.ServerOf(pulse.Key), pulse.Version); err != nil {
				return false, err
			}
		}
	}
	running, err := s.runningJobs(ctx, store.ID{})
	if err != nil || len(running) == 0 {
		return false, err
	}
	orphans, someLeft, err := s.engine.Orphans(ctx, running)
	if len(orphans) == 0 {
		return someLeft, err
	}
	s.Logger.Warn("errand: taking back the jobs of a lost server", "jobs", len(orphans))
	return someLeft, s.engine.Rescue(ctx, orphans, lifecycle.Lost, "its server was lost", s.Lease)
}
