package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Backup writes a compact copy of the whole database, as it is at one moment,
// to a new file at path. Writers carry on meanwhile. The file appears only
// once it is complete, and is for its owner only.
func (s *Store) Backup(ctx context.Context, path string) error {
	if err := copyTo(ctx, s.program, path); err != nil {
		return fmt.Errorf("backing up to %q: %w", path, err)
	}
	return nil
}

// preparer is a pool or one of its connections.
type preparer interface {
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
}

func copyTo(ctx context.Context, db preparer, path string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	for _, suffix := range []string{"-journal", "-wal", "-shm"} {
		if strings.HasSuffix(path, suffix) {
			return fmt.Errorf("SQLite takes a name that ends in %s for a file of its own, and may delete it", suffix)
		}
	}
	// SQLite would apply another database's leftover journal to the copy.
	for _, name := range []string{path, path + "-wal", path + "-journal"} {
		if _, err := os.Lstat(name); err == nil {
			return fmt.Errorf("%q: %w", name, fs.ErrExist)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	partial, err := privateFileBeside(path)
	if err != nil {
		return err
	}
	defer os.Remove(partial)
	// The copy is synced as db's commits are. The statement is prepared, because
	// the store's writes would pause for as long as a direct Exec runs.
	vacuum, err := db.PrepareContext(ctx, "VACUUM INTO ?")
	if err != nil {
		return err
	}
	defer vacuum.Close()
	if _, err := vacuum.ExecContext(ctx, fileURI(partial)); err != nil {
		return err
	}
	if err := os.Rename(partial, path); err != nil {
		return err
	}
	syncFolder(filepath.Dir(path))
	return nil
}

// syncFolder makes a new name durable. Like SQLite, it ignores the systems that refuse.
func syncFolder(path string) {
	if folder, err := os.Open(path); err == nil {
		_ = folder.Sync()
		_ = folder.Close()
	}
}
