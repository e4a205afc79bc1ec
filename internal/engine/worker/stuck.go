package worker

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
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

// thisGoroutine returns the words with which this goroutine's stack starts in a
// dump, such as "goroutine 7 ".
func thisGoroutine() string {
	start := make([]byte, 40)
	words := strings.Fields(string(start[:runtime.Stack(start, false)]))
	return words[0] + " " + words[1] + " "
}

func allStacks() string {
	var dump strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&dump, 2) // A Builder takes every write.
	return dump.String()
}

func stackOf(goroutine, stacks string) string {
	for stack := range strings.SplitSeq(stacks, "\n\n") {
		if strings.HasPrefix(stack, goroutine) {
			return stack
		}
	}
	return ""
}

// fromHandler cuts a stack that was taken in a deferred call down to the frames from
// the one that panicked or exited. Those above it are errand's and the runtime's.
func fromHandler(stack string) string {
	const linesPerFrame = 2 // the call, and its file
	isRuntime := func(call string) bool {
		return strings.HasPrefix(call, "panic(") || strings.HasPrefix(call, "runtime.")
	}
	lines := strings.SplitAfter(stack, "\n")
	for i := 1 + linesPerFrame; i < len(lines); i += linesPerFrame { // the first line names the goroutine
		if isRuntime(lines[i-linesPerFrame]) && !isRuntime(lines[i]) {
			return strings.Join(lines[i:], "")
		}
	}
	return stack
}
