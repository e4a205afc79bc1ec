package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/cmd/errand/internal/console"
	"github.com/errand/errand/internal/front/jsonview"
	"github.com/errand/errand/internal/front/notation"
)

func jobsCommand() *cobra.Command {
	cmd := group("jobs", "List, inspect and control jobs", jobsListCommand(), jobsLogsCommand(), jobsWaitCommand(),
		jobsRescheduleCommand(), jobsGiveUpCommand(), jobsFailuresCommand(), jobsRequeueWithCommand(),
		withJSON(jobCommand("show ID", "Show a job with its arguments, result and history", nil, showJob)))
	for _, a := range jobActions {
		cmd.AddCommand(a.command())
	}
	return cmd
}

// jobCommand returns a command whose first argument is a job's ID. The shell completes
// the IDs of jobs in the given states, or in any.
func jobCommand(use, short string, states []errand.State, run func(context.Context, *call, errand.ID) error) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, ValidArgsFunction: latestJobs(states...).at(0), RunE: onStore(func(ctx context.Context, c *call) error {
		id, err := notation.ID(c.args[0])
		if err != nil {
			return err
		}
		return run(ctx, c, id)
	})}
}

func jobsListCommand() *cobra.Command {
	cmd := withJSON(&cobra.Command{
		Use:   "list",
		Short: "List jobs, latest change first",
		Example: `  errand jobs list --state failed --since 2h
  errand jobs list --search ada@example.com --json`,
	})
	filter := newFilterFlags(cmd, 50)
	quiet := cmd.Flags().BoolP("quiet", "q", false, "print only IDs")
	cmd.MarkFlagsMutuallyExclusive("quiet", "json")
	cmd.RunE = onStore(func(ctx context.Context, c *call) error {
		now, err := c.now(ctx)
		if err != nil {
			return err
		}
		// IDs and JSON are printed as they are found, and a progress line would overwrite them.
		c.NoProgress = (*quiet || c.JSON) && c.OnTerminal
		list := c.List("ID", "KIND", "QUEUE", "STATE", "ATTEMPTS", "CHANGED", "ARGUMENTS", "REMARK")
		more, err := filter.each(ctx, c, func(j *errand.Job) {
			if *quiet {
				c.Printf("%s", j.ID)
				return
			}
			item := jsonview.NewJob(j)
			list.Add(item, j.ID.String(), j.Kind, j.Queue, string(j.State), attempts(j), console.Ago(j.Changed, now),
				console.Clip(c.RawText(item.Args), 40), console.Clip(remark(j), 80))
		})
		if err != nil {
			return err
		}
		if !*quiet {
			list.End("No jobs match.")
		}
		if more {
			c.Notef("There may be more; --limit 0 lists all.")
		}
		return nil
	})
	return cmd
}

func attempts(j *errand.Job) string {
	return ifSet(j.Members == nil, fmt.Sprintf("%d/%d", j.Attempts, j.MaxAttempts))
}

// remark returns the one thing most worth knowing about a job, beside its state.
func remark(j *errand.Job) string {
	switch {
	case j.Cancelling != "":
		return j.Cancelling + ", but has not ended yet"
	case j.State == errand.Running && j.WaitingFor != "":
		return "waits for " + j.WaitingFor
	case j.State == errand.Running && j.Progress != errand.Progress{}:
		return progressText(j.Progress)
	case j.State == errand.Running:
		return "attempt " + strconv.Itoa(j.Attempts)
	case j.State == errand.Succeeded:
		return ""
	case j.Error != "" && (j.State == errand.Retrying || j.State == errand.Failed):
		return j.Error
	case j.WaitingFor != "":
		return "waits for " + j.WaitingFor
	case len(j.History) > 0:
		return j.History[len(j.History)-1].Reason
	}
	return ""
}

func progressText(p errand.Progress) string {
	switch {
	case p.Total > 0:
		return strings.TrimSpace(fmt.Sprintf("%d of %d %s", p.Done, p.Total, p.Note))
	case p.Done > 0:
		return strings.TrimSpace(fmt.Sprintf("%d %s", p.Done, p.Note))
	}
	return p.Note
}

