//go:build linux || darwin

package sqlitestore_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/errand/errand/store/sqlitestore"
)

func init() {
	roles["meet an unreadable file"] = func(ctx context.Context, first *sqlitestore.Store) error {
		path := os.Args[1]
		if err := errors.Join(first.Close(), leaveRoot(path), setModes(path, 0)); err != nil {
			return err
		}
		_, err := sqlitestore.Open(ctx, path)
		if !errors.Is(err, fs.ErrPermission) || !strings.Contains(err.Error(), path+": permission denied; the file must belong") {
			return fmt.Errorf("got %w", err)
		}
		return nil
	}
}

func TestAnUnreadableFileIsExplained(t *testing.T) {
	playUnprivileged(t, "meet an unreadable file")
}
