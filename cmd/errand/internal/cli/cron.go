package cli

import (
	"io"
	"os"
	"os/user"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand/errand/cmd/errand/internal/console"
	"github.com/errand/errand/cmd/errand/internal/crontab"
	"github.com/errand/errand/cmd/errand/internal/exit"
	"github.com/errand/errand/internal/engine/schedule"
	"github.com/errand/errand/internal/front/notation"
	"github.com/errand/errand/script"
	"github.com/errand/errand/store"
)

func cronCommand() *cobra.Command {
	cmd := withJSON(&cobra.Command{
		Use:   "cron SPEC",
		Short: "Print the next times of a schedule's text",
		Example: `  errand cron '0 8 * * MON' --zone Europe/Paris
  errand cron '@every 90s' -n 3`,
	})
	zone := cmd.Flags().String("zone", "", "the IANA or Windows `ZONE` in which SPEC and --from are read (default UTC)")
	from := cmd.Flags().String("from", "", "begin after this `TIME` (default now)")
	n := cmd.Flags().Uint16P("count", "n", 5, "print `N` times")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ticks, err := schedule.ParseTiming(schedule.Timing{Spec: args[0], Zone: script.IANAName(*zone)})
		if err != nil {
			return err
		}
		start := time.Now().Truncate(time.Second)
		if *from != "" {
			if start, err = notation.Time(*from, ticks.Location()); err != nil {
				return exit.Usagef("--from: %w", err)
			}
		}
		if *n == 0 {
			return exit.Usagef("--count must be 1 or more")
		}
		out := console.New(cmd)
		list := out.List("TIME", "UTC", "IN")
		for tick, left := ticks.After(store.TimeOf(start)), *n; tick != 0 && left > 0; tick, left = ticks.After(tick), left-1 {
			t := tick.Std().In(ticks.Location())
			list.Add(t, t.Format("Mon "+console.TimeLayout), t.UTC().Format(time.DateTime), console.Span(t.Sub(start)))
		}
		list.End("This schedule never fires.")
		return out.Flush()
	}
	return cmd
}

func crontabCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "crontab FILE",
		Short: "Print the config file that does what a crontab does",
		Long: `Print the config file that does what a crontab does. Give - to read standard input.

Each line that cannot be carried over is named on standard error, and the exit code is then 6.`,
		Example: `  crontab -l | errand crontab - > errand.yaml
  errand crontab /etc/crontab --user root`,
		ValidArgsFunction: completeFile,
	}
	var options crontab.Options
	cmd.Flags().StringVar(&options.Zone, "zone", "", "the IANA `ZONE` of the crontab's machine (default this machine's)")
	cmd.Flags().Func("user", "read a system crontab, whose lines name users, and take those of `NAME`", into(&options.User, parseText))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if path, _ := filepath.Abs(args[0]); options.User == "" && (path == "/etc/crontab" || filepath.Dir(path) == "/etc/cron.d") {
			return exit.Usagef("the lines of %s name users; choose whose to take with --user", path)
		}
		if err := completeCrontabOptions(&options); err != nil {
			return err
		}
		table, err := readCrontab(args[0], cmd.InOrStdin(), options)
		if err != nil {
			return exit.Usagef("the crontab cannot be read: %w", err)
		}
		out := console.New(cmd)
		for _, text := range table.Config() {
			out.Printf("%s", text)
		}
		if len(table.Entries) == 0 {
			out.Notef("The config has no commands.")
		}
		for _, o := range table.Omitted {
			out.Notef("Line %d: %s", o.Line, o.Reason)
		}
		if err := out.Flush(); err != nil || len(table.Omitted) == 0 {
			return err
		}
		return exit.Errorf(exit.Problems, "%s could not be carried over; the config has %s", console.Count(len(table.Omitted), "line"), console.Count(len(table.Entries), "command"))
	}
	return cmd
}

func completeCrontabOptions(o *crontab.Options) (err error) {
	if o.Zone != "" {
		err = crontab.CheckZone(o.Zone)
	} else {
		o.Zone, err = crontab.LocalZone()
	}
	if err != nil {
		return exit.Usagef("%w; give the crontab's zone with --zone", err)
	}
	if o.User == "" {
		o.Home, err = os.UserHomeDir()
		return err
	}
	owner, err := user.Lookup(o.User)
	if err != nil {
		return exit.Usagef("--user: the home folder of %s is needed: %w", o.User, err)
	}
	o.Home = owner.HomeDir
	return nil
}

func readCrontab(path string, stdin io.Reader, options crontab.Options) (*crontab.Table, error) {
	if path == standardStream {
		return crontab.Parse(stdin, options)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return crontab.Parse(file, options)
}
