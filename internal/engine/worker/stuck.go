package worker

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/refusal"
)

const (
	// stuckAfter is how long a handler may go on after its context has ended before it counts as stuck.
	stuckAfter = 5 * time.Second
	// mostNamed bounds the jobs that a heartbeat or a log line names.
	mostNamed = 20
)

// A stuckWatch finds handlers that ignore the end of their context. Go cannot stop
// them, so all that can be done is to tell someone.
type stuckWatch struct {
	*env
	roster *roster
	found  atomic.Pointer[[]cluster.StuckAttempt]
}

func (s *stuckWatch) run(ctx context.Context) {
	type sighting struct {
		at   time.Time
		told bool
	}
	var before map[*Attempt]sighting
	for tick := time.Tick(time.Second); wake.Signal(nil).WaitUntil(ctx, tick); {
		var stuck []cluster.StuckAttempt
		seen, stacks := map[*Attempt]sighting{}, sync.OnceValue(allStacks)
		for _, a := range s.roster.handling() {
			h := a.handlerState()
			if h.ctx == nil || h.ctx.Err() == nil {
				continue
			}
			first := cmp.Or(before[a], sighting{at: time.Now()})
			if waited := time.Since(first.at); waited >= stuckAfter+h.timeToStop {
				cause := refusal.Message(context.Cause(h.ctx))
				stuck = append(stuck, cluster.StuckAttempt{Job: uuid.UUID(a.Job.ID), Kind: a.Job.Kind, Cause: cause, Since: s.engine.Estimate().Add(-waited)})
				if !first.told {
					s.logStuck(a, cause, stackOf(h.goroutine, stacks()))
				}
				first.told = true
			}
			seen[a] = first
		}
		before = seen
		slices.SortFunc(stuck, func(a, b cluster.StuckAttempt) int { return bytes.Compare(a.Job[:], b.Job[:]) })
		s.found.Store(&stuck)
	}
}

func (s *stuckWatch) logStuck(a *Attempt, cause, stack string) {
	const message = "the handler has not returned since its context ended"
	s.Logger.Error("errand: "+message, "job", job.Show(a.Job.ID), "kind", a.Job.Kind, "cause", cause, "stack", stack)
	a.Log(slog.LevelError, fmt.Sprintf("[%s: %s]\n%s", message, cause, stack))
}
