package cli

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/jsonview"
	"github.com/errand/errand/internal/front/notation"
	"github.com/errand/errand/script"
)

func schedulesCommand() *cobra.Command {
	return group("schedules", "List and control recurring jobs",
		schedulesListCommand(), schedulesShowCommand(), schedulesSetCommand(), schedulesTriggerCommand(), schedulesDeleteCommand(),
		scheduleSwitch("pause", "Stop a schedule's ticks until it is resumed", (*errand.Client).PauseSchedule),
		scheduleSwitch("resume", "Go on with a schedule's next tick", (*errand.Client).ResumeSchedule))
}

// nextTick is in the schedule's own zone.
func nextTick(s *errand.ScheduleInfo) string {
	switch {
	case s.Paused:
		return "paused"
	case len(s.Next) == 0:
		return "never"
	}
	return s.Next[0].Format(timeLayout)
}

func schedulesListCommand() *cobra.Command {
	cmd := withJSON(&cobra.Command{Use: "list", Short: "List schedules with their next ticks, by name", Args: takes(0, 0)})
	var filter errand.ScheduleFilter
	cmd.Flags().Var(flagOf(&filter.Text, parseText), "search", "only those with this `TEXT` in their name")
	cmd.Flags().BoolVar(&filter.Skipping, "skipping", false, "only those that have skipped three ticks in a row")
	cmd.Flags().Var(flagOf(&filter.Cursor, parseText), "after", "start after this `NAME`")
	limit := cmd.Flags().UintP("limit", "n", 0, "list at most `N` schedules; 0 is all")
	cmd.RunE = onStore(func(ctx context.Context, c *call) error {
		ifEmpty := "There are no schedules. Add one with errand schedules set."
		if filter != (errand.ScheduleFilter{}) {
			ifEmpty = "No schedule matches."
		}
		list := c.list("NAME", "SPEC", "ZONE", "KIND", "NEXT", "LAST RUN", "DECLARED BY")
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
		list.end(ifEmpty)
		if filter.Cursor != "" {
			c.notef("There may be more; go on with --after %q.", filter.Cursor)
		}
		return nil
	})
	return cmd
}

func addSchedules(ctx context.Context, client *errand.Client, list *listing, schedules []errand.ScheduleInfo) error {
	outcomes, err := lastOutcomes(ctx, client, schedules)
	if err != nil {
		return err
	}
	for _, s := range schedules {
		last := string(outcomes[s.LastRun])
		if last == "" && !s.LastRun.IsZero() {
			last = "no longer kept"
		}
		if s.SkippedInARow > 0 {
			last += ", " + count(s.SkippedInARow, "tick") + " skipped"
		}
		view := jsonview.NewSchedule(s)
		list.add(view, s.Name, s.Spec, view.Zone, s.Request.Kind(), nextTick(&s), last, strings.Join(s.Programs, ", "))
	}
	return nil
}

func lastOutcomes(ctx context.Context, client *errand.Client, schedules []errand.ScheduleInfo) (map[errand.ID]errand.State, error) {
	filter := errand.Filter{Limit: pageSize}
	for _, s := range schedules {
		if !s.LastRun.IsZero() {
			filter.IDs = append(filter.IDs, s.LastRun)
		}
	}
	outcomes := map[errand.ID]errand.State{}
	for more := len(filter.IDs) > 0; more; more = filter.Cursor != "" {
		page, err := client.Find(ctx, filter)
		if err != nil {
			return nil, err
		}
		for _, j := range page.Jobs {
			outcomes[j.ID] = j.State
		}
		filter.Cursor = page.Cursor
	}
	return outcomes, nil
}

func schedulesShowCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:               "show NAME",
		Short:             "Show a schedule with its next and its skipped ticks",
		Args:              takes(1, 1),
		ValidArgsFunction: scheduleNames.at(0),
		RunE:              onSchedule(showSchedule),
	})
}

// onSchedule runs a command on the schedule that its first argument names: the
// one of that name, or else that of the script of that name.
func onSchedule(run func(ctx context.Context, c *call, name string) error) func(*cobra.Command, []string) error {
	return onStore(func(ctx context.Context, c *call) error {
		s, err := scriptInPlaceOfSchedule(ctx, c.client, c.args[0])
		switch {
		case err != nil:
			return err
		case s == nil:
			return run(ctx, c, c.args[0])
		case s.Schedule == nil:
			return exitf(exitNotFound, "%s has no schedule; see errand scripts run, and errand scripts set", s.Ref)
		}
		return run(ctx, c, s.Schedule.Name)
	})
}

// scriptInPlaceOfSchedule returns the script of a name that no schedule has, or nil.
func scriptInPlaceOfSchedule(ctx context.Context, client *errand.Client, name string) (*script.Info, error) {
	if _, err := client.Schedule(ctx, name); !errors.Is(err, errand.ErrNotFound) {
		return nil, nil // the command meets any other error itself, or mends the schedule
	}
	s, err := scriptNamed(ctx, client, name)
	if errors.Is(err, errand.ErrNotFound) {
		return nil, nil
	}
	return &s, err
}

// refuseTwin guards against a second schedule under the name by which other commands find a script's own.
func refuseTwin(ctx context.Context, client *errand.Client, name string) error {
	s, err := scriptInPlaceOfSchedule(ctx, client, name)
	if err != nil || s == nil || s.Schedule == nil {
		return err
	}
	return exitf(exitState, "%s has the schedule %q; set that one, or to add a second give another name or --force", s.Ref, s.Schedule.Name)
}

