package cli

import (
	"io"
	"os"
	"os/user"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/errand/errand/cmd/errand/internal/crontab"
)

func crontabCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "crontab FILE",
		Short: "Print the config file that does what a crontab does",
		Long: `Print the config file that does what a crontab does. Give - to read standard input.

Each line that cannot be carried over is named on standard error, and the exit code is then 6.`,
		Example: `  crontab -l | errand crontab - > errand.yaml
  errand crontab /etc/crontab --user root`,
		Args:              takes(1, 1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
	}
	var options crontab.Options
	cmd.Flags().StringVar(&options.Zone, "zone", "", "the IANA `ZONE` of the crontab's machine (default this machine's)")
	cmd.Flags().Var(flagOf(&options.User, parseText), "user", "read a system crontab, whose lines name users, and take those of `NAME`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if path, _ := filepath.Abs(args[0]); options.User == "" && (path == "/etc/crontab" || filepath.Dir(path) == "/etc/cron.d") {
			return usagef("the lines of %s name users; choose whose to take with --user", path)
		}
		if err := completeCrontabOptions(&options); err != nil {
			return err
		}
		table, err := readCrontab(args[0], cmd.InOrStdin(), options)
		if err != nil {
			return usagef("the crontab cannot be read: %w", err)
		}
		out := newOutput(cmd)
		for _, text := range table.Config() {
			out.printf("%s", text)
		}
		if len(table.Entries) == 0 {
			out.notef("The config has no commands.")
		}
		for _, o := range table.Omitted {
			out.notef("Line %d: %s", o.Line, o.Reason)
		}
		if err := out.flush(); err != nil || len(table.Omitted) == 0 {
			return err
		}
		return exitf(exitProblems, "%s could not be carried over; the config has %s", count(len(table.Omitted), "line"), count(len(table.Entries), "command"))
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
		return usagef("%w; give the crontab's zone with --zone", err)
	}
	if o.User == "" {
		o.Home, err = os.UserHomeDir()
		return err
	}
	owner, err := user.Lookup(o.User)
	if err != nil {
		return usagef("--user: the home folder of %s is needed: %w", o.User, err)
	}
	o.Home = owner.HomeDir
	return nil
}

func readCrontab(path string, stdin io.Reader, options crontab.Options) (*crontab.Table, error) {
	if path == "-" {
		return crontab.Parse(stdin, options)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return crontab.Parse(file, options)
}
