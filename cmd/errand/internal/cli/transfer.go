package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand/errand/internal/engine/transfer"
	"github.com/errand/errand/store/anystore"
)

const moveExample = `  errand export jobs.jsonl --store errand.db
  errand import jobs.jsonl --store postgres://app@localhost/shop
  errand export - --store errand.db | errand import - --store redis://localhost`

// takesOneFile expects that a second argument was meant as the store.
func takesOneFile(cmd *cobra.Command, args []string) error {
	if len(args) > 1 {
		return fmt.Errorf("%s takes one file; name the store with --store", cmd.CommandPath())
	}
	return takes(1, 1)(cmd, args)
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
			p := c.startProgress()
			defer p.clear()
			summary, err = transfer.Export(ctx, c.client.Store(), out, *all, p.showStage)
			return err
		}
		var err error
		switch path, stdout := c.args[0], cmd.OutOrStdout(); {
		case path != standardStream:
			err = writeNew(path, export)
		case isTerminal(stdout):
			err = usagef("an export holds secrets and is not for a terminal; name a file, or use a pipe")
		default:
			err = export(stdout)
		}
		if err == nil {
			c.notef("exported %s", describeExport(summary))
		}
		return err
	})
	return cmd
}

// writeNew fills a new private file, and removes it after a failure.
func writeNew(path string, fill func(io.Writer) error) error {
	file, err := createPrivate(path)
	if err != nil {
		return refuseOverwrite(err)
	}
	if err = fill(file); err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

func (p *progress) showStage(stage string, items int) {
	p.showf("%s: %s", stage, count(items, "item"))
}

func describeExport(s transfer.Summary) string {
	return fmt.Sprintf("%s (%d unfinished, %d failed, %d ended otherwise) and %s",
		count(s.Jobs(), "job"), s.Unfinished, s.Failed, s.Ended, count(s.Records, "record"))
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
		RunE:              runImport,
	}
}

func runImport(cmd *cobra.Command, args []string) error {
	s, err := loadSettings(cmd)
	if err != nil {
		return err
	}
	if strings.EqualFold(s.Store, "memory:") {
		return usagef("a memory: store ends with its process, so there is nothing to import into")
	}
	return withRereadable(cmd, args[0], func(content io.ReadSeeker) error {
		p := newOutput(cmd).startProgress()
		file, err := transfer.Open(content, p.showStage)
		p.clear()
		if err != nil {
			return fmt.Errorf("%w\nNothing was imported", err)
		}
		created, err := anystore.Open(cmd.Context(), s.Store)
		if err != nil {
			return err
		}
		if err := created.Close(); err != nil {
			return err
		}
		return onStore(func(ctx context.Context, c *call) error { return c.importFile(ctx, file) })(cmd, args)
	})
}

func (c *call) importFile(ctx context.Context, file *transfer.File) error {
	target, p := c.client.Store(), c.startProgress()
	err := file.Import(ctx, target, p.showStage)
	p.clear()
	switch {
	case errors.Is(err, transfer.ErrImported):
		c.printf("%s has had this export already; nothing changed", target.Traits().Name)
		return nil
	case errors.Is(err, transfer.ErrUnfinished):
		c.notef("The store may hold part of the export. Run this command again to go on.")
	case err == nil:
		c.printf("imported %s into %s", describeExport(file.Summary), target.Traits().Name)
	}
	return err
}

// withRereadable opens a file to be read twice, which for a pipe takes a private copy.
func withRereadable(cmd *cobra.Command, path string, use func(io.ReadSeeker) error) error {
	in := cmd.InOrStdin()
	if path != standardStream {
		file, err := os.Open(path)
		if err != nil {
			return usagef("%w", err)
		}
		defer file.Close()
		switch info, err := file.Stat(); {
		case err != nil:
			return err
		case info.IsDir():
			return usagef("%s is a folder, not an export", path)
		case info.Mode().IsRegular():
			return use(file)
		}
		in = file
	}
	if isTerminal(in) {
		return usagef("an export cannot be typed in; name a file, or use a pipe")
	}
	spool, err := os.CreateTemp("", "errand-import-")
	if err != nil {
		return err
	}
	// Without a name, it is gone however the process ends. Windows refuses that.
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
