package pgstore

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"regexp"
	"strings"
	"text/template"
	"time"
)

// format is the version of the tables and functions that this code creates and uses.
// It can read a store of format 1, but not write to one.
const format = 2

// migrationTimeout leaves time to read every job of a large store.
const migrationTimeout = time.Hour

const defaultSchema = "errand"

//go:embed sql
var sqlFiles embed.FS

// schemaName admits only what needs no escaping in an identifier or a string.
var schemaName = regexp.MustCompile(`^[\pL\pN_-]+$`)

// schema is a checked schema name.
type schema string

func parseSchema(name string) (schema, error) {
	name = cmp.Or(name, defaultSchema)
	if !schemaName.MatchString(name) || len(name) > 63 {
		return "", fmt.Errorf("pgstore: the schema name %q must be at most 63 bytes of letters, digits, _ and -", name)
	}
	return schema(name), nil
}

// expand puts the schema and the prefix of errand's names in place of each @.
func (s schema) expand(sql string) string {
	return strings.ReplaceAll(sql, "@", `"`+string(s)+`".errand_`)
}

// MigrationSQL returns the statement that Open runs to create a store, or bring it
// up to date, in the given schema, or in "errand" if that is empty. Running it
// again changes nothing.
func MigrationSQL(schemaName string) (string, error) {
	s, err := parseSchema(schemaName)
	if err != nil {
		return "", err
	}
	var script strings.Builder
	err = template.Must(template.ParseFS(sqlFiles, "sql/*.sql")).ExecuteTemplate(&script, "migration.sql", struct {
		Schema schema
		Format int
	}{s, format})
	return s.expand(script.String()), err
}

// prepare finds or creates the store, and learns its identity.
func (s *Store) prepare(ctx context.Context, mustExist bool) error {
	var exists bool
	var serverVersion int64
	err := s.read(ctx, statement{
		sql: `SELECT current_setting('server_version_num')::bigint, current_database()::text, EXISTS (
			SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = $1 AND c.relname = 'errand_format')`,
		args: []any{string(s.schema)},
		each: func(r row) { serverVersion, s.database, exists = r.int(0), r.text(1), r.bool(2) },
	})
	switch {
	case err != nil:
		return err
	case serverVersion < 140000:
		return fmt.Errorf("pgstore: %s runs PostgreSQL %d; errand needs 14 or later", s.name, serverVersion/10000)
	case !exists && mustExist:
		return fmt.Errorf("pgstore: there is no store in %s; create it with errand migrate", s.name)
	case !exists:
		if err := s.Migrate(ctx); err != nil {
			return err
		}
	}

	var version, oldestReader int64
	err = s.read(ctx, statement{
		sql:  s.schema.expand("SELECT version, oldest_reader, identity FROM @format"),
		each: func(r row) { version, oldestReader, s.identity = r.int(0), r.int(1), r.text(2) },
	})
	switch {
	case hasCode(err, codeNoPrivilege):
		return fmt.Errorf("%w; grant this role USAGE on the schema %s and its sequences, and SELECT, INSERT, UPDATE and DELETE on its tables", err, s.schema)
	case err != nil:
		return err
	case s.identity == "":
		return fmt.Errorf("pgstore: the store in %s is damaged: its table errand_format is empty", s.name)
	case oldestReader > format:
		return fmt.Errorf("pgstore: a newer errand changed %s to format %d; this one knows format %d, so upgrade it", s.name, version, format)
	case version < format && !mustExist:
		return s.Migrate(ctx)
	}
	return nil
}

// Migrate brings the store to the current format, all at once or not at all. Open
// does so too, unless it was given [MustExist].
func (s *Store) Migrate(ctx context.Context) error {
	script, err := MigrationSQL(string(s.schema))
	if err != nil {
		return err
	}
	err = s.write(ctx, statement{sql: script, timeout: migrationTimeout})
	switch {
	case hasCode(err, codeNoPrivilege):
		return fmt.Errorf("%w; this role cannot create or change a store in %s, so have one that can run errand migrate", err, s.name)
	case hasCode(err, codeLockTimeout):
		return fmt.Errorf("%w; an open transaction or a backup holds errand's tables, so run errand migrate once it has ended", err)
	}
	return err
}
