package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/cmd/errand/internal/console"
	"github.com/errand/errand/cmd/errand/internal/exit"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/schedule"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/internal/front/operator"
	"github.com/errand/errand/script"
	"github.com/errand/errand/store"
)

// A finding is a line of doctor's report. Only a problem changes the exit code.
type finding struct {
	Check  string  `json:"check"`
	Status verdict `json:"status"`
	Detail string  `json:"detail"`
}

type verdict string

const (
	fine    verdict = "ok"
	note    verdict = "note"
	problem verdict = "problem"
)

func found(status verdict, format string, args ...any) finding {
	return finding{Status: status, Detail: fmt.Sprintf(format, args...)}
}

// Each check returns what it found. If that is nothing, doctor prints its ok text.
var checks = []struct {
	name, ok string
	run      func(context.Context, *call) ([]finding, error)
}{
	{"store", "", checkStore},
	{"settings", "durability settings and open transactions give no cause for concern", checkStoreSettings},
	{"clock", "this machine's clock agrees with the store's", checkClock},
	{"config", "the commands, HTTP jobs, triggers and alert, if any, are valid", checkConfig},
	{"servers", "", checkServers},
	{"upkeep", "no server has a stuck handler or a task that keeps failing", checkUpkeep},
	{"queues", "none is paused or far behind", checkQueues},
	{"schedules", "none keeps skipping ticks or lacks a server", checkSchedules},
	{"scripts", "none is refused, unable to run or crashing", checkScripts},
	{"failures", "no job has failed for good or is being retried", checkFailures},
}

const (
	checkTimeout = 30 * time.Second
	lockTimeout  = 3 * time.Second
	maxSkew      = 2 * time.Second
	longWait     = 10 * time.Minute
	// checkedSchedules keeps doctor quick where there are very many.
	checkedSchedules = 1000
)

func doctorCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:   "doctor",
		Short: "Check the store and its jobs, and say what to do",
		RunE:  onStore(doctor),
	})
}

func doctor(ctx context.Context, c *call) error {
	list, problems := c.List(), 0
	for _, check := range checks {
		limited, cancel := context.WithTimeout(ctx, checkTimeout)
		findings, err := check.run(limited, c)
		cancel()
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			findings = append(findings, found(problem, "could not be checked: %v", err))
		case len(findings) == 0:
			findings = []finding{found(fine, "%s", check.ok)}
		}
		for _, f := range findings {
			f.Check = check.name
			if f.Status == problem {
				problems++
			}
			if c.JSON {
				list.Add(f)
			} else {
				c.PrintBlock(fmt.Sprintf("%-8s %-10s ", f.Status, f.Check), f.Detail)
			}
		}
		if err := c.Flush(); err != nil {
			return err
		}
	}
	if c.JSON {
		list.End("")
	}
	if problems > 0 {
		return exit.Errorf(exit.Problems, "doctor found %s", console.Count(problems, "problem"))
	}
	return nil
}

func checkStore(ctx context.Context, c *call) ([]finding, error) {
	began := time.Now()
	counts, err := c.client.Counts(ctx)
	if err != nil {
		return nil, err
	}
	took := time.Since(began).Round(10 * time.Microsecond)
	if err := txn.New(c.client.Store()).CheckImported(ctx); errors.Is(err, errand.ErrState) {
		return []finding{found(problem, "%s", refusal.Message(err))}, nil
	}
	if isLocked(ctx, c.client.Store()) {
		return []finding{found(problem, "a transaction has held the write lock for over %s; until it ends nothing is stored, and live servers look dead", lockTimeout)}, nil
	}
	return []finding{found(fine, "%s holds %s and answered in %s", c.client.Store().Traits().Name, console.Count(counts.Total(), "job"), took)}, nil
}

