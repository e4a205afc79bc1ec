package pgstore_test

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"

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

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func connect(tb testing.TB, url string) *pgx.Conn {
	tb.Helper()
	conn, err := pgx.Connect(tb.Context(), url)
	must(tb, err)
	tb.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func execute(tb testing.TB, url, sql string) {
	tb.Helper()
	conn := connect(tb, url)
	must(tb, conn.PgConn().Exec(tb.Context(), sql).Close())
	must(tb, conn.Close(tb.Context()))
}

// holdSnapshot keeps a snapshot and a transaction ID until the test ends.
func holdSnapshot(tb testing.TB, url string) {
	tb.Helper()
	_, err := connect(tb, url).Exec(tb.Context(), "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_current_xact_id()")
	must(tb, err)
}

func claim(tb testing.TB, s store.Store, n int, kinds ...string) []store.Job {
	tb.Helper()
	_, claimed, err := s.Exchange(tb.Context(), exchange(nil, n, kinds...))
	must(tb, err)
	return claimed
}

func ids(jobs []store.Job) (ids []store.ID) {
	for _, j := range jobs {
		ids = append(ids, j.ID)
	}
	return ids
}
