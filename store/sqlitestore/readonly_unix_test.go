//go:build linux || darwin

package sqlitestore_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/sqlitestore"
)

func init() {
	roles["meet a read-only file"] = func(ctx context.Context, first *sqlitestore.Store) error {
		path := os.Args[1]
		if err := errors.Join(insertBatch(ctx, first), first.Close(), leaveRoot(path), setModes(path, 0o400)); err != nil {
			return err
		}
		// The first visit leaves read-only -wal and -shm files for the second.
		s, err := sqlitestore.Open(ctx, path)
		if err == nil && s.Close() == nil {
			s, err = sqlitestore.Open(ctx, path)
		}
		if err != nil {
			return err
		}
		defer s.Close()
		err = insertBatch(ctx, s)
		counts, readErr := s.Counts(ctx)
		if err == nil || errors.Is(err, store.ErrUnknown) || !strings.Contains(err.Error(), "must be able to write the file") || len(counts) != 1 {
			return fmt.Errorf("writing: %w; reading: %w", err, readErr)
		}
		if err := setModes(path, 0o600); err != nil {
			return err
		}
		return insertBatch(ctx, s)
	}
}

// leaveRoot hands the file and the process to a user whom file modes bind.
func leaveRoot(path string) error {
	const nobody = 65534
	if os.Getuid() != 0 {
		return nil
	}
	return errors.Join(os.Chown(filepath.Dir(path), nobody, nobody), os.Chown(path, nobody, nobody), syscall.Setuid(nobody))
}

func setModes(path string, mode fs.FileMode) error {
	files, err := filepath.Glob(path + "*")
	for _, file := range files {
		err = errors.Join(err, os.Chmod(file, mode))
	}
	return err
}

// playUnprivileged has a child that may leave root play a role to its end, and returns its store's path.
func playUnprivileged(t *testing.T, role string) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "errand") //nolint:usetesting // another user could not enter a test's own folder
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	path := filepath.Join(dir, "errand.db")
	c := startChildren(t, 1, role, path)[0]
	c.rest()
	must(t, c.Wait())
	return path
}

func TestWritesResumeOnceTheFileIsWritable(t *testing.T) {
	path := playUnprivileged(t, "meet a read-only file")
	wantCount(t, open(t, path), store.Enqueued, 2*batchSize)
}
