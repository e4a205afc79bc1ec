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
	"github.com/errand/errand/cmd/errand/internal/console"
	"github.com/errand/errand/cmd/errand/internal/exit"
	"github.com/errand/errand/internal/front/jsonview"
	"github.com/errand/errand/script"
)

// scriptsAsSeen returns a client that changes a script only while --if-version, if given, is its current version.
func (c *call) scriptsAsSeen() *script.Client {
	scripts := c.scripts().ActingAs(userName())
	if version, given := c.ifVersion(); given {
		return scripts.IfCurrent(version)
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
	case c.JSON:
		c.PrintJSON(deploymentJSON{ref.Name, ref.Type, jsonview.NewDeployment(d)})
	case d.Changed:
		c.Printf("deployed %s: %s", ref, versionText(&d.Version))
	default:
		c.Printf("%s is unchanged: %s", ref, versionText(&d.Version))
	}
	c.printWarnings(&d.Version)
}

func (c *call) printWarnings(v *script.Version) {
	for _, warning := range v.Warnings {
		c.Notef("Warning: %s", warning)
	}
}

func scriptsDeployCommand() *cobra.Command {
	cmd := withIfCurrent(withJSON(&cobra.Command{
		Use:   "deploy NAME PATH",
		Short: "Make a folder, a zip or one file a script's current version",
		Example: `  errand scripts deploy report ./report
  errand scripts deploy report run.py --keep-settings
  errand scripts deploy listener listener.zip --continuous`,
		ValidArgsFunction: completeFile,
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
			return exit.Usagef("PATH: %w", err)
		}
		d, err := c.scriptsAsSeen().DeployWith(ctx, ref, script.FromPath(c.args[1]), options)
		if err == nil {
			c.printDeployment(ref, d)
		}
		return err
	})
	return cmd
}

// deployTarget keeps a script's type, so that a forgotten --continuous makes no second script of the same name.
func deployTarget(ctx context.Context, c *call, ref script.Ref, continuous bool) (script.Ref, error) {
	switch {
	case continuous && ref.Type != "" && ref.Type != script.Continuous:
		return ref, exit.Usagef("%s cannot be deployed with --continuous", ref)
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
	cmd := withIfCurrent(scriptCommand("rollback", "Make an earlier version current; by default, the previous one", func(ctx context.Context, c *call, s *script.Info) (err error) {
		var to string
		if len(c.args) > 1 {
			if to, err = parseText(c.args[1]); err != nil {
				return exit.Usagef("VERSION: %w", err)
			}
		}
		now, err := c.scriptsAsSeen().RollbackTo(ctx, s.Ref, to)
		if err == nil {
			c.Printf("rolled back %s: %s", s.Ref, versionText(&now))
			c.printWarnings(&now)
		}
		return err
	}))
	cmd.Use += " [VERSION]"
	cmd.Example = "  errand scripts rollback report 3fa9c1 --if-version 77d0be   # errand scripts show lists the versions"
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
	var s errand.Schedule
	var single bool
	cmd := withIfCurrent(withJSON(scriptCommand("set", "Change a script's schedule or scale, as a new version of its settings.job",
		func(ctx context.Context, c *call, info *script.Info) error {
			change := timingChange(c.cmd, &s)
			change.Schedule, change.Singleton = ifGiven(c.cmd, "schedule", s.Spec), ifGiven(c.cmd, "single", single)
			if change == (script.SettingsChange{}) {
				return exit.Usagef("give at least one of --schedule, --zone, --overlap, --missed and --single")
			}
			d, err := c.scriptsAsSeen().ChangeSettings(ctx, info.Ref, change)
			if err != nil {
				return err
			}
			c.printDeployment(info.Ref, d)
			if c.JSON || info.Type != script.Triggered {
				return nil
			}
			now, err := c.scripts().Get(ctx, info.Ref)
			if err != nil {
				return err
			}
			spec, next := scriptSchedule(&now)
			c.PrintFields([]console.Field{{"Schedule", cmp.Or(spec, "none")}, {"Next", next}})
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
func setScriptSchedule(ctx context.Context, c *call, owner *script.Info, s *errand.Schedule) error {
	var unfit error
	c.cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		if f.Changed && !slices.Contains([]string{"zone", "overlap", "missed", "json", "force", ifVersionFlag}, f.Name) {
			unfit = fmt.Errorf("no --%s", f.Name)
		}
	})
	if kind := strings.ToLower(c.args[2]); kind != owner.Kind() && kind != strings.ToLower(owner.Name) || len(c.args) > 3 {
		unfit = fmt.Errorf("the kind %s and no arguments", owner.Kind())
	}
	if unfit != nil {
		return exit.Usagef("the schedule of %s is in its settings.job, and has %w", owner.Ref, unfit)
	}
	text, err := script.ScheduleSetting(s.Spec)
	if err != nil {
		return err
	}
	change := timingChange(c.cmd, s)
	change.Schedule = &text
	if err := changeScriptSchedule(ctx, c, owner, change); err != nil {
		return err
	}
	return showSchedule(ctx, c, s.Name)
}

func changeScriptSchedule(ctx context.Context, c *call, owner *script.Info, change script.SettingsChange) error {
	if version, given := c.ifVersion(); given {
		if err := owner.CheckSchedule(version); err != nil {
			return err
		}
	}
	_, err := c.scripts().ActingAs(userName()).IfCurrent(owner.Current.Digest).ChangeSettings(ctx, owner.Ref, change)
	return err
}
