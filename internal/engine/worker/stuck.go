package worker

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/lifecycle"
)

const (
	// stuckAfter is how long a handler may go on after its context has ended before it counts as stuck.
	stuckAfter = 5 * time.Second
	// mostNamed bounds the jobs that a heartbeat or a log line names.
	mostNamed = 20
)

// stuckLoop finds handlers that ignore the end of their context. Go cannot stop
// them, so all that can be done is to tell someone.
func (s *Server) stuckLoop(ctx context.Context) {
	type sighting struct {
		at   time.Time
		told bool
	}
	var before map[*Attempt]sighting
	for tick := time.Tick(time.Second); wake.Signal(nil).WaitUntil(ctx, tick); {
		var stuck []lifecycle.StuckAttempt
		seen, stacks := map[*Attempt]sighting{}, sync.OnceValue(allStacks)
		for _, a := range s.handling() {
			h := a.handlerState()
			if h.ctx == nil || h.ctx.Err() == nil {
				continue
			}
			first := cmp.Or(before[a], sighting{at: time.Now()})
			if waited := time.Since(first.at); waited >= stuckAfter+h.timeToStop {
				cause := lifecycle.Message(context.Cause(h.ctx))
				stuck = append(stuck, lifecycle.StuckAttempt{Job: lifecycle.RunID(a.Job.ID), Kind: a.Job.Kind, Cause: cause, Since: s.engine.Estimate().Add(-waited)})
				if !first.told {
					s.logStuck(a, cause, stackOf(h.goroutine, stacks()))
				}
				first.told = true
			}
			seen[a] = first
		}
		before = seen
		slices.SortFunc(stuck, func(a, b lifecycle.StuckAttempt) int { return bytes.Compare(a.Job[:], b.Job[:]) })
		s.stuck.Store(&stuck)
	}
}

func (s *Server) logStuck(a *Attempt, cause, stack string) {
	const message = "the handler has not returned since its context ended"
	s.Logger.Error("errand: "+message, "job", lifecycle.Show(a.Job.ID), "kind", a.Job.Kind, "cause", cause, "stack", stack)
	a.Log(slog.LevelError, fmt.Sprintf("[%s: %s]\n%s", message, cause, stack))
}

// handling returns the attempts whose handlers have begun and not returned.
func (s *Server) handling() []*Attempt {
	s.mu.Lock()
	all := slices.Collect(maps.Values(s.attempts))
	s.mu.Unlock()
	return slices.DeleteFunc(all, func(a *Attempt) bool { return a.handlerState().ctx == nil })
}

// logWaiting names the jobs whose handlers hold up a stop.
func (s *Server) logWaiting(level slog.Level, message string) {
	attempts := s.handling()
	var jobs []string
	for _, a := range attempts[:min(len(attempts), mostNamed)] {
		jobs = append(jobs, a.Job.Kind+" "+lifecycle.Show(a.Job.ID))
	}
	if len(jobs) > 0 {
		s.Logger.Log(s.base, level, message, "handlers", len(attempts), "jobs", strings.Join(jobs, ", "))
	}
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
	_ = pprof.Lookup("goroutine").WriteTo(&dump, 2) // a Builder takes every write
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
