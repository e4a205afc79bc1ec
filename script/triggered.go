package script

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/base/rawbody"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/worker"
	"github.com/errand/errand/script/internal/journal"
	"github.com/errand/errand/script/internal/webjobs"
)

// runTriggered reads the script afresh, so that a run after a deploy never gets the old version.
func (r *Runner) runTriggered(ctx context.Context, ref Ref, args json.RawMessage) error {
	def, err := deployed(r.patient.Read(ctx), ref)
	if errors.Is(err, errand.ErrNotFound) {
		return errand.Permanent(errDeleted)
	} else if err != nil {
		return err
	}
	if r.site.Load().Stopped {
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

// The last line of a failed run's log begins with Kudu's failedDueTo before an exit code
// or a limit, and with failedWith before the text of an error.
const failedDueTo, failedWith = "Job failed due to ", "Job failed: "

// runJob runs a launch as the attempt of a job.
func (r *Runner) runJob(ctx context.Context, l *launch) error {
	attempt, log := errand.Current(ctx), &journal.JobLog{Ctx: ctx, Handler: errand.Logger(ctx).Handler()}
	defer log.Close()
	l.log = log.Add
	l.report = func(s Status) { l.log(LevelSystem, "Status changed to "+string(s)) }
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
		result = &Exit{Code: exit.Code, Signal: exit.Signal}
		if l.release != nil {
			result.Version = l.release.Digest
		}
	}
	if err == nil || ctx.Err() == nil || errors.Is(err, errand.ErrTimeout) { // A run without a result shows as Aborted.
		_ = errand.SetResult(ctx, result) // An Exit is small and always encodes.
	}
	failure := failedDueTo
	switch {
	case errors.Is(err, errand.ErrTimeout) && l.ref.Type == Declared:
		err = errors.New("the limit set by timeout in the command's config")
	case errors.Is(err, errand.ErrTimeout):
		err = errors.New("the limit set by timeout in " + settingsFile)
	case errors.Is(err, errand.ErrCancelled):
		l.report("Aborted")
		l.log(LevelFailure, "Job aborted, since "+refusal.Message(err))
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
	l.log(LevelFailure, failure+refusal.Message(err))
	return err
}

// runArgs is the JSON of a run that [Client.Run] starts.
type runArgs struct {
	Arguments string `json:"arguments,omitzero"`
}

// feed gives a launch the arguments of the job that ctx belongs to. A message
// from a trigger is standard input alone, whatever it looks like.
func (l *launch) feed(ctx context.Context, args json.RawMessage) (err error) {
	if form := errand.Current(ctx).Headers[rawbody.Header]; form != "" {
		l.input, err = rawbody.Form(form).Unpack(args)
		return errand.Permanent(err)
	}
	l.arguments, l.input = argumentsOf(args), fmt.Appendln(nil, string(args))
	return nil
}

// argumentsOf returns the command-line text of a job: its JSON if that is a
// string, or else its member "arguments".
func argumentsOf(args json.RawMessage) string {
	var run runArgs
	if json.Unmarshal(args, &run.Arguments) != nil {
		_ = json.Unmarshal(args, &run) // Any other JSON is for standard input alone.
	}
	return run.Arguments
}
