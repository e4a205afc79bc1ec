// Package cli is the errand binary: its flags, its config file and its wiring.
// Each command is a file with a constructor, which commands lists.
package cli

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"
)

func commands() []*cobra.Command {
	return []*cobra.Command{
		serveCommand(),
		serviceCommand(),
		enqueueCommand(),
		jobsCommand(),
		kindsCommand(),
		schedulesCommand(),
		scriptsCommand(),
		queuesCommand(),
		serversCommand(),
		retentionCommand(),
		cronCommand(),
		crontabCommand(),
		migrateCommand(),
		backupCommand(),
		restoreCommand(),
		exportCommand(),
		importCommand(),
		doctorCommand(),
		versionCommand(),
	}
}

// Main runs a command line and returns its exit code.
func Main(args []string) int {
	redis.SetLogger(&logging.VoidLogger{})         // go-redis would write to standard error what it also returns
	slog.SetDefault(slog.New(slog.DiscardHandler)) // a store logs as it opens what doctor, migrate and serve report

	root := &cobra.Command{
		Use:   "errand",
		Short: "Run, inspect and control background jobs",
		Long: `Run, inspect and control background jobs.

Commands work on a store: --store, else ERRAND_STORE, else the config file's,
else errand.db in the current folder. Only serve, migrate and import create one.

` + exitCodesHelp,
		Version:       readVersion().Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().String("config", "", "the config `FILE` (default errand.yaml or errand.json, if there is one)")
	root.PersistentFlags().String("store", "", "the store's `URL`: a file path, sqlite:PATH, postgres://…, redis://… or memory:")
	markSetting(root.PersistentFlags(), "store")
	root.AddCommand(commands()...)
	root.SetArgs(args)
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	must(root.MarkPersistentFlagFilename("config", "yaml", "yml", "json", "jsonc"))
	must(root.RegisterFlagCompletionFunc("store", cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)))

	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		if !cmd.Runnable() {
			refuseUnknownMembers(cmd)
		}
	}

	began := false
	beforeRun(root, func() { began = true })
	cmd, err := root.ExecuteContextC(context.Background())
	if err == nil {
		return 0
	}
	if !began {
		err = usagef("%s\nSee %s --help.", strings.TrimSpace(err.Error()), cmd.CommandPath())
	}
	report(os.Stderr, err)
	reportUnseen(err)
	return exitCode(err)
}

// beforeRun has every command call f once cobra has accepted its arguments and flags.
func beforeRun(cmd *cobra.Command, f func()) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			f()
			return run(cmd, args)
		}
	}
	for _, child := range cmd.Commands() {
		beforeRun(child, f)
	}
}

// group returns a command that only holds others.
func group(name, short string, members ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short}
	cmd.AddCommand(members...)
	return cmd
}

// refuseUnknownMembers is for a group, in which cobra would answer a misspelt command with help and exit code 0.
func refuseUnknownMembers(cmd *cobra.Command) {
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		}
		var names []string
		for _, member := range cmd.Commands() {
			names = append(names, member.Name())
		}
		return fmt.Errorf("%s has no command %.60q; it has %s", cmd.Name(), args[0], strings.Join(names, ", "))
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
}

// takes checks the number of a command's arguments.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing: %s", cmd.UseLine())
		case len(args) > most && most > 0:
			return fmt.Errorf("too many arguments; put quotes around one that has spaces or a *: %s", cmd.UseLine())
		case len(args) > most:
			return fmt.Errorf("%s takes flags but no arguments", cmd.CommandPath())
		}
		return nil
	}
}

// must is for errors in the commands' own wiring.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