// isLocked tries a write that changes nothing on a store that has one lock for all writers.
func isLocked(ctx context.Context, s store.Store) bool {
	if s.Traits().Remote {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	return s.Commit(ctx, store.Change{}) != nil && ctx.Err() != nil
}

func checkStoreSettings(ctx context.Context, c *call) (findings []finding, _ error) {
	warnings, err := c.client.Store().Check(ctx)
	for _, warning := range warnings {
		findings = append(findings, found(problem, "%s", warning))
	}
	return findings, err
}

func checkClock(ctx context.Context, c *call) ([]finding, error) {
	asked := time.Now()
	theirs, err := c.now(ctx)
	if err != nil {
		return nil, err
	}
	return judgeClock(asked, theirs, time.Now()), nil
}

// judgeClock reports only the skew that the round trip cannot explain.
func judgeClock(asked, theirs, answered time.Time) []finding {
	skew, way := asked.Sub(theirs), "ahead of"
	if theirs.After(answered) {
		skew, way = theirs.Sub(answered), "behind"
	}
	if skew <= maxSkew {
		return nil
	}
	return []finding{found(problem, "this machine's clock is %s %s the store's, which decides when jobs run; synchronise both with NTP", console.Span(skew), way)}
}

func checkConfig(ctx context.Context, c *call) (findings []finding, _ error) {
	for _, text := range c.settings.Problems(ctx, c.client) {
		findings = append(findings, found(problem, "%s", text))
	}
	return findings, nil
}

func checkServers(ctx context.Context, c *call) (findings []finding, err error) {
	servers, err := c.client.Servers(ctx)
	if err != nil {
		return nil, err
	}
	counts, err := c.client.Counts(ctx)
	if err != nil {
		return nil, err
	}
	// A batch needs no handler, and may be Awaiting or Scheduled.
	for _, n := range operator.Unhandled(counts, servers, errand.Enqueued, errand.Retrying, errand.Throttled) {
		findings = append(findings, found(problem, "no live server handles %q on the queue %q, which has %s; start one that does, or see errand jobs cancel",
			n.Kind, n.Queue, console.Count(n.N, string(n.State)+" job")))
	}
	stranded, err := operator.Stranded(ctx, c.client)
	if err != nil {
		return nil, err
	}
	if stranded > 0 && len(servers) > 0 {
		findings = append(findings, found(note, "the server of %s has stopped answering; errand jobs list --state running says what each waits for", console.Count(stranded, "running job")))
	}
	switch {
	case len(servers) == 0 && counts.Total(errand.Running) > 0:
		findings = append(findings, found(problem, "a dead server left %s; start a server to rescue them", console.Count(counts.Total(errand.Running), "running job")))
	case len(findings) > 0:
	case len(servers) == 0:
		findings = append(findings, found(note, "none is running, so no job, delay or schedule will go on; start errand serve or your own program"))
	default:
		findings = append(findings, found(fine, "%s, and a handler for every job that is due", console.Count(len(servers), "live server")))
	}
	return findings, nil
}

func checkUpkeep(ctx context.Context, c *call) (findings []finding, err error) {
	now, err := c.now(ctx)
	if err != nil {
		return nil, err
	}
	servers, err := c.client.Servers(ctx)
	for _, s := range servers {
		for _, t := range s.FailingTasks {
			findings = append(findings, found(problem, "%s (process %d) has failed for %s at %s: %s", s.Name, s.PID, console.Span(now.Sub(t.Since)), t.Task, t.Error))
		}
		for _, a := range s.StuckAttempts {
			findings = append(findings, found(problem, "a handler of %q on %s (process %d) has ignored its context for %s (%s); errand jobs logs %s has its stack",
				a.Kind, s.Name, s.PID, console.Span(now.Sub(a.Since)), a.Cause, a.Job))
		}
	}
	return findings, err
}

func checkQueues(ctx context.Context, c *call) (findings []finding, err error) {
	now, err := c.now(ctx)
	if err != nil {
		return nil, err
	}
	queues, err := c.client.Queues(ctx)
	for _, q := range queues {
		switch waiting := console.Count(q.Counts.Total(errand.Enqueued), "job"); {
		case q.Paused:
			findings = append(findings, found(note, "%q is paused with %s waiting; see errand queues resume", q.Name, waiting))
		case !q.Oldest.IsZero() && now.Sub(q.Oldest) > longWait:
			findings = append(findings, found(note, "%q has %s waiting, the oldest for %s; add workers or servers", q.Name, waiting, console.Span(now.Sub(q.Oldest))))
		}
	}
	return findings, err
}

func checkSchedules(ctx context.Context, c *call) (findings []finding, err error) {
	servers, err := c.client.Servers(ctx)
	if err != nil {
		return nil, err
	}
	skipping, err := c.client.FindSchedules(ctx, errand.ScheduleFilter{Skipping: true})
	if err != nil {
		return nil, err
	}
	for _, s := range skipping.Schedules {
		findings = append(findings, found(problem, "%q has skipped %d ticks in a row for an unfinished run; see errand jobs show %s", s.Name, s.SkippedInARow, s.LastRun))
	}
	if skipping.Cursor != "" {
		findings = append(findings, found(problem, "more keep skipping; see errand schedules list --skipping"))
	}
	first, err := c.client.FindSchedules(ctx, errand.ScheduleFilter{Limit: checkedSchedules})
	unhandled := map[string][]string{} // the schedules of each kind
	for _, s := range first.Schedules {
		switch kind := s.Request.Kind(); {
		case s.Paused:
			findings = append(findings, found(note, "%q is paused; see errand schedules resume", s.Name))
		case len(s.Next) == 0, s.SkippedInARow >= schedule.AlarmingSkips:
		case !slices.ContainsFunc(servers, func(server errand.ServerInfo) bool { return slices.Contains(server.Kinds, kind) }):
			unhandled[kind] = append(unhandled[kind], strconv.Quote(s.Name))
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(unhandled)) {
		findings = append(findings, found(problem, "no live server handles %q, the kind of %s; start one that does, or pause the schedule",
			kind, console.Clip(strings.Join(unhandled[kind], ", "), 200)))
	}
	if first.Cursor != "" {
		findings = append(findings, found(note, "the first %d were checked for a pause and a handler, and all for skipped ticks; a tick with no handler shows under servers", checkedSchedules))
	}
	return findings, err
}

func checkScripts(ctx context.Context, c *call) (findings []finding, err error) {
	scripts, err := c.scripts().List(ctx)
	for _, s := range scripts {
		status := problem
		if s.Stopped && s.Type == script.Continuous { // It is not meant to run.
			status = note
		}
		for _, text := range s.Problems {
			findings = append(findings, found(status, "%s: %s", s.Ref, text))
		}
	}
	return findings, err
}

func checkFailures(ctx context.Context, c *call) (findings []finding, _ error) {
	counts, err := c.client.Counts(ctx)
	if n := counts.Total(errand.Failed); n > 0 {
		findings = append(findings, found(note, "%s failed for good; see errand jobs failures, then requeue or delete", console.Count(n, "job")))
	}
	if n := counts.Total(errand.Retrying); n > 0 {
		findings = append(findings, found(note, "%s failing and being retried; see errand jobs failures", console.Count(n, "job")))
	}
	return findings, err
}
