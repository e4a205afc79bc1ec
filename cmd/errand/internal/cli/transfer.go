package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand/errand/cmd/errand/internal/console"
	"github.com/errand/errand/cmd/errand/internal/exit"
	"github.com/errand/errand/cmd/errand/internal/private"
	"github.com/errand/errand/internal/engine/transfer"
	"github.com/errand/errand/store/anystore"
)

const moveExample = `  errand export jobs.jsonl --store errand.db
  errand import jobs.jsonl --store postgres://app@localhost/shop
  errand export - --store errand.db | errand import - --store redis://localhost`

// takesOneFile refuses a second argument, which was probably meant as the store.
func takesOneFile(cmd *cobra.Command, args []string) error {
	if len(args) > 1 {
		return fmt.Errorf("%s takes one file; name the store with --store", cmd.CommandPath())
	}
	return fitsUse(cmd, args)
}

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export FILE",
		Short: "Write jobs, schedules and scripts to a file, for another store",
		Long: `Write unfinished and failed jobs, schedules and scripts, with all that they need,
to a new file that only you can read. With - as FILE it writes to standard output.
Arguments are written as they are, secrets included.

Stop all servers and producers first: a store that is in use, or that changes
meanwhile, is refused. The store keeps its jobs, so do not start servers on both
it and the one that imports them.`,
		Example:           moveExample,
		Args:              takesOneFile,
		ValidArgsFunction: completeFile,
	}
	all := cmd.Flags().Bool("all", false, "also take the ended jobs that nothing needs")
	cmd.RunE = onStore(func(ctx context.Context, c *call) error {
		var summary transfer.Summary
		export := func(out io.Writer) (err error) {
			p := c.StartProgress()
			defer p.Clear()
			summary, err = transfer.Export(ctx, c.client.Store(), out, *all, p.ShowStage)
			return err
		}
		var err error
		switch path := c.args[0]; {
		case path != standardStream:
			err = refuseOverwrite(private.Write(path, export))
		case c.OnTerminal:
			err = exit.Usagef("an export holds secrets and is not for a terminal; name a file, or use a pipe")
		default:
			err = export(cmd.OutOrStdout())
		}
		if err == nil {
			c.Notef("exported %s", describeExport(summary))
		}
		return err
	})
	return cmd
}

func describeExport(s transfer.Summary) string {
	return fmt.Sprintf("%s (%d unfinished, %d failed, %d ended otherwise) and %s",
		console.Count(s.Jobs(), "job"), s.Unfinished, s.Failed, s.Ended, console.Count(s.Records, "record"))
}

func importCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "import FILE",
		Short: "Fill a new store from a file that export wrote",
		Long: `Fill a store from a file that errand export wrote, or with - from standard input.
The store is created if need be, and must have no jobs, schedules or scripts.

The whole file is checked before the store is touched. No server can start until
the import has finished; keep producers away too. If it is interrupted, run it
again: it goes on where it stopped, and stores nothing twice.`,
		Example:           moveExample,
		Args:              takesOneFile,
		ValidArgsFunction: completeFile,
		RunE:              onSettings(runImport),
	}
}

func runImport(c *call) error {
	if strings.EqualFold(c.settings.Store, "memory:") {
		return exit.Usagef("a memory: store ends with its process, so there is nothing to import into")
	}
	return withRereadable(c.cmd, c.args[0], func(content io.ReadSeeker) error {
		p := c.StartProgress()
		file, err := transfer.Open(content, p.ShowStage)
		p.Clear()
		if err != nil {
			return fmt.Errorf("%w\nNothing was imported", err)
		}
		created, err := anystore.Open(c.cmd.Context(), c.settings.Store)
		if err != nil {
			return err
		}
		if err := created.Close(); err != nil {
			return err
		}
		return onStore(func(ctx context.Context, c *call) error { return c.importFile(ctx, file) })(c.cmd, c.args)
	})
}

func (c *call) importFile(ctx context.Context, file *transfer.File) error {
	target, p := c.client.Store(), c.StartProgress()
	err := file.Import(ctx, target, p.ShowStage)
	p.Clear()
	switch {
	case errors.Is(err, transfer.ErrImported):
		c.Printf("%s has had this export already; nothing changed", target.Traits().Name)
		return nil
	case errors.Is(err, transfer.ErrUnfinished):
		c.Notef("The store may hold part of the export. Run this command again to go on.")
	case err == nil:
		c.Printf("imported %s into %s", describeExport(file.Summary), target.Traits().Name)
	}
	return err
}

// withRereadable opens a file so that it can be read twice. A pipe is first copied to a private file.
func withRereadable(cmd *cobra.Command, path string, use func(io.ReadSeeker) error) error {
	in := cmd.InOrStdin()
	if path != standardStream {
		file, err := os.Open(path)
		if err != nil {
			return exit.Usagef("%w", err)
		}
		defer file.Close()
		switch info, err := file.Stat(); {
		case err != nil:
			return err
		case info.IsDir():
			return exit.Usagef("%s is a folder, not an export", path)
		case info.Mode().IsRegular():
			return use(file)
		}
		in = file
	}
	if console.IsTerminal(in) {
		return exit.Usagef("an export cannot be typed in; name a file, or use a pipe")
	}
	spool, err := os.CreateTemp("", "errand-import-")
	if err != nil {
		return err
	}
	// A file with no name is gone however the process ends. Windows does not remove an open file.
	if os.Remove(spool.Name()) != nil {
		defer os.Remove(spool.Name())
	}
	defer spool.Close()
	if _, err := io.Copy(spool, in); err != nil {
		return fmt.Errorf("keeping a copy of the input: %w", err)
	}
	if _, err := spool.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return use(spool)
}
