package cli

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/cmd/errand/internal/console"
	"github.com/errand/errand/cmd/errand/internal/exit"
	"github.com/errand/errand/internal/front/jsonview"
	"github.com/errand/errand/internal/front/notation"
	"github.com/errand/errand/internal/front/operator"
	"github.com/errand/errand/script"
)

func schedulesCommand() *cobra.Command {
	return group("schedules", "List and control recurring jobs",
		schedulesListCommand(), schedulesSetCommand(), schedulesTriggerCommand(), schedulesDeleteCommand(),
		withJSON(scheduleCommand("show", "Show a schedule with its next and its skipped ticks", showSchedule)),
		scheduleSwitch("pause", "Stop a schedule's ticks until it is resumed", (*errand.Client).PauseSchedule),
		scheduleSwitch("resume", "Go on with a schedule's next tick", (*errand.Client).ResumeSchedule))
}

func skippedText(t jsonview.SkippedTick) string { return console.LocalTime(t.Tick) + "  " + t.Reason }

// nextTick returns the next tick in the schedule's own zone.
func nextTick(s *errand.ScheduleInfo) string {
	switch {
	case s.Paused:
		return "paused"
	case len(s.Next) == 0:
		return "never"
	}
	return s.Next[0].Format(console.TimeLayout)
}

func schedulesListCommand() *cobra.Command {
	cmd := withJSON(&cobra.Command{Use: "list", Short: "List schedules with their next ticks, by name"})
	var filter errand.ScheduleFilter
	cmd.Flags().Func("search", "only those with this `TEXT` in their name", into(&filter.Text, parseText))
	cmd.Flags().BoolVar(&filter.Skipping, "skipping", false, "only those that have skipped three ticks in a row")
	cmd.Flags().Func("after", "start after this `NAME`", into(&filter.Cursor, parseText))
	limit := cmd.Flags().UintP("limit", "n", 0, "list at most `N` schedules; 0 is all")
	cmd.RunE = onStore(func(ctx context.Context, c *call) error {
		ifEmpty := "There are no schedules. Add one with errand schedules set."
		if filter != (errand.ScheduleFilter{}) {
			ifEmpty = "No schedule matches."
		}
		list := c.List("NAME", "SPEC", "ZONE", "KIND", "NEXT", "LAST RUN", "DECLARED BY")
		for left, more := cmp.Or(*limit, math.MaxUint), true; more; more = filter.Cursor != "" && left > 0 {
			filter.Limit = int(min(left, pageSize))
			page, err := c.client.FindSchedules(ctx, filter)
			if err != nil {
				return err
			}
			if err := addSchedules(ctx, c.client, list, page.Schedules); err != nil {
				return err
			}
			left, filter.Cursor = left-uint(len(page.Schedules)), page.Cursor
		}
		list.End(ifEmpty)
		if filter.Cursor != "" {
			c.Notef("There may be more; go on with --after %q.", filter.Cursor)
		}
		return nil
	})
	return cmd
}

func addSchedules(ctx context.Context, client *errand.Client, list *console.Listing, schedules []errand.ScheduleInfo) error {
	runs, err := operator.LastRuns(ctx, client, schedules)
	if err != nil {
		return err
	}
	for _, s := range schedules {
		last := ifSet(s.LastRun, "no longer kept")
		if run := runs[s.LastRun]; run != nil {
			last = string(run.State)
		}
		last += ifSet(s.SkippedInARow, ", "+console.Count(s.SkippedInARow, "tick")+" skipped")
		view := jsonview.NewSchedule(s)
		list.Add(view, s.Name, s.Spec, view.Zone, s.Request.Kind(), nextTick(&s), last, strings.Join(s.Programs, ", "))
	}
	return nil
}

