package cli

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand/errand/store/anystore"
	"github.com/errand/errand/store/pgstore"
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
		Args: takes(0, 0),
	}
	printSQL := cmd.Flags().Bool("print-sql", false, "print PostgreSQL's statement instead of running it")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		s, err := loadSettings(cmd)
		switch {
		case err != nil:
			return err
		case *printSQL:
			return printMigration(cmd, s.Store)
		case strings.EqualFold(s.Store, "memory:"):
			return usagef("a memory: store ends with its process, so there is nothing to migrate")
		}
		out := newOutput(cmd)
		store, err := anystore.Open(cmd.Context(), s.Store)
		if err != nil {
			return err
		}
		if postgres, ok := store.(*pgstore.Store); ok { // Open may have settled for an older format
			if err := postgres.Migrate(cmd.Context()); err != nil {
				return errors.Join(err, store.Close())
			}
		}
		out.printf("%s is up to date", store.Traits().Name)
		warnings, err := store.Check(cmd.Context())
		for _, warning := range warnings {
			out.notef("Warning: %s", warning)
		}
		return errors.Join(err, store.Close(), out.flush())
	}
	return cmd
}

func printMigration(cmd *cobra.Command, storeURL string) error {
	u, err := url.Parse(storeURL)
	if err != nil || u.Scheme != "postgres" && u.Scheme != "postgresql" && storeURL != defaultStore {
		return usagef("--print-sql needs a well-formed postgres:// store; other stores are created by errand migrate alone")
	}
	statement, err := pgstore.MigrationSQL(u.Query().Get("schema"))
	if err != nil {
		return usagef("%w", err)
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "-- errand's store for PostgreSQL\n%s;\n", strings.TrimRight(statement, ";\n"))
	return err
}
