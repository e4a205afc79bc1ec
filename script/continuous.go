package script

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/lease"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/script/internal/journal"
)

const (
	firstRestart = time.Second
	// steadyAfter is how long a process must last for its exit to end a back-off.
	steadyAfter = 2 * time.Minute
	// crashLoop is how many exits before steadyAfter, in a row, raise an alert. Their
	// codes do not matter, since a .NET host whose service has thrown exits with 0.
	crashLoop = 5
)

// crashLoopKind is a job that fails, so that a crash loop is listed and alerted like any failure.
var crashLoopKind = errand.Define[string]("script-crash-loop", errand.AtMostOnce())

// These errors say why a continuous script is stopped.
var (
	errStopped      = errors.New("the script was stopped")
	errReplaced     = errors.New("another version was deployed")
	errShuttingDown = errors.New("the server is shutting down")
)

// A supervisor keeps one version of a continuous script running on this server.
type supervisor struct {
	runner  *Runner
	ref     Ref
	release *release
	journal *journal.Journal
	state   ServerStatus
}

func (s *supervisor) report(status Status) {
	if s.state.Status != status {
		s.journal.Add(LevelSystem, "Status changed to "+string(status))
	}
	s.state.Status = status
	s.runner.setState(scriptState{Ref: s.ref, ServerStatus: s.state})
}

// run returns once ctx has ended and no process is left.
func (s *supervisor) run(ctx context.Context) {
	s.journal = journal.Open(s.runner.config.Name, func(lines []journal.Line) bool {
		return s.runner.call(context.Background(), "storing a script's log", func(ctx context.Context) error {
			return s.runner.client.appendStream(ctx, s.ref, lines)
		})
	})
	defer s.journal.Close()
	if s.release.Settings.Singleton {
		s.runAlone(ctx)
	} else {
		s.keepRunning(ctx, nil)
	}
	s.journal.Add(LevelSystem, "Status changed to "+string(Stopped))
}

func (s *supervisor) runAlone(ctx context.Context) {
	const task = "holding the lease of a single-instance script"
	r := s.runner
	l := lease.Lease{
		Store: r.client.db.Store, Name: "script/" + s.ref.key(), Holder: fmt.Sprintf("%s (process %d)", r.config.Name, os.Getpid()),
		Term: r.config.Lease, Lost: errand.ErrLeaseLost, Report: func(err error) { r.health.Report(task, err) },
	}
	// The end of ctx gives the lease up only while this server stands by. A script that
	// is slow to stop still needs the lease, and must be aborted if that is lost.
	holding, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	standBy := func() func() bool {
		s.report(InactiveInstance)
		return context.AfterFunc(ctx, giveUp)
	}
	stopStandingBy := standBy()
	_ = l.Hold(holding, func(held context.Context) error {
		stopStandingBy()
		working, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		defer context.AfterFunc(held, func() { stop(context.Cause(held)) })()
		s.journal.Add(LevelSystem, "WebJob singleton lock is acquired")
		s.awaitOtherVersions(working)
		s.keepRunning(working, held.Done())
		s.journal.Add(LevelSystem, "WebJob singleton lock is released")
		if ctx.Err() != nil {
			giveUp()
		} else {
			stopStandingBy = standBy()
		}
		return nil
	})
}

// awaitOtherVersions waits while a live server has a process of another version.
// The lease does not cover that, since the other version may not have been a singleton.
func (s *supervisor) awaitOtherVersions(ctx context.Context) {
	other := func(p presence) bool {
		state := p.Scripts[s.ref.key()]
		return state.Digest != s.release.Digest && slices.Contains([]Status{Starting, Running, Stopping}, state.Status)
	}
	for told := false; ; told = true {
		var servers []presence
		s.runner.call(ctx, "reading the status of scripts", func(ctx context.Context) error {
			tx := s.runner.client.db.Read(ctx)
			servers = presences(tx)
			return tx.Err
		})
		i := slices.IndexFunc(servers, other)
		if i >= 0 && !told {
			s.journal.Add(LevelSystem, "Waiting for another version to stop on "+servers[i].Name)
		}
		if i < 0 || !wake.Sleep(ctx, pollEvery) {
			return
		}
	}
}

