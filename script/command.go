package script

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/cron"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/script/internal/environ"
	"github.com/errand/errand/script/internal/webjobs"
)

// Command is a job that is a command line, with no bundle. Only the servers that
// declare it run it.
type Command struct {
	Name string
	// Run is the line, which Shell reads. A run's arguments are its $1, $2 and so
	// on, and never part of its text.
	Run string
	// Shell is /bin/sh by default, or cmd on Windows.
	Shell string
	// Dir is where it starts. The default is the server's own folder.
	Dir string
	// Env and the NAME=value lines of EnvFile add to the server's environment.
	Env     map[string]string
	EnvFile string
	// Stdin, if set, is its standard input in place of the job's JSON.
	Stdin *string

	// Schedule is cron text as package cron reads it, and Zone an IANA or Windows
	// name. The default is UTC.
	Schedule, Zone string
	// Missed and Overlap are as in [errand.Schedule]. Runs take turns, whoever starts
	// them, unless Overlap is [errand.OverlapAllow], which is cron's way.
	Missed  errand.Missed
	Overlap errand.Overlap

	// Retries is 0 by default, and then a run never starts twice.
	Retries int
	// Timeout limits a run, and IdleTimeout its silence. The default is no limit.
	Timeout, IdleTimeout time.Duration
	// StopWait is the time from SIGTERM to the kill. The default is 30 s.
	StopWait time.Duration
}

func (c *Command) ref() Ref { return Ref{c.Name, Declared} }

func (c *Command) settings() *Settings {
	s := &Settings{Env: c.Env, EnvFile: c.EnvFile, IdleTimeout: c.IdleTimeout}
	if c.StopWait > 0 {
		s.StopWait = &c.StopWait
	}
	return s
}

// declaration checks a command, and returns its kind and its schedule, if it has one.
func (c *Command) declaration(site *Site) (kind *errand.Kind[json.RawMessage], schedule *errand.Schedule, err error) {
	zone, badZone := webjobs.Zone(c.Zone)
	kind, badKind := policy{retries: c.Retries, history: site.history(), timeout: c.Timeout, parallel: c.Overlap == errand.OverlapAllow}.kind(c.ref())
	var badLine, badSchedule error
	if strings.TrimSpace(c.Run) == "" {
		badLine = errors.New("it has nothing to run")
	}
	if c.Schedule != "" {
		_, badSchedule = cron.Parse(c.Schedule)
	}
	if err := cmp.Or(checkName(c.Name), badLine, badSchedule, badZone, badKind, environ.Check(c.Env)); err != nil {
		return nil, nil, refusal.Invalid("command %.120q: %s", c.Name, refusal.Message(err))
	}
	if c.Schedule == "" {
		return kind, nil, nil
	}
	return kind, &errand.Schedule{
		Name: kind.Name(), Spec: c.Schedule, Zone: zone, Request: kind.With(json.RawMessage("{}")), Missed: c.Missed, Overlap: c.Overlap,
	}, nil
}

func (c *Command) argv(arguments string) ([]string, error) {
	name := cmp.Or(c.Shell, "/bin/sh")
	if environ.OnWindows {
		name = cmp.Or(c.Shell, "cmd")
	}
	shell, err := exec.LookPath(name)
	if err != nil {
		return nil, fmt.Errorf("its shell cannot be started: %w", err)
	}
	// These shells get no arguments, since they would read them as more of the command line.
	switch strings.ToLower(strings.TrimSuffix(filepath.Base(shell), filepath.Ext(shell))) {
	case "cmd":
		return []string{shell, "/c", c.Run}, nil
	case "powershell", "pwsh":
		return []string{shell, "-NonInteractive", "-Command", c.Run}, nil
	}
	return append([]string{shell, "-c", c.Run, c.Name}, webjobs.SplitArguments(arguments)...), nil
}

func (r *Runner) runCommand(ctx context.Context, c *Command, args json.RawMessage) (err error) {
	l := &launch{ref: c.ref(), settings: c.settings()}
	if err := l.feed(ctx, args); err != nil {
		return err
	}
	if c.Stdin != nil {
		l.input = append([]byte{}, *c.Stdin...)
	}
	if l.argv, err = c.argv(l.arguments); err != nil {
		return err
	}
	if l.dir, err = filepath.Abs(c.Dir); err != nil {
		return err
	}
	return r.runJob(ctx, l)
}
