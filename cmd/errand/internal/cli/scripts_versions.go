package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/jsonview"
	"github.com/errand/errand/script"
)

// scriptsAsSeen returns the client for a command that takes --if-version, which is a script's current one.
func (c *call) scriptsAsSeen(cmd *cobra.Command) *script.Client {
	scripts := c.scripts().ActingAs(userName())
	if flag := cmd.Flag(ifVersionFlag); flag.Changed {
		return scripts.IfCurrent(flag.Value.String())
	}
	return scripts
}

func withIfCurrent(cmd *cobra.Command) *cobra.Command {
	withIfVersion(cmd).Flag(ifVersionFlag).Usage = "refuse unless this `VERSION` is still the current one"
	return cmd
}

type deploymentJSON struct {
	Name string      `json:"name"`
	Type script.Type `json:"type"`
	jsonview.Deployment
}

func (c *call) printDeployment(ref script.Ref, d script.Deployment) {
	switch {
	case c.json:
		c.printJSON(deploymentJSON{ref.Name, ref.Type, jsonview.NewDeployment(d)})
	case d.Changed:
		c.printf("deployed %s: %s", ref, versionText(&d.Version))
	default:
		c.printf("%s is unchanged: %s", ref, versionText(&d.Version))
	}
	c.printWarnings(&d.Version)
}

func (c *call) printWarnings(v *script.Version) {
	for _, warning := range v.Warnings {
		c.notef("Warning: %s", warning)
	}
}

func scriptsDeployCommand() *cobra.Command {
	cmd := withIfCurrent(withJSON(&cobra.Command{
		Use:   "deploy NAME PATH",
		Short: "Make a folder, a zip or one file a script's current version",
		Example: `  errand scripts deploy report ./report
  errand scripts deploy report run.py --keep-settings
  errand scripts deploy listener listener.zip --continuous`,
		Args:              takes(2, 2),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
	}))
	var options script.DeployOptions
	continuous := cmd.Flags().Bool("continuous", false, "keep it running; by default a new script runs on demand or on its schedule")
	cmd.Flags().BoolVar(&options.KeepSettings, "keep-settings", false, "if the files have no settings.job, keep the current one")
	cmd.RunE = onStore(func(ctx context.Context, c *call) error {
		ref, err := deployTarget(ctx, c, parseRef(c.args[0]), *continuous)
		if err != nil {
			return err
		}
		if _, err := parseText(c.args[1]); err != nil {
			return usagef("PATH: %w", err)
		}
		d, err := c.scriptsAsSeen(cmd).DeployWith(ctx, ref, script.FromPath(c.args[1]), options)
		if err == nil {
			c.printDeployment(ref, d)
		}
		return err
	})
	return cmd
}

// deployTarget keeps a script's type, so that a forgotten --continuous makes no twin.
func deployTarget(ctx context.Context, c *call, ref script.Ref, continuous bool) (script.Ref, error) {
	switch {
	case continuous && ref.Type != "" && ref.Type != script.Continuous:
		return ref, usagef("%s cannot be deployed with --continuous", ref)
	case continuous:
		ref.Type = script.Continuous
	case ref.Type == "":
		existing, err := c.scripts().Get(ctx, ref)
		if err != nil && !errors.Is(err, errand.ErrNotFound) {
			return ref, err
		}
		ref.Type = script.Triggered
		if existing.Type == script.Continuous {
			ref.Type = script.Continuous
		}
	}
	return ref, nil
}

func scriptsRollbackCommand() *cobra.Command {
	var cmd *cobra.Command
	cmd = withIfCurrent(scriptCommand("rollback", "Make an earlier version current; by default, the previous one", func(ctx context.Context, c *call, s *script.Info) (err error) {
		var to string
		if len(c.args) > 1 {
			if to, err = parseText(c.args[1]); err != nil {
				return usagef("VERSION: %w", err)
			}
		}
		now, err := c.scriptsAsSeen(cmd).RollbackTo(ctx, s.Ref, to)
		if err == nil {
			c.printf("rolled back %s: %s", s.Ref, versionText(&now))
			c.printWarnings(&now)
		}
		return err
	}))
	cmd.Use += " [VERSION]"
	cmd.Example = "  errand scripts rollback report 3fa9c1 --if-version 77d0be   # errand scripts show lists the versions"
	cmd.Args = takes(1, 2)
	return cmd
}

