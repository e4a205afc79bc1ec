package sqlitedb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"

	"github.com/errand/errand/store/internal/upkeep"
)

// migrations[n] takes a store from format n to n+1. A migration that older code
// cannot work with also raises errand_store.oldest_format.
var migrations = [][]string{{
	`CREATE TABLE errand_store (
		format         INTEGER NOT NULL,
		oldest_format  INTEGER NOT NULL, -- of the code that may use this store
		identity       TEXT NOT NULL,
		record_version INTEGER NOT NULL  -- the last one given out
	) STRICT`,
	`INSERT INTO errand_store VALUES (1, 1, hex(randomblob(16)), 0)`,

	`CREATE TABLE errand_lanes (
		lane  INTEGER PRIMARY KEY,
		queue TEXT NOT NULL,
		kind  TEXT NOT NULL,
		UNIQUE (queue, kind)
	) STRICT`,
	`CREATE TABLE errand_counts (
		state INTEGER NOT NULL,
		lane  INTEGER NOT NULL,
		n     INTEGER NOT NULL,
		PRIMARY KEY (state, lane)
	) STRICT, WITHOUT ROWID`,

	`CREATE TABLE errand_jobs (
		seq      INTEGER PRIMARY KEY,
		id       BLOB NOT NULL,
		lane     INTEGER NOT NULL,
		state    INTEGER NOT NULL,
		rank     INTEGER NOT NULL, -- minus the priority while enqueued, else 0
		changed  INTEGER NOT NULL,
		due      INTEGER NOT NULL,
		priority INTEGER NOT NULL,
		version  INTEGER NOT NULL,
		claims   INTEGER NOT NULL,
		owner    BLOB,
		labels   TEXT,             -- one a line
		args     BLOB,             -- null if in errand_args
		meta     BLOB
	) STRICT`,
	`CREATE UNIQUE INDEX errand_jobs_id ON errand_jobs (id)`,
	`CREATE INDEX errand_jobs_order ON errand_jobs (state, lane, rank, changed)`,
	`CREATE INDEX errand_jobs_due ON errand_jobs (due) WHERE due != 0`,
	`CREATE TABLE errand_args (id BLOB PRIMARY KEY, args BLOB NOT NULL) STRICT`,
	`CREATE TABLE errand_labels (
		label TEXT NOT NULL,
		id    BLOB NOT NULL,
		PRIMARY KEY (label, id)
	) STRICT, WITHOUT ROWID`,

	`CREATE TABLE errand_records (
		key     BLOB PRIMARY KEY,
		version INTEGER NOT NULL,
		due     INTEGER NOT NULL,
		value   BLOB
	) STRICT`,
	`CREATE INDEX errand_records_due ON errand_records (due) WHERE due != 0`,
}}

// open writes nothing until it knows that the database is one that it may use.
func (d *database) open(ctx context.Context, o options) error {
	var format int
	err := d.read(ctx, func(s *session) (err error) {
		if d.file, err = s.file(); err != nil {
			return err
		}
		d.wal.task = upkeep.New(d.name(), "emptying the write-ahead log")
		if format, err = s.format(); err == nil && format == 0 && o.mustExist {
			return errors.New("the database holds no errand store")
		}
		return err
	})
	if err == nil && o.dedicated {
		err = d.use(ctx, d.writer, func(c *conn) error {
			var mode string
			return c.raw.QueryRowContext(ctx, "PRAGMA main.journal_mode = WAL").Scan(&mode)
		})
	}
	if err == nil && format < len(migrations) {
		err = d.write(ctx, (*session).migrate)
	}
	if err != nil {
		return err
	}
	return d.read(ctx, func(s *session) (err error) {
		if d.identity, err = s.identity(); err != nil {
			return err
		}
		// errand doctor has a driver of its own, so only the log can report on this one.
		warning, err := s.driverWarning()
		if warning != "" {
			slog.Warn("errand: "+warning, "store", d.name())
		}
		return err
	})
}

// format returns the store's format, or 0 if there is no store.
func (s *session) format() (int, error) {
	var tables, format, oldest int
	if err := s.row(`SELECT count(*) FROM sqlite_schema WHERE name = 'errand_store'`, nil, &tables); err != nil || tables == 0 {
		return 0, err
	}
	if err := s.row(`SELECT format, oldest_format FROM errand_store`, nil, &format, &oldest); err != nil {
		return 0, fmt.Errorf("reading the table errand_store: %w", err)
	}
	if oldest > len(migrations) {
		return 0, fmt.Errorf("a newer errand changed this store to format %d, and this one knows formats up to %d: upgrade errand",
			format, len(migrations))
	}
	return format, nil
}

// migrate reads the format again, as another process may have been quicker.
func (s *session) migrate() error {
	format, err := s.format()
	if err != nil || format >= len(migrations) {
		return err
	}
	for _, steps := range migrations[format:] {
		for _, step := range steps {
			if err := s.exec(step); err != nil {
				return err
			}
		}
	}
	return s.exec(`UPDATE errand_store SET format = ?`, len(migrations))
}

func (s *session) identity() (identity string, err error) {
	err = s.row(`SELECT identity FROM errand_store`, nil, &identity)
	return identity, err
}

// file returns the path of the main database, without taking a lock.
func (s *session) file() (string, error) {
	var number int
	var name string
	var file sql.NullString
	err := s.row("PRAGMA database_list", nil, &number, &name, &file)
	return file.String, err
}
