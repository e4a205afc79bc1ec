package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand/errand/cmd/errand/internal/exit"
	"github.com/errand/errand/cmd/errand/internal/serve"
	"github.com/errand/errand/store/anystore"
	"github.com/errand/errand/store/pgstore"
	"github.com/errand/errand/store/sqlitestore"
)

func migrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Create the store, or bring it up to date",
		Long: `Create the store, or bring it up to date. Running it again changes nothing.

With --print-sql it connects to nothing, and prints the statement that does this
on PostgreSQL, for the schema that the store's URL names.`,
		Example: `  errand migrate --store postgres://app@localhost/shop
  errand migrate --print-sql --store 'postgres://?schema=jobs' | psql shop`,
	}
	printSQL := cmd.Flags().Bool("print-sql", false, "print PostgreSQL's statement instead of running it")
	cmd.RunE = onSettings(func(c *call) error {
		switch {
		case *printSQL:
			return printMigration(cmd, c.settings.Store)
		case strings.EqualFold(c.settings.Store, "memory:"):
			return exit.Usagef("a memory: store ends with its process, so there is nothing to migrate")
		}
		store, err := anystore.Open(cmd.Context(), c.settings.Store)
		if err != nil {
			return err
		}
		c.Printf("%s is up to date", store.Traits().Name)
		warnings, err := store.Check(cmd.Context())
		for _, warning := range warnings {
			c.Notef("Warning: %s", warning)
		}
		return errors.Join(err, store.Close())
	})
	return cmd
}

func printMigration(cmd *cobra.Command, storeURL string) error {
	u, err := url.Parse(storeURL)
	if err != nil || u.Scheme != "postgres" && u.Scheme != "postgresql" && storeURL != serve.DefaultStore {
		return exit.Usagef("--print-sql needs a well-formed postgres:// store; other stores are created by errand migrate alone")
	}
	statement, err := pgstore.MigrationSQL(u.Query().Get("schema"))
	if err != nil {
		return exit.Usagef("%w", err)
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "-- errand's store for PostgreSQL\n%s;\n", strings.TrimRight(statement, ";\n"))
	return err
}

func backupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy a SQLite store while it is in use",
		Long: `Copy a SQLite store, as it is at one moment, to a new file that only you can read.
Servers and producers carry on meanwhile. The copy is itself a store, and
errand restore puts it back.`,
		Example:           `  errand backup "errand-$(date +%F).db"`,
		Args:              takesOneFile,
		ValidArgsFunction: completeFile,
		RunE: onStore(func(ctx context.Context, c *call) error {
			file, isSQLite := c.client.Store().(*sqlitestore.Store)
			path := c.args[0]
			switch {
			case !isSQLite:
				return exit.Usagef("backup copies SQLite stores; use pg_dump for PostgreSQL and a snapshot for Redis, or stop the servers and use errand export")
			case path == "" || path == standardStream:
				return exit.Usagef("backup needs the name of a new file; errand export can write to standard output")
			}
			return c.donef(refuseOverwrite(file.Backup(ctx, path)), "backed up %s to %s", file.Traits().Name, path)
		}),
	}
}

// standardStream stands for standard input or output where a file is expected.
const standardStream = "-"

func refuseOverwrite(err error) error {
	if errors.Is(err, fs.ErrExist) {
		return exit.Errorf(exit.State, "%w\nNothing is overwritten; remove it, or choose another name", err)
	}
	return err
}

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
		RunE:              onSettings(restore),
	}
}

func restore(c *call) error {
	path, isSQLite := anystore.SQLitePath(c.settings.Store)
	if !isSQLite {
		return exit.Usagef("restore needs the path of a SQLite store; use PostgreSQL's or Redis's own tools for their backups, and errand import for an export")
	}
	ctx, stop := untilInterrupt(c.cmd)
	defer stop()

	kept, err := sqlitestore.Restore(ctx, path, c.args[0])
	switch {
	case err != nil && ctx.Err() != nil:
		return exit.Errorf(exit.Interrupted, "interrupted: %w", err)
	case errors.Is(err, sqlitestore.ErrInUse):
		return exit.Errorf(exit.State, "%w", err)
	case errors.Is(err, sqlitestore.ErrBadBackup):
		return exit.Usagef("%w", err)
	case err != nil:
		return err
	}
	c.Printf("restored %s from %s", path, c.args[0])
	if kept != "" {
		c.Printf("what it held is in %s; delete that once you are sure", kept)
	}
	return nil
}
