package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/errand/errand"
	"github.com/errand/errand/cmd/errand/internal/console"
	"github.com/errand/errand/cmd/errand/internal/exit"
	"github.com/errand/errand/internal/front/jsonview"
	"github.com/errand/errand/script"
)

func scriptsCommand() *cobra.Command {
	return group("scripts", "Deploy, run and control scripts",
		scriptsDeployCommand(), scriptsRunCommand(), scriptsLogsCommand(), scriptsSetCommand(), scriptsRollbackCommand(),
		withJSON(&cobra.Command{Use: "list", Short: "List scripts, and the commands of live servers", RunE: onStore(listScripts)}),
		withJSON(scriptCommand("show", "Show a script with its versions, servers and latest runs", showScript)),
		scriptCommand("start", "Start a stopped continuous script, or resume a script's schedule", startScript),
		scriptCommand("stop", "Keep a continuous script stopped, or pause a script's schedule", stopScript),
		withYes(withIfCurrent(scriptCommand("delete", "Remove a script with its versions, history and logs", deleteScript))))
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

var scriptNames source = func(ctx context.Context, c *errand.Client) ([]string, error) {
	scripts, err := script.NewClient(c).List(ctx)
	return jsonview.List(scripts, func(s script.Info) string { return cobra.CompletionWithDesc(s.Name, string(s.Type)) }), err
}

func scriptsRunCommand() *cobra.Command {
	var w waitFlags
	cmd := w.addTo(scriptCommand("run", "Run a triggered script or a command, and print the job's ID",
		func(ctx context.Context, c *call, s *script.Info) error {
			id, err := c.scripts().Run(ctx, s.Ref, script.RunOptions{Arguments: joinArguments(c.args[1:]), Trigger: "Command line - " + userName()})
			if err != nil {
				return err
			}
			if s.Status == script.Unable {
				c.Notef("No live server can run %s yet, so the run waits: %s", s.Ref, strings.Join(s.Problems, "; "))
			}
			err = w.announce(ctx, c, id)
			if errors.As(err, new(*errand.JobError)) {
				return fmt.Errorf("%w\nIts output: errand jobs logs %s", err, id)
			}
			return err
		}))
	cmd.Use += " [-- ARGUMENT...]"
	cmd.Example = `  errand scripts run report --wait -- --month 3 "North Region"`
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		if errors.As(err, new(*pflag.NotExistError)) {
			return fmt.Errorf("%w; put -- before the script's own arguments", err)
		}
		return err
	})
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
	if s.Type == script.Continuous {
		return c.donef(c.scripts().Start(ctx, s.Ref), "starting %s", s.Ref)
	}
	return c.donef(c.scripts().Start(ctx, s.Ref), "resumed the schedule of %s", s.Ref)
}

func stopScript(ctx context.Context, c *call, s *script.Info) error {
	if s.Type == script.Continuous {
		return c.donef(c.scripts().Stop(ctx, s.Ref), "stopping %s", s.Ref)
	}
	return c.donef(c.scripts().Stop(ctx, s.Ref), "paused the schedule of %s", s.Ref)
}