// ifGiven returns nil for a flag that was left out.
func ifGiven[T any](cmd *cobra.Command, flag string, value T) *T {
	if !cmd.Flag(flag).Changed {
		return nil
	}
	return &value
}

func scriptsSetCommand() *cobra.Command {
	var cmd *cobra.Command
	var s errand.Schedule
	var single bool
	cmd = withIfCurrent(withJSON(scriptCommand("set", "Change a script's schedule or scale, as a new version of its settings.job",
		func(ctx context.Context, c *call, info *script.Info) error {
			change := timingChange(cmd, &s)
			change.Schedule, change.Singleton = ifGiven(cmd, "schedule", s.Spec), ifGiven(cmd, "single", single)
			if change == (script.SettingsChange{}) {
				return usagef("give at least one of --schedule, --zone, --overlap, --missed and --single")
			}
			d, err := c.scriptsAsSeen(cmd).ChangeSettings(ctx, info.Ref, change)
			if err != nil {
				return err
			}
			c.printDeployment(info.Ref, d)
			if c.json || info.Type != script.Triggered {
				return nil
			}
			now, err := c.scripts().Get(ctx, info.Ref)
			if err != nil {
				return err
			}
			spec, next := scriptSchedule(&now)
			c.printFields(field{"Schedule", cmp.Or(spec, "none")}, field{"Next", next})
			return nil
		})))
	cmd.Example = `  errand scripts set report --schedule '0 30 2 * * Mon-Fri' --zone Europe/Paris`
	flags := cmd.Flags()
	flags.StringVar(&s.Spec, "schedule", "", "six fields of `CRON` text, as in settings.job; '' removes the schedule")
	flags.StringVar(&s.Zone, "zone", "", "the IANA or Windows `ZONE` of its schedule and its process; '' for the site's")
	flags.BoolVar(&single, "single", false, "run a continuous script on one server; --single=false for every server")
	addTickPolicyFlags(cmd, &s)
	return cmd
}

func timingChange(cmd *cobra.Command, s *errand.Schedule) script.SettingsChange {
	return script.SettingsChange{Zone: ifGiven(cmd, "zone", s.Zone), Overlap: ifGiven(cmd, "overlap", s.Overlap), Missed: ifGiven(cmd, "missed", s.Missed)}
}

// setScriptSchedule is errand schedules set for a schedule that a script's settings decide.
func setScriptSchedule(ctx context.Context, c *call, cmd *cobra.Command, owner *script.Info, s *errand.Schedule) error {
	var unfit error
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		if f.Changed && !slices.Contains([]string{"zone", "overlap", "missed", "json", "force", ifVersionFlag}, f.Name) {
			unfit = fmt.Errorf("no --%s", f.Name)
		}
	})
	if kind := strings.ToLower(c.args[2]); kind != owner.Kind() && kind != strings.ToLower(owner.Name) || len(c.args) > 3 {
		unfit = fmt.Errorf("the kind %s and no arguments", owner.Kind())
	}
	if unfit != nil {
		return usagef("the schedule of %s is in its settings.job, and has %w", owner.Ref, unfit)
	}
	text, err := script.ScheduleSetting(s.Spec)
	if err != nil {
		return err
	}
	change := timingChange(cmd, s)
	change.Schedule = &text
	if err := changeScriptSchedule(ctx, c.client, cmd, owner, change); err != nil {
		return err
	}
	return showSchedule(ctx, c, s.Name)
}

func changeScriptSchedule(ctx context.Context, client *errand.Client, cmd *cobra.Command, owner *script.Info, change script.SettingsChange) error {
	if flag := cmd.Flag(ifVersionFlag); flag.Changed {
		if err := owner.CheckSchedule(flag.Value.String()); err != nil {
			return err
		}
	}
	_, err := script.NewClient(client).ActingAs(userName()).IfCurrent(owner.Current.Digest).ChangeSettings(ctx, owner.Ref, change)
	return err
}