func (s *supervisor) keepRunning(ctx context.Context, abort <-chan struct{}) {
	for wait, quickExits := time.Duration(0), 0; ctx.Err() == nil; {
		if !s.stillWanted(ctx) {
			wake.Sleep(ctx, pollEvery)
			continue
		}
		s.report(Starting)
		started := time.Now()
		ending, failure := s.runOnce(ctx, abort)
		if ctx.Err() != nil {
			s.journal.Add(LevelSystem, "Ended with "+ending)
			return
		}
		wait = min(max(2*wait, firstRestart), cmp.Or(s.runner.site.Load().MaxRestartWait, time.Minute))
		quickExits++
		if time.Since(started) >= steadyAfter {
			wait, quickExits = 0, 0
		}
		if failure != "" {
			s.journal.Add(LevelFailure, failure+ending)
		} else {
			s.journal.Add(LevelSystem, "Ended with "+ending)
		}
		if quickExits == crashLoop {
			s.alert(ctx, ending)
		}
		s.journal.Add(LevelSystem, fmt.Sprintf("Process went down, waiting for %g seconds", wait.Seconds()))
		s.state.Restarts, s.state.LastExit = s.state.Restarts+1, ending
		s.report(PendingRestart)
		wake.Sleep(ctx, wait)
	}
}

// stillWanted reads the script's record before a start. The holder may have given the
// lease up for a stop or a deploy that this server has not heard of yet.
func (s *supervisor) stillWanted(ctx context.Context) bool {
	limited, cancel := context.WithTimeout(ctx, storePatience)
	defer cancel()
	def, err := deployed(s.runner.client.db.Read(limited), s.ref)
	switch {
	case errors.Is(err, errand.ErrNotFound) || ctx.Err() != nil:
		return false
	case err != nil:
		return true // An outage of the store stops no script.
	case def.Stopped || def.Current.Digest != s.release.Digest:
		return false
	}
	s.release = def.Current // The same content may have been stored again, as another bundle.
	return true
}

// runOnce returns how the process ended and, if it failed, the words to log before that.
func (s *supervisor) runOnce(ctx context.Context, abort <-chan struct{}) (ending, failure string) {
	port, err := freePort()
	if err != nil {
		return err.Error(), failedWith
	}
	l := &launch{
		ref: s.ref, settings: &s.release.Settings, release: s.release, log: s.journal.Add, report: s.report, abort: abort,
		env: []string{
			"WEBJOBS_TYPE=" + string(Continuous),
			"WEBJOBS_RUN_ID=",
			fmt.Sprint("WEBJOBS_PORT=", port),
			"WEBSITE_ALWAYS_ON_JOB_RUNNING_" + s.ref.Name + "=true",
		},
	}
	exit, err := s.runner.execute(ctx, l)
	if exit == nil || err != nil && ctx.Err() == nil {
		return refusal.Message(err), failedWith
	}
	if exit.Code != 0 {
		return exit.String(), failedDueTo
	}
	return exit.String(), ""
}

func (s *supervisor) alert(ctx context.Context, ending string) {
	r := s.runner
	text := fmt.Sprintf("the continuous script %q has failed %d times in a row to stay up for %s on %s, last with %s",
		s.ref.Name, crashLoop, steadyAfter, r.config.Name, ending)
	r.call(ctx, "reporting a script that keeps failing", func(ctx context.Context) error {
		_, err := r.client.jobs.Enqueue(ctx, crashLoopKind.With(text))
		return err
	})
}

func freePort() (int, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, fmt.Errorf("finding a port for WEBJOBS_PORT: %w", err)
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port, nil
}
