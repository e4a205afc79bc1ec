package worker

import (
	"cmp"
	"context"
	"time"

	"github.com/errand/errand/internal/base/wake"
)

const (
	sweepEvery = 5 * time.Second
	// sweepLimit only guards against a silent connection; a sweep cut short goes on next time.
	sweepLimit = time.Minute
)

// sweepLoop removes what retention no longer covers, and stores statistics.
// It also notices a server that came and went between two heartbeats, and may
// have changed the declared schedules.
func (s *Server) sweepLoop(ctx context.Context) {
	var servers int64
	// With a ticker, a sweep that takes long under load is followed by the next at once.
	ticker := time.NewTicker(min(sweepEvery, max(cmp.Or(s.Retention.Age, sweepEvery), pollEvery)))
	defer ticker.Stop()
	for wake.Signal(nil).WaitUntil(ctx, ticker.C) {
		s.call(ctx, "looking for other servers", s.storePatience(), func(ctx context.Context) error {
			version, err := s.engine.ServersVersion(ctx)
			if err == nil && version != servers {
				servers = version
				s.wakeDeclare.Send()
			}
			return err
		})
		s.call(ctx, "storing statistics", s.storePatience(), s.flushStatistics)
		s.call(ctx, "removing old jobs", sweepLimit, s.sweep)
	}
}

func (s *Server) sweep(ctx context.Context) error {
	inForce, _, err := s.engine.Retention(ctx)
	if err != nil {
		return err
	}
	return s.engine.Sweep(ctx, inForce)
}
