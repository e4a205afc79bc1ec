package cli

import (
	"context"
	"errors"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/errand/errand/store/sqlitestore"
)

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
				return usagef("backup copies SQLite stores; use pg_dump for PostgreSQL and a snapshot for Redis, or stop the servers and use errand export")
			case path == "" || path == standardStream:
				return usagef("backup needs the name of a new file; errand export can write to standard output")
			}
			if err := file.Backup(ctx, path); err != nil {
				return refuseOverwrite(err)
			}
			c.printf("backed up %s to %s", file.Traits().Name, path)
			return nil
		}),
	}
}

// standardStream stands for standard input or output where a file is expected.
const standardStream = "-"

var completeFile = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)

func refuseOverwrite(err error) error {
	if errors.Is(err, fs.ErrExist) {
		return exitf(exitState, "%w\nNothing is overwritten; remove it, or choose another name", err)
	}
	return err
}
