package sqlitestore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// The reasons for which [Restore] refuses, under [errors.Is].
var (
	ErrInUse     = errors.New("the database is in use; stop every process that has it open")
	ErrBadBackup = errors.New("the backup cannot be used")
)

// Restore replaces the whole database at path with a backup, all or nothing. It
// is safe beside the -wal and -shm files that a crash leaves, and whether the
// database is sound, damaged or missing. What was there is kept beside it, in the
// file that Restore returns, which is "" if there was nothing.
func Restore(ctx context.Context, path, backup string) (kept string, err error) {
	if kept, err = restore(ctx, path, backup); err != nil {
		err = fmt.Errorf("restoring %q from %q: %w", path, backup, err)
		if kept != "" {
			err = fmt.Errorf("%w; the earlier database is in %q", err, kept)
		}
	}
	return kept, err
}

// restore writes through SQLite, under its lock. Swapping files instead would
// leave a process that starts meanwhile with the old file and the new one's log.
func restore(ctx context.Context, path, backup string) (kept string, err error) {
	source, err := checkBackup(ctx, backup, path)
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrBadBackup, err)
	}
	if path, err = realPath(path); err != nil {
		return "", err
	}
	aside := path + ".replaced-" + time.Now().UTC().Format("20060102T150405.000Z")
	err = whileAlone(ctx, path, func(conn *sql.Conn) error {
		var tables int
		if err := conn.QueryRowContext(ctx, "SELECT count(*) FROM sqlite_schema").Scan(&tables); err != nil {
			return err
		}
		if tables > 0 {
			if err := copyTo(ctx, conn, aside); err != nil {
				return err
			}
			kept = aside
		}
		return overwrite(ctx, conn, source)
	})
	if kept != "" || !hasCode(err, sqlite3.SQLITE_CORRUPT) && !hasCode(err, sqlite3.SQLITE_NOTADB) {
		return kept, err
	}
	// SQLite cannot copy a damaged database, so its files are moved.
	for _, suffix := range []string{"-wal", "-journal", ""} {
		if err := os.Rename(path+suffix, aside+suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	return aside, whileAlone(ctx, path, func(conn *sql.Conn) error { return overwrite(ctx, conn, source) })
}

// realPath follows links, since SQLite keeps its log beside the file itself.
func realPath(path string) (string, error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	return filepath.Abs(path)
}

// checkBackup reads the whole backup, and returns a URI that opens it read-only.
func checkBackup(ctx context.Context, backup, target string) (uri string, err error) {
	info, err := os.Stat(backup)
	if err != nil {
		return "", err
	}
	if other, err := os.Stat(target); err == nil && os.SameFile(info, other) {
		return "", errors.New("it is the store itself")
	}
	if uri, err = prepareFile(ctx, backup, true); err != nil {
		return "", err
	}
	uri += "?mode=ro"
	return uri, withConn(ctx, uri, func(conn *sql.Conn) error {
		var verdict string
		var isStore bool
		switch err := conn.QueryRowContext(ctx, `SELECT (SELECT * FROM pragma_integrity_check LIMIT 1),
			EXISTS (SELECT 1 FROM sqlite_schema WHERE name = 'errand_store')`).Scan(&verdict, &isStore); {
		case err != nil:
			return err
		case verdict != "ok":
			return fmt.Errorf("it is damaged: %s", verdict)
		case !isStore:
			return errors.New("it holds no errand store")
		}
		return nil
	})
}

// whileAlone lends fn the only connection to a database, which it creates if need be.
// Every open connection to a database in WAL mode holds a lock that rules this out.
func whileAlone(ctx context.Context, path string, fn func(*sql.Conn) error) error {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := create(ctx, path); err != nil {
			return err
		}
	}
	err := withConn(ctx, fileURI(path)+"?mode=rw", func(conn *sql.Conn) error {
		if _, err := conn.ExecContext(ctx, `PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK;
			PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON`); err != nil {
			return err
		}
		// This connection uses no -shm file, and would leave an old one there.
		if err := os.Remove(path + "-shm"); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return fn(conn)
	})
	if busy(err) {
		return ErrInUse
	}
	return err
}

func withConn(ctx context.Context, uri string, fn func(*sql.Conn) error) error {
	connector, err := sqlite.NewConnector(uri)
	if err != nil {
		return err
	}
	db := sql.OpenDB(connector)
	conn, err := db.Conn(ctx)
	if err != nil {
		return errors.Join(err, db.Close())
	}
	return errors.Join(fn(conn), conn.Close(), db.Close())
}

// overwrite leaves WAL mode while it works, because that mode fixes the page size.
func overwrite(ctx context.Context, conn *sql.Conn, source string) error {
	var mode string
	if err := conn.QueryRowContext(ctx, "PRAGMA journal_mode").Scan(&mode); err != nil {
		return err
	}
	if _, err := conn.ExecContext(ctx, "PRAGMA journal_mode = DELETE"); err != nil {
		return err
	}
	err := conn.Raw(func(raw any) error { return copyPages(ctx, raw.(restorer), source) })
	// The backup's pages bring its mode along. Switching to DELETE first removes the journal.
	_, modeErr := conn.ExecContext(context.WithoutCancel(ctx), "PRAGMA journal_mode = DELETE; PRAGMA journal_mode = "+mode)
	return errors.Join(err, modeErr)
}

// restorer is the driver's connection.
type restorer interface {
	NewRestore(source string) (*sqlite.Backup, error)
}

// copyPages is one transaction, which Finish rolls back unless every page was copied.
func copyPages(ctx context.Context, conn restorer, source string) error {
	const pagesAtOnce = 1000
	pages, err := conn.NewRestore(source)
	if err != nil {
		return err
	}
	for more := true; more && err == nil; {
		err = ctx.Err()
		if err == nil {
			more, err = pages.Step(pagesAtOnce)
		}
	}
	return cmp.Or(err, pages.Finish())
}

// hasCode reports whether err is SQLite's, with the given primary result code.
func hasCode(err error, code int) bool {
	failure, ok := errors.AsType[*sqlite.Error](err)
	return ok && failure.Code()&0xff == code
}
