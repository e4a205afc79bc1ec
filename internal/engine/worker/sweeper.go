package worker

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/timers"
)

const (
	sweepEvery = 5 * time.Second
	// sweepLimit only guards against a silent connection; a sweep cut short goes on next time.
	sweepLimit = time.Minute
)

// A sweeper removes what retention no longer covers, and stores statistics. It also
// notices a server that came and went between two heartbeats, and may have changed
// the declared schedules.
type sweeper struct {
	*env
	declarer   *declarer
	statistics *statistics
	clock      timers.ClockWatch
	servers    int64 // It is the version of the list of servers at the last look.
}

func (s *sweeper) run(ctx context.Context) {
	// With a ticker, a sweep that takes long under load is followed by the next at once.
	every := min(sweepEvery, max(cmp.Or(s.Retention.Age, sweepEvery), pollEvery))
	for tick := time.Tick(every); wake.Signal(nil).WaitUntil(ctx, tick); {
		s.call(ctx, "looking for other servers", s.watchServers)
		if !s.standby.Load() {
			s.call(ctx, "updating busy limits and batches", func(ctx context.Context) error { return timers.FoldNotes(ctx, s.engine) })
		}
		s.call(ctx, "storing statistics", s.statistics.flush)
		s.callWithin(ctx, "removing old jobs", sweepLimit, s.sweep)
	}
}

func (s *sweeper) watchServers(ctx context.Context) error {
	version, err := cluster.ServersVersion(ctx, s.engine.DB)
	if err == nil && version != s.servers {
		s.servers = version
		s.declarer.wake.Send()
	}
	return err
}

func (s *sweeper) sweep(ctx context.Context) error {
	inForce, _, err := cluster.ReadRetention(ctx, s.engine.DB)
	if err != nil {
		return err
	}
	// A full store may take no mark of its clock, and needs the sweep all the more.
	step, err := s.clock.Mend(ctx, s.engine)
	return errors.Join(err, s.engine.Sweep(ctx, inForce, step))
}
