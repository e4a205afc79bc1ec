package sqlitestore_test

import (
	"path/filepath"
	"testing"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/sqlitestore"
	"github.com/errand/errand/store/storetest"
)

func TestContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store {
		s, err := sqlitestore.Open(t.Context(), filepath.Join(t.TempDir(), "e.db"))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { s.Close() })
		return s
	})
}
