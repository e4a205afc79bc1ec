package pgstore_test

import (
	"testing"

	"github.com/errand/errand/internal/testserver"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/pgstore"
	"github.com/errand/errand/store/storetest"
)

func TestMain(m *testing.M) {
	defer testserver.StopShared()
	m.Run()
}

func open(tb testing.TB, url string, opts ...pgstore.Option) *pgstore.Store {
	tb.Helper()
	s, err := pgstore.Open(tb.Context(), url, opts...)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = s.Close() })
	return s
}

func TestContract(t *testing.T) {
	pg := testserver.SharedPostgres(t)
	storetest.Run(t, func(t *testing.T) store.Store { return open(t, pg.StoreURL()) })
}
