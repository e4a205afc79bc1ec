package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/errand/errand/store/anystore"
	"github.com/errand/errand/store/sqlitestore"
)

func restoreCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "restore FILE",
		Short: "Replace a SQLite store with a backup",
		Long: `Replace a SQLite store, and any other tables in its file, with a backup.

Stop every process first: a store that is in use is refused, and so is a backup
that is damaged. The store may be damaged or missing, and may have -wal and -shm
files left beside it. What it held is kept in a new file beside it.`,
		Example:           `  errand restore errand-2027-01-02.db`,
		Args:              takesOneFile,
		ValidArgsFunction: completeFile,
		RunE:              restore,
	}
}

func restore(cmd *cobra.Command, args []string) error {
	s, err := loadSettings(cmd)
	if err != nil {
		return err
	}
	path, isSQLite := anystore.SQLitePath(s.Store)
	if !isSQLite {
		return usagef("restore needs the path of a SQLite store; use PostgreSQL's or Redis's own tools for their backups, and errand import for an export")
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	kept, err := sqlitestore.Restore(ctx, path, args[0])
	switch {
	case err != nil && ctx.Err() != nil:
		return exitf(exitInterrupted, "interrupted: %w", err)
	case errors.Is(err, sqlitestore.ErrInUse):
		return exitf(exitState, "%w", err)
	case errors.Is(err, sqlitestore.ErrBadBackup):
		return usagef("%w", err)
	case err != nil:
		return err
	}
	out := newOutput(cmd)
	out.printf("restored %s from %s", path, args[0])
	if kept != "" {
		out.printf("what it held is in %s; delete that once you are sure", kept)
	}
	return out.flush()
}
