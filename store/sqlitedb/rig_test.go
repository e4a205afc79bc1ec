package sqlitedb

import (
	"database/sql"
	"encoding/binary"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"
	_ "modernc.org/sqlite"

	"github.com/errand/errand/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const wal = "?_pragma=journal_mode(WAL)"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want one with %q", err, text)
	}
}

func newPath(t *testing.T) string { return filepath.Join(t.TempDir(), "app.db") }

// newPool has no busy timeout. With maxConns of 0 it has no limit.
func newPool(t *testing.T, dsn string, maxConns int) *sql.DB {
	db, err := sql.Open("sqlite", dsn)
	must(t, err)
	db.SetMaxOpenConns(maxConns)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

func open(t *testing.T, db *sql.DB, opts ...Option) *Store {
	t.Helper()
	s, err := Open(t.Context(), db, opts...)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

type querier interface {
	Exec(query string, args ...any) (sql.Result, error)
	QueryRow(query string, args ...any) *sql.Row
}

func run(t *testing.T, q querier, text string) {
	t.Helper()
	_, err := q.Exec(text)
	must(t, err)
}

func wantAnswer(t *testing.T, q querier, query, want string) {
	t.Helper()
	var got string
	must(t, q.QueryRow(query).Scan(&got))
	if got != want {
		t.Fatalf("%s gave %s, want %s", query, got, want)
	}
}

var lastID atomic.Uint64

func newJobs(n int) []store.Job {
	jobs := make([]store.Job, n)
	for i := range jobs {
		jobs[i] = store.Job{
			Lane: store.Lane{Queue: "q", Kind: "k"}, State: store.Enqueued, Changed: 1, Args: []byte("{}"), Meta: []byte{1},
		}
		binary.BigEndian.PutUint64(jobs[i].ID[8:], lastID.Add(1))
	}
	return jobs
}

func wantJobs(t *testing.T, s store.Store, want int) {
	t.Helper()
	jobs, _, err := s.Jobs(t.Context(), store.Filter{}, store.Page{Limit: want + 1})
	must(t, err)
	counts, err := s.Counts(t.Context())
	must(t, err)
	counted := 0
	for _, c := range counts {
		counted += c.N
	}
	if len(jobs) != want || counted != want {
		t.Fatalf("the store lists %d jobs and counts %d, want %d", len(jobs), counted, want)
	}
}