func showJob(ctx context.Context, c *call, id errand.ID) error {
	j, err := c.client.Job(ctx, id)
	if err != nil {
		return err
	}
	if c.JSON {
		c.PrintJSON(jsonview.NewJobWithHistory(j))
		return nil
	}
	var members string
	if m := j.Members; m != nil {
		members = fmt.Sprintf("%d: %d succeeded, %d failed, %d cancelled, %d skipped", m.Total, m.Succeeded, m.Failed, m.Cancelled, m.Skipped)
	}
	headers := linesOf(slices.Sorted(maps.Keys(j.Headers)), func(name string) string { return name + ": " + j.Headers[name] })
	c.PrintFields([]console.Field{
		{"ID", j.ID.String()},
		{"Kind", j.Kind},
		{"State", string(j.State)},
		{"Version", j.Version},
		{"Asked to end", j.Cancelling},
		{"Waits for", j.WaitingFor},
		{"Queue", j.Queue},
		{"Priority", strconv.Itoa(j.Priority)},
		{"Attempts", attempts(j)},
		{"Progress", progressText(j.Progress)},
		{"Members", members},
		{"Tags", strings.Join(j.Tags, ", ")},
		{"Headers", headers},
		{"Created", console.LocalTime(j.Created)},
		{"Schedule", j.Schedule},
		{"Tick", console.LocalTime(j.Tick)},
		{"Parents", idText(j.Parents...)},
		{"Batch", idText(j.Batch)},
		{"Copy of", idText(j.CopyOf)},
		{"Duplicate of", idText(j.DuplicateOf)},
		{"Arguments", c.RawText(j.MaskedArgs())},
		{"Result", c.RawText(j.MaskedResult())},
		{"Error", j.Error},
	})
	c.Printf("History:")
	for _, e := range j.History {
		text := e.Reason
		if e.Server != "" {
			text = strings.TrimSpace("on " + e.Server + " " + text)
		}
		c.PrintBlock(fmt.Sprintf("  %s  %-9s  ", console.LocalTime(e.Time), e.State), text)
		if e.Stack != "" {
			c.PrintBlock("      ", e.Stack)
		}
	}
	return nil
}

// idText returns the IDs that are not zero.
func idText(ids ...errand.ID) string {
	return joinSet(", ", jsonview.List(ids, func(id errand.ID) string { return ifSet(id, id.String()) })...)
}

func jobsFailuresCommand() *cobra.Command {
	cmd := withJSON(&cobra.Command{
		Use:   "failures",
		Short: "Group failed and retrying jobs by kind and cause, largest group first",
		Example: `  errand jobs failures --kind charge --variants
  errand jobs requeue --state failed --group 5f1c09ab3d2e7c44`,
	})
	filter := newFilterFlags(cmd, 50)
	cmd.Flag("limit").Usage = "list at most `N` groups; 0 is all"
	variants := cmd.Flags().Bool("variants", false, "list up to 10 wordings of each group's error")
	cmd.RunE = onStore(func(ctx context.Context, c *call) error {
		if err := filter.resolveScripts(ctx, c.client); err != nil {
			return err
		}
		groups, err := c.client.Failures(ctx, filter.Filter)
		if err != nil {
			return err
		}
		now, err := c.now(ctx)
		if err != nil {
			return err
		}
		shown := groups[:min(uint(len(groups)), cmp.Or(filter.limit, math.MaxUint))]
		list := c.List("GROUP", "STATE", "KIND", "JOBS", "LATEST", "ERROR")
		for _, g := range shown {
			list.Add(jsonview.NewFailureGroup(g), g.ID, string(g.State), g.Kind, strconv.Itoa(g.Count), console.Ago(g.Latest, now), console.Clip(g.Error, 120))
			for _, v := range g.Variants {
				if *variants && !c.JSON {
					list.AddRow([]string{" ", " ", " ", strconv.Itoa(v.Count), " ", v.Error})
				}
			}
		}
		list.End("No failed or retrying job matches.")
		if len(shown) < len(groups) {
			c.Notef("Not listed: %s; --limit 0 lists all.", console.Count(len(groups)-len(shown), "smaller group"))
		}
		return nil
	})
	return cmd
}
