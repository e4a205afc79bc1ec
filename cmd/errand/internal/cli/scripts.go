package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/errand/errand"
	"github.com/errand/errand/script"
)

func scriptsCommand() *cobra.Command {
	return group("scripts", "Deploy, run and control scripts",
		scriptsDeployCommand(), scriptsListCommand(), scriptsRunCommand(), scriptsLogsCommand(),
		withJSON(scriptCommand("show", "Show a script with its versions, servers and latest runs", showScript)),
		scriptCommand("start", "Start a stopped continuous script, or resume a script's schedule", startScript),
		scriptCommand("stop", "Keep a continuous script stopped, or pause a script's schedule", stopScript),
		scriptsSetCommand(), scriptsRollbackCommand(), scriptsDeleteCommand())
}

func (c *call) scripts() *script.Client { return script.NewClient(c.client) }

// parseRef reads NAME, or TYPE/NAME for a name that two types share.
func parseRef(text string) script.Ref {
	for _, t := range []script.Type{script.Triggered, script.Continuous, script.Declared} {
		if name, ok := strings.CutPrefix(text, string(t)+"/"); ok {
			return script.Ref{Name: name, Type: t}
		}
	}
	return script.Ref{Name: text}
}

// scriptCommand returns a command whose first argument names an existing script.
func scriptCommand(verb, short string, run func(context.Context, *call, *script.Info) error) *cobra.Command {
	return &cobra.Command{
		Use:               verb + " NAME",
		Short:             short,
		Args:              takes(1, 1),
		ValidArgsFunction: scriptNames.at(0),
		RunE: onStore(func(ctx context.Context, c *call) error {
			info, err := c.scripts().Get(ctx, parseRef(c.args[0]))
			if err != nil {
				return err
			}
			return run(ctx, c, &info)
		}),
	}
}

var scriptNames source = func(ctx context.Context, c *errand.Client) (names []string, _ error) {
	scripts, err := script.NewClient(c).List(ctx)
	for _, s := range scripts {
		names = append(names, cobra.CompletionWithDesc(s.Name, string(s.Type)))
	}
	return names, err
}

func scriptsRunCommand() *cobra.Command {
	var w *waitFlags
	cmd := withJSON(scriptCommand("run", "Run a triggered script or a command, and print the job's ID",
		func(ctx context.Context, c *call, s *script.Info) error {
			id, err := c.scripts().Run(ctx, s.Ref, script.RunOptions{Arguments: joinArguments(c.args[1:]), Trigger: "Command line - " + userName()})
			if err != nil {
				return err
			}
			if s.Status == script.Unable {
				c.notef("No live server can run %s yet, so the run waits: %s", s.Ref, strings.Join(s.Problems, "; "))
			}
			err = w.announce(ctx, c, id)
			if errors.As(err, new(*errand.JobError)) {
				return fmt.Errorf("%w\nIts output: errand jobs logs %s", err, id)
			}
			return err
		}))
	cmd.Use += " [-- ARGUMENT...]"
	cmd.Example = `  errand scripts run report --wait -- --month 3 "North Region"`
	cmd.Args = takes(1, math.MaxInt)
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		if errors.As(err, new(*pflag.NotExistError)) {
			return fmt.Errorf("%w; put -- before the script's own arguments", err)
		}
		return err
	})
	w = newWaitFlags(cmd)
	return cmd
}

var (
	beforeQuote = regexp.MustCompile(`(\\*)"`)
	beforeEnd   = regexp.MustCompile(`\\+$`)
)

// joinArguments quotes words as Windows does, which is how a run's arguments are split.
func joinArguments(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if word == "" || strings.ContainsAny(word, " \t\r\n\"") {
			word = `"` + beforeEnd.ReplaceAllString(beforeQuote.ReplaceAllString(word, `$1$1\"`), "$0$0") + `"`
		}
		quoted[i] = word
	}
	return strings.Join(quoted, " ")
}

func startScript(ctx context.Context, c *call, s *script.Info) error {
	if err := c.scripts().Start(ctx, s.Ref); err != nil {
		return err
	}
	if s.Type == script.Continuous {
		c.printf("starting %s", s.Ref)
	} else {
		c.printf("resumed the schedule of %s", s.Ref)
	}
	return nil
}

func stopScript(ctx context.Context, c *call, s *script.Info) error {
	if err := c.scripts().Stop(ctx, s.Ref); err != nil {
		return err
	}
	if s.Type == script.Continuous {
		c.printf("stopping %s", s.Ref)
	} else {
		c.printf("paused the schedule of %s", s.Ref)
	}
	return nil
}

func scriptsDeleteCommand() *cobra.Command {
	var cmd *cobra.Command
	var yes bool
	cmd = scriptCommand("delete", "Remove a script with its versions, history and logs", func(ctx context.Context, c *call, s *script.Info) error {
		if !yes && s.Type != script.Declared { // a command is refused anyway
			if err := confirm(ctx, cmd, fmt.Sprintf("%s would be deleted, with its versions, history and logs", s.Ref)); err != nil {
				return err
			}
		}
		if err := c.scriptsAsSeen(cmd).Delete(ctx, s.Ref); err != nil {
			return err
		}
		return reportDeleted(ctx, c, s)
	})
	withIfCurrent(cmd)
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask first")
	return cmd
}

func reportDeleted(ctx context.Context, c *call, s *script.Info) error {
	c.printf("deleted %s", s.Ref)
	if s.Current != nil && s.Current.Folder != "" {
		c.notef("It came from the watched folder %s. Remove it there too, or it may come back.", s.Current.Folder)
	}
	if s.Type == script.Continuous {
		return nil
	}
	schedules, err := c.client.Schedules(ctx)
	for _, schedule := range schedules {
		if schedule.Request.Kind() == s.Kind() {
			c.notef("Warning: the schedule %q remains, and its runs will wait for a script of this name; see errand schedules delete.", schedule.Name)
		}
	}
	return err
}

// scriptNamed finds a script by its name or by its kind, in any case.
func scriptNamed(ctx context.Context, client *errand.Client, name string) (script.Info, error) {
	ref, isKind := script.RefOfKind(strings.ToLower(name))
	if !isKind {
		ref = parseRef(name)
	}
	return script.NewClient(client).Get(ctx, ref)
}

// scriptRequest is for a name that is no kind. Its error matches ErrNotFound if it is no script either.
func scriptRequest(ctx context.Context, client *errand.Client, name string, args json.RawMessage, options []errand.Option) (errand.Request, error) {
	s, err := scriptNamed(ctx, client, name)
	if err != nil {
		return errand.Request{}, err
	}
	if s.Type == script.Continuous {
		return errand.Request{}, exitf(exitState, "%s has no runs; it can be started and stopped", s.Ref)
	}
	return client.RequestByName(ctx, s.Kind(), args, options...)
}
