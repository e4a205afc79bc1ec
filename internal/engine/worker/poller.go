package worker

import (
	"context"
	"slices"
	"time"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/store"
)

// A server on standby wakes its timers at one in so many polls.
const standbyTicks = 4

// A poller looks for what the server got no hint of. Its ticker serves the timers
// too, so that an idle process wakes seldom.
type poller struct {
	*env
	roster *roster
	timers []*timer
	wake   wake.Signal
}

func (p *poller) run(ctx context.Context) {
	for tick, ticks := time.Tick(pollEvery), 0; ; {
		p.call(ctx, "looking for work", p.refreshLanes)
		p.refreshPauses(ctx, pollEvery/2)
		select {
		case <-ctx.Done():
			return
		case <-p.wake:
		case <-tick:
			ticks++
			for _, t := range p.timers {
				if !p.standby.Load() || ticks%standbyTicks == 0 {
					t.wake.Send()
				}
			}
		}
	}
}

func (p *poller) refreshLanes(ctx context.Context) error {
	var since int
	p.roster.withQueues(func(qs *queues) { since = qs.clock })
	found, err := p.engine.Store.Lanes(ctx)
	if err != nil {
		return err
	}
	found = slices.DeleteFunc(found, func(lane store.Lane) bool { return !p.handles(lane.Kind) })
	p.roster.withQueues(func(qs *queues) {
		qs.replace(found, since)
		if len(qs.active) > 0 {
			p.roster.work.Send()
		}
	})
	return nil
}

// refreshPauses reads the paused queues if there is or was work, and what is
// known of them is older than age. It reports whether the store answered.
func (p *poller) refreshPauses(ctx context.Context, age time.Duration) bool {
	var fresh bool
	var doubts int
	p.roster.withQueues(func(qs *queues) {
		fresh = len(qs.active) == 0 && time.Since(qs.lastWork) > warmFor || time.Since(qs.pausesRead) < age
		doubts = qs.doubts
	})
	return fresh || p.call(ctx, "reading paused queues", func(ctx context.Context) error {
		paused, err := cluster.PausedQueues(ctx, p.engine.DB)
		if err != nil {
			return err
		}
		p.roster.withQueues(func(qs *queues) {
			if qs.doubts == doubts {
				qs.paused, qs.pausesRead = paused, time.Now()
			} else {
				p.roster.work.Send() // The next exchange reads them again.
			}
		})
		return nil
	})
}
