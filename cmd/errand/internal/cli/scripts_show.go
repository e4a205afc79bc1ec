package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/jsonview"
	"github.com/errand/errand/script"
)

// scriptWithRuns is one script with --json.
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
	text := versionText(&v) + ", of " + localTime(v.Deployed)
	if v.Amends != "" {
		text += "; a change of settings"
	}
	return text
}

func scriptStatus(s *script.Info) string {
	if s.Waiting > 0 {
		return fmt.Sprintf("%s, %d waiting", serversStatus(s), s.Waiting)
	}
	return serversStatus(s)
}

func serversStatus(s *script.Info) string {
	switch {
	case len(s.Servers) > 0:
		return string(s.Status)
	case s.Stopped && s.Type == script.Continuous:
		return string(script.Stopped)
	case s.Current == nil, s.Status == script.Initializing: // it is refused, or servers have yet to hear of it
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

func scriptsListCommand() *cobra.Command {
	return withJSON(&cobra.Command{Use: "list", Short: "List scripts, and the commands of live servers", Args: takes(0, 0), RunE: onStore(listScripts)})
}

func listScripts(ctx context.Context, c *call) error {
	scripts, err := c.scripts().List(ctx)
	if err != nil {
		return err
	}
	list := c.list("NAME", "TYPE", "STATUS", "SCHEDULE", "NEXT", "LAST RUN", "PROBLEMS")
	for _, s := range scripts {
		var last string
		if s.LastRun != nil {
			last = string(s.LastRun.State)
		}
		spec, next := scriptSchedule(&s)
		list.add(jsonview.NewScript(s), s.Name, string(s.Type), scriptStatus(&s), spec, next, last, strings.Join(s.Problems, "; "))
	}
	list.end("There are no scripts. Add one with errand scripts deploy.")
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
	if c.json {
		c.printJSON(scriptWithRuns{jsonview.NewScript(*s), jsonview.List(runs, jsonview.NewRun)})
		return nil
	}
	var current script.Version
	if s.Current != nil {
		current = *s.Current
	}
	var schedule jsonview.Schedule
	if s.Schedule != nil {
		schedule = jsonview.NewSchedule(*s.Schedule)
	}
	spec, next := scriptSchedule(s)
	c.printFields([]field{
		{"Name", s.Name},
		{"Type", string(s.Type)},
		{"Status", scriptStatus(s)},
		{"Problems", linesOf(s.Problems, line)},
		{"Command", s.Command},
		{"Current", versionText(s.Current)},
		{"Deployed", localTime(current.Deployed)},
		{"Folder", current.Folder},
		{"Warnings", linesOf(current.Warnings, line)},
		{"Previous", linesOf(s.Earlier, earlierText)},
		{"Schedule", spec},
		{"Zone", schedule.Zone},
		{"Overlap", schedule.Overlap},
		{"Next", next},
		{"Skipped", linesOf(schedule.Skipped, func(t jsonview.SkippedTick) string { return localTime(t.Tick) + "  " + t.Reason })},
		{"Servers", linesOf(s.Servers, serverText)},
		{"Runs", linesOf(runs, runText)},
	}...)
	return nil
}

func linesOf[T any](items []T, text func(T) string) string {
	lines := make([]string, len(items))
	for i, item := range items {
		lines[i] = line(text(item))
	}
	return strings.Join(lines, "\n")
}

func serverText(s script.ServerStatus) string {
	status := string(s.Status)
	if s.Status == script.Ready { // it is so during a run too
		status = "able to run it"
	}
	parts := []string{fmt.Sprintf("%s: %s since %s", s.Server, status, localTime(s.Since)), s.Problem, s.Warning}
	if s.Restarts > 0 {
		parts = append(parts, fmt.Sprintf("%s, the last after %s", count(s.Restarts, "restart"), s.LastExit))
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")
}

func runText(r script.Run) string {
	parts := []string{fmt.Sprintf("%s  %-9s", r.ID, r.State), localTime(r.Start), fmt.Sprintf("%.12s", r.Version), clip(r.Trigger, maxCell)}
	if r.Arguments != "" {
		parts = append(parts, "with "+clip(r.Arguments, maxCell))
	}
	if r.State != errand.Running { // the remark on a running one is its version
		parts = append(parts, clip(remark(r.Job), maxCell))
	}
	return strings.TrimSpace(strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "  "))
}