// scheduleCommand returns a command whose argument names a schedule, or else a script that has one.
func scheduleCommand(verb, short string, run func(ctx context.Context, c *call, name string) error) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " NAME", Short: short, ValidArgsFunction: scheduleNames.at(0)}
	cmd.RunE = onStore(func(ctx context.Context, c *call) error {
		s, err := scriptIfNoSchedule(ctx, c.client, c.args[0])
		switch {
		case err != nil:
			return err
		case s == nil:
			return run(ctx, c, c.args[0])
		case s.Schedule == nil:
			return exit.Errorf(exit.NotFound, "%s has no schedule; see errand scripts run, and errand scripts set", s.Ref)
		}
		return run(ctx, c, s.Schedule.Name)
	})
	return cmd
}

// scriptIfNoSchedule returns the script of a name that no schedule has, or nil.
func scriptIfNoSchedule(ctx context.Context, client *errand.Client, name string) (*script.Info, error) {
	if _, err := client.Schedule(ctx, name); !errors.Is(err, errand.ErrNotFound) {
		return nil, nil // After any other error, the command fails by itself or replaces the schedule.
	}
	s, err := scriptNamed(ctx, client, name)
	if errors.Is(err, errand.ErrNotFound) {
		return nil, nil
	}
	return &s, err
}

// refuseTwin refuses a new schedule that has the name of a scheduled script. Other commands find the script's schedule by that name.
func refuseTwin(ctx context.Context, client *errand.Client, name string) error {
	s, err := scriptIfNoSchedule(ctx, client, name)
	if err != nil || s == nil || s.Schedule == nil {
		return err
	}
	return exit.Errorf(exit.State, "%s has the schedule %q; set that one, or to add a second give another name or --force", s.Ref, s.Schedule.Name)
}

func showSchedule(ctx context.Context, c *call, name string) error {
	s, err := c.client.Schedule(ctx, name)
	if err != nil {
		return err
	}
	view := jsonview.NewSchedule(s)
	if c.JSON {
		c.PrintJSON(view)
		return nil
	}
	c.PrintFields([]console.Field{
		{"Name", s.Name},
		{"Spec", s.Spec},
		{"Zone", view.Zone},
		{"Warning", view.Warning},
		{"Kind", s.Request.Kind()},
		{"Arguments", c.RawText(s.MaskedArgs())},
		{"Start", console.LocalTime(s.Start)},
		{"End", console.LocalTime(s.End)},
		{"Missed", s.Missed.String()},
		{"Overlap", s.Overlap.String()},
		{"Declared by", strings.Join(s.Programs, ", ")},
		{"Belongs to", s.Owner},
		{"Changed by", s.ChangedBy},
		{"Version", s.Version},
		{"Last tick", console.LocalTime(s.LastTick)},
		{"Last run", idText(s.LastRun)},
		{"Next", cmp.Or(linesOf(s.Next, func(t time.Time) string { return t.Format(console.TimeLayout) }), nextTick(&s))},
		{"Skipped", linesOf(view.Skipped, skippedText)},
	})
	return nil
}

