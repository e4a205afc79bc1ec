package pgstore_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/pgstore"
)

func TestMain(m *testing.M) { testserver.RunTests(m, 8) }

func open(tb testing.TB, url string, opts ...pgstore.Option) *pgstore.Store {
	tb.Helper()
	s, err := pgstore.Open(tb.Context(), url, opts...)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = s.Close() })
	return s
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

var lastID atomic.Uint64

var mail = store.Lane{Queue: "default", Kind: "send-welcome"}

func newJob(lane store.Lane) store.Job {
	job := store.Job{Lane: lane, State: store.Enqueued, Changed: store.TimeOf(time.Now()), Meta: []byte("fifteen bytes..")}
	n := lastID.Add(1)
	binary.BigEndian.PutUint64(job.ID[:], n)
	job.Args = fmt.Appendf(nil, `{"user":%d,"email":"someone@example.com","plan":"team"}`, n)
	return job
}

func kinds(n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint("kind-", i))
	}
	return names
}

// fill inserts n jobs, size at a time, taking the kinds in turn.
func fill(tb testing.TB, s store.Store, n, size int, kinds ...string) {
	tb.Helper()
	for done := 0; done < n; done += size {
		jobs := make([]store.Job, min(size, n-done))
		for i := range jobs {
			jobs[i] = newJob(store.Lane{Queue: mail.Queue, Kind: kinds[(done+i)%len(kinds)]})
		}
		must(tb, s.Insert(tb.Context(), jobs))
	}
}

func finished(jobs []store.Job) []store.Job {
	now := store.TimeOf(time.Now())
	for i := range jobs {
		j := &jobs[i]
		j.State, j.Owner, j.Changed, j.Args = store.FirstEnded, store.ID{}, now+store.Time(i), nil
		j.Meta = slices.Concat(j.ID[:], []byte("and the history of one successful attempt..."))
	}
	return jobs
}

func exchange(put []store.Job, n int, kinds ...string) store.Exchange {
	return store.Exchange{
		Put: put, Want: []store.Want{{Queue: mail.Queue, Kinds: kinds, N: n}}, Owner: store.ID{1}, Now: store.TimeOf(time.Now()),
	}
}

// drain finishes every job, with two exchanges in flight. It returns how many puts it had to repeat.
func drain(tb testing.TB, s store.Store, workers int, kinds ...string) int64 {
	var group sync.WaitGroup
	var repeated atomic.Int64
	for range 2 {
		group.Go(func() {
			for put := []store.Job(nil); ; {
				refused, claimed, err := s.Exchange(tb.Context(), exchange(put, workers/2, kinds...))
				if err != nil {
					tb.Error(err)
				}
				repeated.Add(int64(len(refused)))
				again := slices.DeleteFunc(put, func(j store.Job) bool { return !slices.Contains(refused, j.ID) })
				put = append(finished(claimed), again...)
				if len(put) == 0 {
					return
				}
			}
		})
	}
	group.Wait()
	return repeated.Load()
}

func wantError(tb testing.TB, err error, says string) {
	tb.Helper()
	if err == nil || !strings.Contains(err.Error(), says) {
		tb.Fatalf("got the error %v; want one that says %q", err, says)
	}
}

func queryOne[T any](tb testing.TB, conn *pgx.Conn, sql string, args ...any) (value T) {
	tb.Helper()
	must(tb, conn.QueryRow(tb.Context(), sql, args...).Scan(&value))
	return value
}

// await polls the server, which sends no signal, until a query returns true.
func await(tb testing.TB, conn *pgx.Conn, sql string, args ...any) {
	tb.Helper()
	for !queryOne[bool](tb, conn, sql, args...) {
		time.Sleep(5 * time.Millisecond)
	}
}

func count(tb testing.TB, s store.Store, state store.State) (n int) {
	tb.Helper()
	counts, err := s.Counts(tb.Context())
	must(tb, err)
	for _, c := range counts {
		if c.State == state {
			n += c.N
		}
	}
	return n
}

func wantCount(tb testing.TB, s store.Store, state store.State, want int) {
	tb.Helper()
	if got := count(tb, s, state); got != want {
		tb.Fatalf("%d jobs are in state %d; want %d", got, state, want)
	}
}
