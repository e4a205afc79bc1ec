package worker

import (
	"context"
	"slices"
	"time"

	"github.com/errand/errand/internal/lifecycle"
	"github.com/errand/errand/store"
)

// rescueLoop unregisters dead servers and takes back the jobs of any server
// that is not registered. Besides when servers come and go, it looks every few
// leases, for a claim that a dead server made after it was unregistered.
func (s *Server) rescueLoop(ctx context.Context) {
	for {
		wait := 3 * s.Lease
		if !s.call(ctx, "rescuing jobs", s.storePatience(), s.rescue) {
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

func (s *Server) rescue(ctx context.Context) error {
	if dead := s.dead.Swap(nil); dead != nil {
		for _, pulse := range *dead {
			if err := s.engine.Unregister(ctx, lifecycle.ServerOf(pulse.Key), pulse.Version); err != nil {
				return err
			}
		}
	}
	// Jobs are read first: a server registers before it claims.
	running, err := s.runningJobs(ctx, store.ID{})
	if err != nil || len(running) == 0 {
		return err
	}
	pulses, err := s.engine.ScanAll(ctx, lifecycle.PulsePrefix)
	if err != nil {
		return err
	}
	alive := map[store.ID]bool{}
	for _, pulse := range pulses {
		alive[lifecycle.ServerOf(pulse.Key)] = true
	}
	orphans := slices.DeleteFunc(running, func(j store.Job) bool { return alive[j.Owner] })
	if len(orphans) == 0 {
		return nil
	}
	s.Logger.Warn("errand: taking back the jobs of a lost server", "jobs", len(orphans))
	return s.engine.Rescue(ctx, orphans, lifecycle.Lost, "its server was lost", s.Lease)
}
