package cli

import (
	"path/filepath"
	"testing"

	"github.com/errand/errand/store/sqlitestore"
)

func TestDoctorFindsAHeldWriteLock(t *testing.T) {
	t.Parallel()
	s, err := sqlitestore.Open(t.Context(), filepath.Join(t.TempDir(), "errand.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if isLocked(t.Context(), s) {
		t.Error("an idle file counts as locked")
	}
	tx, err := s.DB().BeginTx(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer tx.Rollback() //nolint:errcheck // it has written nothing
	if !isLocked(t.Context(), s) {
		t.Error("the lock was not found")
	}
}
