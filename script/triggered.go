package script

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/internal/engine/worker"
	"github.com/errand/errand/script/internal/webjobs"
)

// runTriggered reads the script afresh, so that a run after a deploy never gets the old version.
func (r *Runner) runTriggered(ctx context.Context, ref Ref, args json.RawMessage) error {
	stored, err := r.patient.definition(ctx, ref)
	if errors.Is(err, errand.ErrNotFound) {
		return errand.Permanent(errDeleted)
	} else if err != nil {
		return err
	}
	def, site := &stored.Value, r.site.Load()
	if site.Stopped {
		return errand.Permanent(ErrAllStopped)
	}
	if err := r.canRun(def.Current); err != nil {
		// The run goes back for a server that can, and this one stops claiming it.
		// A snooze would spend the only start of a run that has no retries.
		r.outdated.Store(true)
		r.wake.Send()
		return &worker.VerdictError{Err: fmt.Errorf("%s cannot run it: %w", r.config.Name, err), Verdict: lifecycle.Unstarted}
	}
	l := &launch{ref: def.Ref, settings: &def.Current.Settings, release: def.Current}
	if err := l.feed(ctx, args); err != nil {
		return err
	}
	errand.SetProgress(ctx, 0, 0, versionNote+def.Current.Digest)
	return r.runJob(ctx, l)
}

// A log's last line begins with Kudu's words before an exit code or a limit, and with the others before an error's text.
const failedDueTo, failedWith = "Job failed due to ", "Job failed: "

// runJob runs a launch as the attempt of a job.
func (r *Runner) runJob(ctx context.Context, l *launch) error {
	attempt, log := errand.Current(ctx), &jobLog{ctx: ctx, handler: errand.Logger(ctx).Handler()}
	defer log.close()
	l.log = log.add
	l.report = func(s Status) { l.log(LevelSystem, "Status changed to "+string(s)) }
	l.idle, l.idleKey = idleLimit(l.ref, l.settings, &r.site.Load().Site)
	tick := ""
	if !attempt.Tick.IsZero() {
		tick = attempt.Tick.UTC().Format(time.RFC3339)
	}
	l.env = []string{
		"WEBJOBS_TYPE=" + string(Triggered),
		"WEBJOBS_RUN_ID=" + webjobs.RunID(attempt.ID),
		"WEBSITE_TRIGGERED_JOB_RUNNING_" + l.ref.Name + "=true",
		"ERRAND_JOB_ID=" + attempt.ID.String(),
		fmt.Sprint("ERRAND_ATTEMPT=", attempt.Attempt),
		"ERRAND_TICK=" + tick,
	}
	abort := make(chan struct{})
	l.abort = abort
	defer context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), errand.ErrLeaseLost) {
			close(abort)
		}
	})()

	l.report(Initializing)
	exit, err := r.execute(ctx, l)
	var result *Exit
	if exit != nil {
		result = (&Exit{Code: exit.Code, Signal: exit.Signal})
		if l.release != nil {
			result.Version = l.release.Digest
		}
	}
	if err == nil || ctx.Err() == nil || errors.Is(err, errand.ErrTimeout) { // a run without a result is Aborted
		_ = errand.SetResult(ctx, result) // it is small and plain
	}
	failure := failedDueTo
	switch {
	case errors.Is(err, errand.ErrTimeout) && l.ref.Type == Declared:
		err = errors.New("the limit set by timeout in the command's config")
	case errors.Is(err, errand.ErrTimeout):
		err = errors.New("the limit set by timeout in " + settingsFile)
	case errors.Is(err, errand.ErrCancelled):
		l.report("Aborted")
		l.log(LevelFailure, "Job aborted, since "+lifecycle.Message(err))
		return err
	case err == nil && exit.Code != 0:
		err = errors.New(exit.String())
	case err == nil:
		l.report("Success")
		return nil
	default:
		failure = failedWith
	}
	l.report("Failed")
	l.log(LevelFailure, failure+lifecycle.Message(err))
	return err
}

// A jobLog writes straight to a job's log until that is full. Most of a flood
// would be stored only to be dropped, so the rest goes through a journal.
type jobLog struct {
	ctx     context.Context
	handler slog.Handler

	mu      sync.Mutex
	bytes   int
	journal *journal
	finish  func()
}

func (l *jobLog) add(level slog.Level, text string) {
	const (
		storedOverhead = 10
		burst          = 2 << 20
	)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bytes < lifecycle.MaxLog {
		before := l.bytes
		l.bytes += len(text) + storedOverhead
		l.write(level, text)
		// A burst would reach the store as one commit, which is copied several times on its way.
		if l.bytes/burst > before/burst {
			wake.Sleep(l.ctx, journalDelay)
		}
		return
	}
	if l.journal == nil {
		l.journal, l.finish = openJournal("", func(lines []LogLine) bool {
			for _, line := range lines {
				l.write(line.Level, line.Text)
			}
			return true
		})
	}
	l.journal.add(level, text)
}

func (l *jobLog) write(level slog.Level, text string) {
	_ = l.handler.Handle(l.ctx, slog.NewRecord(time.Now(), level, text, 0)) // it only buffers
}

func (l *jobLog) close() {
	if l.finish != nil {
		l.finish()
	}
}
