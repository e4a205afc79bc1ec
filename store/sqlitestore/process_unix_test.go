//go:build linux || darwin

package sqlitestore_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/sqlitestore"
)

func init() {
	roles["run out of room"] = func(ctx context.Context, s *sqlitestore.Store) error {
		var room syscall.Rlimit
		err := syscall.Getrlimit(syscall.RLIMIT_FSIZE, &room)
		if err := errors.Join(err, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 256 << 10, Max: room.Max})); err != nil {
			return err
		}
		for err == nil {
			err = insertBatch(ctx, s)
		}
		if _, readErr := s.Counts(ctx); readErr != nil || !errors.Is(err, store.ErrUnknown) || !strings.Contains(err.Error(), "file size limit") {
			return fmt.Errorf("writing: %w; reading: %w", err, readErr)
		}
		if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &room); err != nil {
			return err
		}
		return insertBatch(ctx, s)
	}
}

func TestWritesResumeAfterAnIOError(t *testing.T) {
	path := newPath(t)
	c := startChildren(t, 1, "run out of room", path)[0]
	commits := len(c.rest())
	must(t, c.Wait())
	s := open(t, path)
	wantIntact(t, s)
	wantCount(t, s, store.Enqueued, commits*batchSize)
}