func schedulesSetCommand() *cobra.Command {
	cmd := withJSON(&cobra.Command{
		Use:   "set NAME SPEC KIND [ARGS_JSON]",
		Short: "Add a schedule, or replace the one of that name",
		Long: "Add a schedule, or replace the one of that name.\n\n" +
			"A script's own schedule, script:NAME, is changed in its settings.job instead, and keeps the zone and policies that are not given.",
		Example:           `  errand schedules set digest '0 8 * * MON' send-digest '{"Top": 10}' --zone Europe/Paris`,
		ValidArgsFunction: kindNames.at(2),
	})
	withIfVersion(cmd)
	var s errand.Schedule
	r, flags := newRequestFlags(cmd, "set it even if a program declares it, or no server has published its kind"), cmd.Flags()
	flags.StringVar(&s.Zone, "zone", "", "the IANA or Windows `ZONE` in which SPEC is read (default UTC)")
	flags.Func("start", "no tick before this `TIME`", into(&s.Start, parseTime))
	flags.Func("end", "no tick after this `TIME`", into(&s.End, parseTime))
	addTickPolicyFlags(cmd, &s)

	cmd.RunE = onStore(func(ctx context.Context, c *call) (err error) {
		s.Name, s.Spec = c.args[0], c.args[1]
		if owner, err := c.scripts().ScheduleOwner(ctx, s.Name); err != nil {
			return err
		} else if owner != nil {
			return setScriptSchedule(ctx, c, owner, &s)
		}
		if err := refuseDeclared(ctx, c.client, s.Name, r.force); err != nil {
			return err
		}
		if !r.force {
			if err := refuseTwin(ctx, c.client, s.Name); err != nil {
				return err
			}
		}
		if s.Request, err = r.request(ctx, c, c.args[2:]); err != nil {
			return err
		}
		if err := c.client.SetSchedule(ctx, s); err != nil {
			return err
		}
		if r.unpublished { // The user may have given --force only to replace a declared schedule.
			c.Notef("No server has published this kind, so it gets no defaults and no field is masked.")
		}
		return showSchedule(ctx, c, s.Name)
	})
	return cmd
}

func addTickPolicyFlags(cmd *cobra.Command, s *errand.Schedule) {
	flags := cmd.Flags()
	flags.TextVar(&s.Missed, "missed", s.Missed, "the `POLICY` for ticks missed while no server ran: once, skip, or how many to run")
	flags.TextVar(&s.Overlap, "overlap", s.Overlap, "the `POLICY` for a tick during the last run: "+strings.Join(notation.OverlapNames, ", "))
	completeFlagWith(cmd, "missed", "once", "skip")
	completeFlagWith(cmd, "overlap", notation.OverlapNames...)
}

// refuseDeclared refuses to change a schedule that a program declares, since the program would undo the change.
func refuseDeclared(ctx context.Context, client *errand.Client, name string, force bool) error {
	s, err := client.Schedule(ctx, name)
	switch {
	case errors.Is(err, errand.ErrNotFound):
		return nil
	case err == nil && len(s.Programs) > 0 && !force:
		return exit.Errorf(exit.State, "the schedule %q is declared by %s, which would put it back; change it there, pause it, or use --force",
			name, strings.Join(s.Programs, " and "))
	}
	return err
}

func schedulesTriggerCommand() *cobra.Command {
	var w waitFlags
	return w.addTo(withIfVersion(scheduleCommand("trigger", "Run a schedule's job now, and print its ID", func(ctx context.Context, c *call, name string) error {
		id, err := c.client.Trigger(ctx, name)
		if err != nil {
			return err
		}
		return w.announce(ctx, c, id)
	})))
}

func schedulesDeleteCommand() *cobra.Command {
	var force bool
	cmd := scheduleCommand("delete", "Remove a schedule; its runs stay", func(ctx context.Context, c *call, name string) error {
		return c.donef(deleteSchedule(ctx, c, name, force), "deleted the schedule %s", name)
	})
	cmd.Flags().BoolVar(&force, "force", false, "delete it even if a program declares it")
	return withIfVersion(cmd)
}

func deleteSchedule(ctx context.Context, c *call, name string, force bool) error {
	if err := refuseDeclared(ctx, c.client, name, force); err != nil {
		return err
	}
	if owner, err := c.scripts().ScheduleOwner(ctx, name); err != nil {
		return err
	} else if owner != nil && owner.Schedule != nil {
		return changeScriptSchedule(ctx, c, owner, script.SettingsChange{Schedule: new("")})
	}
	return c.client.DeleteSchedule(ctx, name)
}

func scheduleSwitch(verb, short string, change func(*errand.Client, context.Context, string) error) *cobra.Command {
	return withIfVersion(scheduleCommand(verb, short, func(ctx context.Context, c *call, name string) error {
		return c.donef(change(c.client, ctx, name), "%sd the schedule %s", verb, name)
	}))
}