func deleteScript(ctx context.Context, c *call, s *script.Info) error {
	if s.Type != script.Declared { // Delete refuses a command, so there is nothing to ask.
		if err := c.confirm(ctx, fmt.Sprintf("%s would be deleted, with its versions, history and logs", s.Ref)); err != nil {
			return err
		}
	}
	if err := c.scriptsAsSeen().Delete(ctx, s.Ref); err != nil {
		return err
	}
	c.Printf("deleted %s", s.Ref)
	if s.Current != nil && s.Current.Folder != "" {
		c.Notef("It came from the watched folder %s. Remove it there too, or it may come back.", s.Current.Folder)
	}
	if s.Type == script.Continuous {
		return nil
	}
	schedules, err := c.client.Schedules(ctx)
	for _, schedule := range schedules {
		if schedule.Request.Kind() == s.Kind() {
			c.Notef("Warning: the schedule %q remains, and its runs will wait for a script of this name; see errand schedules delete.", schedule.Name)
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

// scriptRequest returns the request for a run of the named script. Its error matches ErrNotFound if there is none.
func scriptRequest(ctx context.Context, client *errand.Client, name string, args json.RawMessage, options []errand.Option) (errand.Request, error) {
	s, err := scriptNamed(ctx, client, name)
	if err != nil {
		return errand.Request{}, err
	}
	if s.Type == script.Continuous {
		return errand.Request{}, exit.Errorf(exit.State, "%s has no runs; it can be started and stopped", s.Ref)
	}
	return client.RequestByName(ctx, s.Kind(), args, options...)
}

// scriptWithRuns is what show prints with --json.
type scriptWithRuns struct {
	jsonview.Script
	Runs []jsonview.Run `json:"runs,omitempty"`
}

func versionText(v *script.Version) string {
	if v == nil {
		return ""
	}
	return fmt.Sprintf("version %.12s, which runs %s", v.Digest, v.Entry)
}

func earlierText(v script.Version) string {
	return versionText(&v) + ", of " + console.LocalTime(v.Deployed) + ifSet(v.Amends, "; a change of settings")
}

func scriptStatus(s *script.Info) string {
	return serversStatus(s) + ifSet(s.Waiting, fmt.Sprintf(", %d waiting", s.Waiting))
}

func serversStatus(s *script.Info) string {
	switch {
	case len(s.Servers) > 0:
		return string(s.Status)
	case s.Stopped && s.Type == script.Continuous:
		return string(script.Stopped)
	case s.Current == nil, s.Status == script.Initializing: // It was refused, or the servers have yet to see it.
		return string(s.Status)
	}
	return "no server"
}

func scriptSchedule(s *script.Info) (spec, next string) {
	if s.Schedule == nil {
		return "", ""
	}
	return s.Schedule.Spec, nextTick(s.Schedule)
}

func listScripts(ctx context.Context, c *call) error {
	scripts, err := c.scripts().List(ctx)
	if err != nil {
		return err
	}
	list := c.List("NAME", "TYPE", "STATUS", "SCHEDULE", "NEXT", "LAST RUN", "PROBLEMS")
	for _, s := range scripts {
		var last string
		if s.LastRun != nil {
			last = string(s.LastRun.State)
		}
		spec, next := scriptSchedule(&s)
		list.Add(jsonview.NewScript(s), s.Name, string(s.Type), scriptStatus(&s), spec, next, last, strings.Join(s.Problems, "; "))
	}
	list.End("There are no scripts. Add one with errand scripts deploy.")
	return nil
}

func showScript(ctx context.Context, c *call, s *script.Info) (err error) {
	const latest = 10
	var runs []script.Run
	if s.LastRun != nil {
		if runs, err = c.scripts().History(ctx, s.Ref, latest); err != nil {
			return err
		}
	}
	if c.JSON {
		c.PrintJSON(scriptWithRuns{jsonview.NewScript(*s), jsonview.List(runs, jsonview.NewRun)})
		return nil
	}
	current := cmp.Or(s.Current, new(script.Version))
	var schedule jsonview.Schedule
	if s.Schedule != nil {
		schedule = jsonview.NewSchedule(*s.Schedule)
	}
	spec, next := scriptSchedule(s)
	c.PrintFields([]console.Field{
		{"Name", s.Name},
		{"Type", string(s.Type)},
		{"Status", scriptStatus(s)},
		{"Problems", linesOf(s.Problems, console.Line)},
		{"Command", s.Command},
		{"Current", versionText(s.Current)},
		{"Deployed", console.LocalTime(current.Deployed)},
		{"Folder", current.Folder},
		{"Warnings", linesOf(current.Warnings, console.Line)},
		{"Previous", linesOf(s.Earlier, earlierText)},
		{"Schedule", spec},
		{"Zone", schedule.Zone},
		{"Overlap", schedule.Overlap},
		{"Next", next},
		{"Skipped", linesOf(schedule.Skipped, skippedText)},
		{"Servers", linesOf(s.Servers, serverText)},
		{"Runs", linesOf(runs, runText)},
	})
	return nil
}

// linesOf returns one harmless line for each item.
func linesOf[T any](items []T, text func(T) string) string {
	return strings.Join(jsonview.List(jsonview.List(items, text), console.Line), "\n")
}

// joinSet joins the parts that are not empty.
func joinSet(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

func serverText(s script.ServerStatus) string {
	status := string(s.Status)
	if s.Status == script.Ready { // A server is also Ready during a run.
		status = "able to run it"
	}
	restarts := ifSet(s.Restarts, fmt.Sprintf("%s, the last after %s", console.Count(s.Restarts, "restart"), s.LastExit))
	return joinSet("; ", fmt.Sprintf("%s: %s since %s", s.Server, status, console.LocalTime(s.Since)), s.Problem, s.Warning, restarts)
}

func runText(r script.Run) string {
	arguments := ifSet(r.Arguments, "with "+console.Clip(r.Arguments, console.MaxCell))
	last := ifSet(r.State != errand.Running, console.Clip(remark(r.Job), console.MaxCell)) // The remark on a running job only repeats its version.
	return strings.TrimSpace(joinSet("  ", fmt.Sprintf("%s  %-9s", r.ID, r.State), console.LocalTime(r.Start), fmt.Sprintf("%.12s", r.Version),
		console.Clip(r.Trigger, console.MaxCell), arguments, last))
}
