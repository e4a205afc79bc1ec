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
	"strings"
	"time"

	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/worker"
	"github.com/errand/errand/script/internal/chunks"
	"github.com/errand/errand/script/internal/environ"
	"github.com/errand/errand/script/internal/process"
	"github.com/errand/errand/script/internal/webjobs"
	"github.com/errand/errand/script/internal/workspace"
)

// A launch is one start of a script's process.
type launch struct {
	ref      Ref
	settings *Settings
	// release is the version to run. A command has none, and sets argv and dir itself.
	release *release
	argv    []string
	dir     string

	arguments string
	input     []byte
	env       []string

	log func(slog.Level, string)
	// report is called when the status becomes Running or Stopping.
	report func(Status)
	// abort, once closed, leaves the process only a second to stop.
	abort <-chan struct{}
}

func (l *launch) remark(text string) { l.log(LevelSystem, text) }

const shutdownVariable = "WEBJOBS_SHUTDOWN_FILE"

const missingModuleAdvice = "A script runs from a copy of its own folder, so it reaches no other file of the site. " +
	"Put what it needs in that folder; packages may also be in a node_modules above the server's watched folder."

// execute runs a launch to its end. The exit is nil if no process started.
func (r *Runner) execute(ctx context.Context, l *launch) (exit *process.Exit, err error) {
	defer r.workspace.Hold()()
	keeper, err := r.workspace.Open()
	if err != nil {
		return nil, fmt.Errorf("preparing %s for scripts: %w", r.config.Dir, err)
	}
	root := l.dir
	if l.release != nil {
		version := workspace.Version{Bundle: l.release.Bundle, Entry: l.release.entryPath(), Unpack: func(dir string, intact func(string) bool) ([]string, error) {
			return chunks.Unpack(ctx, r.patient, l.release.Bundle, l.release.Digest, dir, intact)
		}}
		var done func(failed bool)
		if root, done, err = r.workspace.CheckOut(l.ref.key(), version, l.remark); err != nil {
			return nil, err
		}
		defer func() { done(exit == nil || exit.Code != 0 && !exit.Stopped) }()
		e := l.release.entry()
		l.dir = filepath.Join(root, l.release.Dir)
		if l.argv, err = e.CommandLine(l.dir, webjobs.SplitArguments(l.arguments), l.remark); err != nil {
			return nil, err
		}
		l.log(LevelSystem, fmt.Sprintf("Run script '%s' with script host - '%s'", e, e.HostName()))
	}
	shutdownFile := filepath.Join(r.workspace.ShutdownDir(), rand.Text())
	env, err := r.environment(l, root, shutdownFile)
	if err != nil {
		return nil, err
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return r.watchProcess(ctx, keeper, l, env, shutdownFile)
}

func (r *Runner) environment(l *launch, root, shutdownFile string) ([]string, error) {
	own, err := environ.Own(l.settings.Env, l.settings.EnvFile)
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
		// Kudu runs a watched script where it lies, so Node finds the packages above the watched folder.
		nodePath, nearest := environ.NodePath(r.config.WatchDir)
		if nearest != "" {
			r.workspace.Link("node_modules", nearest) // Node's import ignores NODE_PATH, but looks in the folders above a script.
		}
		own = slices.Concat(environ.Zone(l.settings.zone(&r.site.Load().Site)), nodePath, environ.Venv(l.dir), own)
	}
	return slices.Concat(environ.Inherited(), own, l.env, []string{
		"WEBJOBS_NAME=" + l.ref.Name,
		"WEBJOBS_PATH=" + root,
		"WEBJOBS_DATA_PATH=" + data,
		"WEBJOBS_COMMAND_ARGUMENTS=" + l.arguments,
		shutdownVariable + "=" + shutdownFile,
	}), nil
}

func (r *Runner) watchProcess(ctx context.Context, keeper *process.Keeper, l *launch, env []string, shutdownFile string) (*process.Exit, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	heard := func() {}
	if limit, setting := l.idleLimit(&r.site.Load().Site); limit > 0 {
		timer := time.AfterFunc(limit, func() { stop(fmt.Errorf("it printed nothing for %s, the limit set by %s", limit, setting)) })
		defer timer.Stop()
		heard = func() { timer.Reset(limit) }
	}
	missedModule := false
	spec := process.Spec{
		Args: l.argv, Dir: l.dir, Env: env, Input: l.input, Abort: l.abort,
		Started: func() { l.report(Running) },
		Output: func(line string, stderr bool) {
			heard()
			if stderr {
				missedModule = missedModule || strings.Contains(line, "MODULE_NOT_FOUND")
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
	exit, err := keeper.Run(ctx, spec)
	if err != nil {
		return nil, fmt.Errorf("it could not be started: %w", err)
	}
	if exit.Abandoned {
		l.remark(fmt.Sprintf("What it left running was killed, %s after its exit", process.LingerTime))
	}
	if missedModule && exit.Code != 0 && l.release != nil {
		l.log(LevelFailure, missingModuleAdvice)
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
	return refusal.Message(cause)
}

func makeShutdownFile(name string) error {
	// Its folder may have been cleaned away since the start.
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	return os.WriteFile(name, []byte(time.Now().UTC().Format(time.RFC3339)), 0o600)
}

// idleLimit returns how long the script may be silent, and the setting that says so.
func (l *launch) idleLimit(site *Site) (time.Duration, string) {
	switch {
	case l.ref.Type == Declared:
		return l.settings.IdleTimeout, "idle-timeout in the command's config"
	case l.ref.Type == Triggered && l.settings.IdleTimeout == 0:
		return site.IdleTimeout, "WEBJOBS_IDLE_TIMEOUT"
	}
	return l.settings.IdleTimeout, "idle_timeout in " + settingsFile
}

var errDeleted = errors.New("the script has been deleted")
