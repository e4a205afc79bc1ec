package cli

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"

	"github.com/errand/errand/cmd/errand/internal/console"
	"github.com/errand/errand/cmd/errand/internal/exit"
	"github.com/errand/errand/cmd/errand/internal/serve"
	"github.com/errand/errand/internal/front/jsonview"
)

func commands() []*cobra.Command {
	return []*cobra.Command{
		serve.Command(readVersion().Version),
		serve.ServiceCommand(),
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
	redis.SetLogger(&logging.VoidLogger{})         // The driver would print the errors that it also returns.
	slog.SetDefault(slog.New(slog.DiscardHandler)) // A store logs warnings as it opens; commands report those themselves.

	root := &cobra.Command{
		Use:   "errand",
		Short: "Run, inspect and control background jobs",
		Long: `Run, inspect and control background jobs.

Commands work on a store: --store, else ERRAND_STORE, else the config file's,
else errand.db in the current folder. Only serve, migrate and import create one.

` + exit.CodesHelp,
		Version:       readVersion().Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().String("config", "", "the config `FILE` (default errand.yaml or errand.json, if there is one)")
	root.PersistentFlags().String("store", "", "the store's `URL`: a file path, sqlite:PATH, postgres://…, redis://… or memory:")
	root.AddCommand(commands()...)
	root.SetArgs(args)
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	must(root.MarkPersistentFlagFilename("config", "yaml", "yml", "json", "jsonc"))
	must(root.RegisterFlagCompletionFunc("store", completeFile))

	root.InitDefaultCompletionCmd()
	addArgumentChecks(root)

	began := false // Any error before a command begins is a mistake in the command line.
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := cmd.ValidateFlagGroups() // Cobra checks these only after this hook.
		began = err == nil
		return err
	}
	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if !began {
		err = exit.Usagef("%s\nSee %s --help.", strings.TrimSpace(err.Error()), cmd.CommandPath())
	}
	exit.Report(os.Stderr, err)
	serve.ReportUnseen(err)
	return exit.Code(err)
}

// group returns a command that only holds others.
func group(name, short string, members ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short}
	cmd.AddCommand(members...)
	return cmd
}

// addArgumentChecks gives each command below parent a check of its arguments.
func addArgumentChecks(parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		if cmd.HasSubCommands() {
			// By itself, cobra would answer a misspelt command with help and exit code 0.
			cmd.Args, cmd.RunE = refuseUnknownCommand, func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
			addArgumentChecks(cmd)
		} else if cmd.Args == nil {
			cmd.Args = fitsUse
		}
	}
}

func refuseUnknownCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	names := jsonview.List(cmd.Commands(), (*cobra.Command).Name)
	return fmt.Errorf("%s has no command %.60q; it has %s", cmd.Name(), args[0], strings.Join(names, ", "))
}

// fitsUse checks the number of a command's arguments against its Use line, such as
// "enqueue KIND [ARGS_JSON]". Words in brackets are optional, and "..." allows any number.
func fitsUse(cmd *cobra.Command, args []string) error {
	required, optional, _ := strings.Cut(cmd.Use, "[")
	least := len(strings.Fields(required)) - 1
	most := least + len(strings.Fields(optional))
	switch {
	case len(args) < least:
		return fmt.Errorf("an argument is missing: %s", cmd.UseLine())
	case len(args) <= most || strings.Contains(optional, "..."):
		return nil
	case most > 0:
		return fmt.Errorf("too many arguments; put quotes around one that has spaces or a *: %s", cmd.UseLine())
	}
	return fmt.Errorf("%s takes flags but no arguments", cmd.CommandPath())
}

// must panics at an error that only a mistake in a command's definition can cause.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

type versionJSON struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// readVersion returns what the Go toolchain stamped: a tag, or a commit's pseudo-version.
func readVersion() versionJSON {
	v := versionJSON{"(devel)", runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		v.Version = cmp.Or(info.Main.Version, v.Version)
	}
	return v
}

func versionCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:   "version",
		Short: "Print errand's version",
		RunE: func(cmd *cobra.Command, _ []string) error {
			out, v := console.New(cmd), readVersion()
			if out.JSON {
				out.PrintJSON(v)
			} else {
				out.Printf("errand %s %s %s", v.Version, v.Go, v.Platform)
			}
			return out.Flush()
		},
	})
}
