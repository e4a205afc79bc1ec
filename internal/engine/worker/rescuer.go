package worker

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/store"
)

// A rescuer unregisters dead servers and takes back the jobs of any server that is
// not registered. Besides when servers come and go, it looks every few leases, for a
// claim that a dead server made after it was unregistered.
type rescuer struct {
	*env
	wake wake.Signal
	dead atomic.Pointer[[]store.Record] // It has the heartbeats that have stood still.
}

func (r *rescuer) run(ctx context.Context) {
	for {
		wait := 3 * r.Lease
		answered := r.call(ctx, "rescuing jobs", func(ctx context.Context) error {
			someLeft, err := r.rescue(ctx)
			if someLeft {
				wait = r.Lease / 2
			}
			return err
		})
		if !answered {
			wait = pollEvery
		}
		if !r.wake.WaitUntil(ctx, time.After(wait)) {
			return
		}
	}
}

// rescue reports whether it has left sole runs with a lost server.
func (r *rescuer) rescue(ctx context.Context) (someLeft bool, err error) {
	if dead := r.dead.Swap(nil); dead != nil {
		for _, beat := range *dead {
			if err := cluster.Unregister(ctx, r.engine.DB, keyspace.IDAtEnd(beat.Key), beat.Version); err != nil {
				return false, err
			}
		}
	}
	running, err := r.runningJobs(ctx, store.ID{})
	if err != nil || len(running) == 0 {
		return false, err
	}
	orphans, someLeft, err := r.engine.Lost.Orphans(ctx, r.engine.DB, running)
	if len(orphans) == 0 {
		return someLeft, err
	}
	r.Logger.Warn("errand: taking back the jobs of a lost server", "jobs", len(orphans))
	return someLeft, r.engine.Rescue(ctx, orphans, lifecycle.Lost, "its server was lost", r.Lease)
}