func showSchedule(ctx context.Context, c *call, name string) error {
	s, err := c.client.Schedule(ctx, name)
	if err != nil {
		return err
	}
	view := jsonview.NewSchedule(s)
	if c.json {
		c.printJSON(view)
		return nil
	}
	var next, skipped []string
	for _, tick := range s.Next {
		next = append(next, tick.Format(timeLayout))
	}
	for _, skip := range s.Skipped {
		skipped = append(skipped, localTime(skip.Tick)+"  "+line(skip.Reason))
	}
	c.printFields([]field{
		{"Name", s.Name},
		{"Spec", s.Spec},
		{"Zone", view.Zone},
		{"Warning", view.Warning},
		{"Kind", s.Request.Kind()},
		{"Arguments", c.rawText(s.MaskedArgs())},
		{"Start", localTime(s.Start)},
		{"End", localTime(s.End)},
		{"Missed", s.Missed.String()},
		{"Overlap", s.Overlap.String()},
		{"Declared by", strings.Join(s.Programs, ", ")},
		{"Belongs to", s.Owner},
		{"Changed by", s.ChangedBy},
		{"Version", s.Version},
		{"Last tick", localTime(s.LastTick)},
		{"Last run", idText(s.LastRun)},
		{"Next", cmp.Or(strings.Join(next, "\n"), nextTick(&s))},
		{"Skipped", strings.Join(skipped, "\n")},
	}...)
	return nil
}

func schedulesSetCommand() *cobra.Command {
	cmd := withJSON(&cobra.Command{
		Use:   "set NAME SPEC KIND [ARGS_JSON]",
		Short: "Add a schedule, or replace the one of that name",
		Long: "Add a schedule, or replace the one of that name.\n\n" +
			"A script's own schedule, script:NAME, is changed in its settings.job instead, and keeps the zone and policies that are not given.",
		Example:           `  errand schedules set digest '0 8 * * MON' send-digest '{"Top": 10}' --zone Europe/Paris`,
		Args:              takes(3, 4),
		ValidArgsFunction: kindNames.at(2),
	})
	withIfVersion(cmd)
	var s errand.Schedule
	r, flags := newRequestFlags(cmd, "set it even if a program declares it, or no server has published its kind"), cmd.Flags()
	flags.StringVar(&s.Zone, "zone", "", "the IANA or Windows `ZONE` in which SPEC is read (default UTC)")
	flags.Var(flagOf(&s.Start, parseTime), "start", "no tick before this `TIME`")
	flags.Var(flagOf(&s.End, parseTime), "end", "no tick after this `TIME`")
	addTickPolicyFlags(cmd, &s)

	cmd.RunE = onStore(func(ctx context.Context, c *call) (err error) {
		s.Name, s.Spec = c.args[0], c.args[1]
		if owner, err := c.scripts().ScheduleOwner(ctx, s.Name); err != nil {
			return err
		} else if owner != nil {
			return setScriptSchedule(ctx, c, cmd, owner, &s)
		}
		if err := refuseDeclared(ctx, c.client, s.Name, r.force); err != nil {
			return err
		}
		if !r.force {
			if err := refuseTwin(ctx, c.client, s.Name); err != nil {
				return err
			}
		}
		if s.Request, err = r.request(ctx, c.client, c.args[2:]); err != nil {
			return err
		}
		if err := c.client.SetSchedule(ctx, s); err != nil {
			return err
		}
		if r.unpublished { // --force may have been meant only for a declared schedule
			c.notef("No server has published this kind, so it gets no defaults and no field is masked.")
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

// refuseDeclared guards a schedule whose program would undo a change.
func refuseDeclared(ctx context.Context, client *errand.Client, name string, force bool) error {
	s, err := client.Schedule(ctx, name)
	switch {
	case errors.Is(err, errand.ErrNotFound):
		return nil
	case err == nil && len(s.Programs) > 0 && !force:
		return exitf(exitState, "the schedule %q is declared by %s, which would put it back; change it there, pause it, or use --force",
			name, strings.Join(s.Programs, " and "))
	}
	return err
}

func schedulesTriggerCommand() *cobra.Command {
	cmd := withJSON(&cobra.Command{
		Use:               "trigger NAME",
		Short:             "Run a schedule's job now, and print its ID",
		Args:              takes(1, 1),
		ValidArgsFunction: scheduleNames.at(0),
	})
	w := newWaitFlags(withIfVersion(cmd))
	cmd.RunE = onSchedule(func(ctx context.Context, c *call, name string) error {
		id, err := c.client.Trigger(ctx, name)
		if err != nil {
			return err
		}
		return w.announce(ctx, c, id)
	})
	return cmd
}

func schedulesDeleteCommand() *cobra.Command {
	var force bool
	var cmd *cobra.Command
	cmd = scheduleSwitch("delete", "Remove a schedule; its runs stay", func(client *errand.Client, ctx context.Context, name string) error {
		if err := refuseDeclared(ctx, client, name, force); err != nil {
			return err
		}
		if owner, err := script.NewClient(client).ScheduleOwner(ctx, name); err != nil {
			return err
		} else if owner != nil && owner.Schedule != nil {
			return changeScriptSchedule(ctx, client, cmd, owner, script.SettingsChange{Schedule: new("")})
		}
		return client.DeleteSchedule(ctx, name)
	})
	cmd.Flags().BoolVar(&force, "force", false, "delete it even if a program declares it")
	return cmd
}

func scheduleSwitch(verb, short string, change func(*errand.Client, context.Context, string) error) *cobra.Command {
	return withIfVersion(&cobra.Command{
		Use:               verb + " NAME",
		Short:             short,
		Args:              takes(1, 1),
		ValidArgsFunction: scheduleNames.at(0),
		RunE: onSchedule(func(ctx context.Context, c *call, name string) error {
			if err := change(c.client, ctx, name); err != nil {
				return err
			}
			c.printf("%sd the schedule %s", verb, name)
			return nil
		}),
	})
}
