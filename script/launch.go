package script

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/internal/engine/worker"
	"github.com/errand/errand/script/internal/process"
)

// A launch is one start of a script's process.
type launch struct {
	ref      Ref
	settings *Settings
	// release is what to run, or else it is line, in dir.
	release *release
	line    []string
	dir     string

	arguments string
	input     []byte
	env       []string
	idle      time.Duration
	idleKey   string // the setting that idle comes from

	log func(slog.Level, string)
	// report hears Running and Stopping.
	report func(Status)
	// abort, once closed, leaves the process only a second.
	abort <-chan struct{}
}

func (l *launch) remark(text string) { l.log(LevelSystem, text) }

const shutdownVariable = "WEBJOBS_SHUTDOWN_FILE"

// An idleError is why a silent script was stopped.
type idleError struct {
	limit time.Duration
	key   string
}

func (e *idleError) Error() string {
	return fmt.Sprintf("it printed nothing for %s, the limit set by %s", e.limit, e.key)
}

// execute runs a launch to its end. The exit is nil if no process started.
func (r *Runner) execute(ctx context.Context, l *launch) (exit *process.Exit, err error) {
	defer r.workspace.hold()()
	err = r.workspace.open()
	if err != nil {
		return nil, fmt.Errorf("preparing %s for scripts: %w", r.config.Dir, err)
	}
	root := l.dir
	if l.release != nil {
		var done func(failed bool)
		if root, done, err = r.workspace.checkOut(ctx, l.ref, l.release, l.remark); err != nil {
			return nil, err
		}
		defer func() { done(exit == nil || exit.Code != 0 && !exit.Stopped) }()
		e := l.release.entry()
		l.dir = filepath.Join(root, l.release.Dir)
		if l.line, err = e.commandLine(l.dir, splitArguments(l.arguments), l.remark); err != nil {
			return nil, err
		}
		l.log(LevelSystem, fmt.Sprintf("Run script '%s' with script host - '%s'", e, languageOf(e.File).hostName))
	}
	shutdownFile := filepath.Join(r.workspace.shutdownDir(), rand.Text())
	env, err := r.environment(l, root, shutdownFile)
	if err != nil {
		return nil, err
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return r.watchProcess(ctx, l, env, shutdownFile)
}

func (r *Runner) environment(l *launch, root, shutdownFile string) ([]string, error) {
	own, err := l.settings.environment()
	if err != nil {
		return nil, err
	}
	data := filepath.Join(r.config.Dir, "data", l.ref.key())
	if err := os.MkdirAll(data, 0o700); err != nil {
		return nil, err
	}
	if l.dir != "" {
		own = append(own, "PWD="+l.dir)
	}
	if l.release != nil {
		own = slices.Concat(zoneEnv(l.settings.zone(&r.site.Load().Site)), r.shareNodeModules(), venvEnv(l.dir), own)
	}
	return slices.Concat(inheritedEnv(), own, l.env, []string{
		"WEBJOBS_NAME=" + l.ref.Name,
		"WEBJOBS_PATH=" + root,
		"WEBJOBS_DATA_PATH=" + data,
		"WEBJOBS_COMMAND_ARGUMENTS=" + l.arguments,
		shutdownVariable + "=" + shutdownFile,
	}), nil
}

func (r *Runner) watchProcess(ctx context.Context, l *launch, env []string, shutdownFile string) (*process.Exit, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	heard := func() {}
	if l.idle > 0 {
		timer := time.AfterFunc(l.idle, func() { stop(&idleError{l.idle, l.idleKey}) })
		defer timer.Stop()
		heard = func() { timer.Reset(l.idle) }
	}
	missedModule := false
	spec := process.Spec{
		Path: l.line[0], Args: l.line, Dir: l.dir, Env: env, Input: l.input, Abort: l.abort,
		Started: func() { l.report(Running) },
		Output: func(line string, stderr bool) {
			heard()
			if stderr {
				missedModule = missedModule || missesNodeModule(line)
				l.log(LevelStderr, line)
			} else {
				l.log(LevelStdout, line)
			}
		},
		Stopping: func() {
			l.log(LevelSystem, "Stopping, since "+whyStopped(context.Cause(ctx)))
			l.report(Stopping)
			if err := makeShutdownFile(shutdownFile); err != nil {
				l.log(LevelFailure, "The shutdown file could not be made: "+err.Error())
			}
		},
	}
	spec.SignalAfter, spec.KillAfter = l.settings.stopTimes(l.ref.Type, l.release != nil && l.release.WatchesFile)
	if attempt := worker.From(ctx); attempt != nil {
		attempt.AllowToStop(spec.KillAfter)
	}
	exit, err := r.workspace.keeper.Run(ctx, spec)
	if err != nil {
		return nil, fmt.Errorf("it could not be started: %w", err)
	}
	if exit.Abandoned {
		l.remark(fmt.Sprintf("What it left running was killed, %s after its exit", process.LingerTime))
	}
	if missedModule && exit.Code != 0 && l.release != nil {
		l.log(LevelFailure, missingModuleHint)
	}
	if !exit.Stopped {
		return &exit, nil
	}
	_ = os.Remove(shutdownFile)
	return &exit, context.Cause(ctx)
}

func whyStopped(cause error) string {
	if errors.Is(cause, worker.ErrTimeout) {
		return "it timed out"
	}
	return lifecycle.Message(cause)
}

func makeShutdownFile(name string) error {
	// Its folder may have been cleaned away since the start.
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	return os.WriteFile(name, []byte(time.Now().UTC().Format(time.RFC3339)), 0o600)
}

// idleLimit returns how long a script may be silent, and the setting that says so.
func idleLimit(ref Ref, settings *Settings, site *Site) (time.Duration, string) {
	switch {
	case ref.Type == Declared:
		return settings.IdleTimeout, "idle-timeout in the command's config"
	case ref.Type == Triggered && settings.IdleTimeout == 0:
		return site.IdleTimeout, "WEBJOBS_IDLE_TIMEOUT"
	}
	return settings.IdleTimeout, "idle_timeout in " + settingsFile
}

var errDeleted = errors.New("the script has been deleted")
