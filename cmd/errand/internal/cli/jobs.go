package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/jsonview"
	"github.com/errand/errand/internal/front/notation"
)

func jobsCommand() *cobra.Command {
	cmd := group("jobs", "List, inspect and control jobs", jobsListCommand(), jobsShowCommand(), jobsLogsCommand(), jobsWaitCommand(),
		jobsRescheduleCommand(), jobsGiveUpCommand(), jobsFailuresCommand(), jobsRequeueWithCommand())
	for _, a := range jobActions {
		cmd.AddCommand(a.command())
	}
	return cmd
}

// onJob is onStore for a command whose argument is a job's ID.
func onJob(run func(context.Context, *call, errand.ID) error) func(*cobra.Command, []string) error {
	return onStore(func(ctx context.Context, c *call) error {
		id, err := notation.ID(c.args[0])
		if err != nil {
			return err
		}
		return run(ctx, c, id)
	})
}

func jobsListCommand() *cobra.Command {
	cmd := withJSON(&cobra.Command{
		Use:   "list",
		Short: "List jobs, latest change first",
		Example: `  errand jobs list --state failed --since 2h
  errand jobs list --search ada@example.com --json`,
		Args: takes(0, 0),
	})
	filter := newFilterFlags(cmd, 50)
	quiet := cmd.Flags().BoolP("quiet", "q", false, "print only IDs")
	cmd.MarkFlagsMutuallyExclusive("quiet", "json")
	cmd.RunE = onStore(func(ctx context.Context, c *call) error {
		now, err := c.now(ctx)
		if err != nil {
			return err
		}
		// These stream, and a progress line would overwrite them.
		c.noProgress = (*quiet || c.json) && isTerminal(cmd.OutOrStdout())
		list := c.list("ID", "KIND", "QUEUE", "STATE", "ATTEMPTS", "CHANGED", "ARGUMENTS", "REMARK")
		more, err := filter.each(ctx, c, func(j *errand.Job) {
			if *quiet {
				c.printf("%s", j.ID)
				return
			}
			item := jsonview.NewJob(j)
			list.add(item, j.ID.String(), j.Kind, j.Queue, string(j.State), attempts(j), ago(j.Changed, now),
				clip(c.rawText(item.Args), 40), clip(remark(j), 80))
		})
		if err != nil {
			return err
		}
		if !*quiet {
			list.end("No jobs match.")
		}
		if more {
			c.notef("There may be more; --limit 0 lists all.")
		}
		return nil
	})
	return cmd
}

func attempts(j *errand.Job) string {
	if j.Members != nil {
		return ""
	}
	return fmt.Sprintf("%d/%d", j.Attempts, j.MaxAttempts)
}

// remark is the one thing most worth knowing about a job, beside its state.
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

func jobsShowCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:               "show ID",
		Short:             "Show a job with its arguments, result and history",
		Args:              takes(1, 1),
		ValidArgsFunction: latestJobs().at(0),
		RunE: onJob(func(ctx context.Context, c *call, id errand.ID) error {
			job, err := c.client.Job(ctx, id)
			switch {
			case err != nil:
				return err
			case c.json:
				c.printJSON(jsonview.NewJobWithHistory(job))
			default:
				c.printJob(job)
			}
			return nil
		}),
	})
}

func (o *output) printJob(j *errand.Job) {
	var members string
	if m := j.Members; m != nil {
		members = fmt.Sprintf("%d: %d succeeded, %d failed, %d cancelled, %d skipped", m.Total, m.Succeeded, m.Failed, m.Cancelled, m.Skipped)
	}
	var headers []string
	for _, name := range slices.Sorted(maps.Keys(j.Headers)) {
		headers = append(headers, line(name+": "+j.Headers[name]))
	}
	o.printFields([]field{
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
		{"Headers", strings.Join(headers, "\n")},
		{"Created", localTime(j.Created)},
		{"Schedule", j.Schedule},
		{"Tick", localTime(j.Tick)},
		{"Parents", idText(j.Parents...)},
		{"Batch", idText(j.Batch)},
		{"Copy of", idText(j.CopyOf)},
		{"Duplicate of", idText(j.DuplicateOf)},
		{"Arguments", o.rawText(j.MaskedArgs())},
		{"Result", o.rawText(j.MaskedResult())},
		{"Error", j.Error},
	}...)
	o.printf("History:")
	for _, e := range j.History {
		text := e.Reason
		if e.Server != "" {
			text = strings.TrimSpace("on " + e.Server + " " + text)
		}
		o.printBlock(fmt.Sprintf("  %s  %-9s  ", localTime(e.Time), e.State), text)
		if e.Stack != "" {
			o.printBlock("      ", e.Stack)
		}
	}
}
