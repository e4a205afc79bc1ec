package worker

import (
	"context"
	"runtime"
	"time"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/lease"
)

// A pacer stops claims while handlers keep the processors so busy that the server's own
// goroutines wait long for one. More handlers would get no more done, and the heartbeat
// would at last be too late to keep the lease.
type pacer struct {
	*env
	roster *roster
	yield  func() // It returns once every goroutine that is ready has had a processor.
}

func (p *pacer) run(ctx context.Context) {
	for tick := time.Tick(lease.Renewal(p.Lease)); wake.Signal(nil).WaitUntil(ctx, tick); {
		for behind := true; behind && ctx.Err() == nil; {
			began := time.Now()
			p.yield()
			behind = time.Since(began) > p.Lease/20 && p.roster.load().running > runtime.GOMAXPROCS(0)
			if p.roster.behind.Swap(behind) && !behind {
				p.roster.work.Send()
			}
		}
	}
}
