package teststore

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/anystore"
)

// Backend is a sort of store.
type Backend struct {
	Name string
	// NewURL returns the URL of a fresh, empty store. A package that uses
	// PostgreSQL or Redis calls testserver.RunTests in its TestMain.
	NewURL func(testing.TB) string
}

// These are the back ends.
var (
	Memory   = Backend{"memory", func(testing.TB) string { return "memory:" }}
	SQLite   = Backend{"sqlite", func(tb testing.TB) string { return filepath.Join(tb.TempDir(), "errand.db") }}
	Postgres = Backend{"postgres", func(tb testing.TB) string { return testserver.SharedPostgres(tb).StoreURL() }}
	Redis    = Backend{"redis", func(tb testing.TB) string { return testserver.SharedRedis(tb).StoreURL() }}

	// Durable lists those that several processes can share.
	Durable = []Backend{SQLite, Postgres, Redis}
	All     = []Backend{Memory, SQLite, Postgres, Redis}
)

// Open opens a store until the test's end.
func Open(tb testing.TB, url string) store.Store {
	tb.Helper()
	s, err := anystore.Open(context.WithoutCancel(tb.Context()), url)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = s.Close() })
	return s
}

// Each runs test once for each back end, in parallel, with a fresh store's URL.
func Each(t *testing.T, backends []Backend, test func(t *testing.T, url string)) {
	t.Helper()
	for _, b := range backends {
		t.Run(b.Name, func(t *testing.T) {
			t.Parallel()
			test(t, b.NewURL(t))
		})
	}
}
