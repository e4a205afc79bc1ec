package sqlitestore_test

import (
	"context"
	"encoding/binary"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/sqlitestore"
)

const done = store.FirstEnded

var (
	lane     = store.Lane{Queue: "default", Kind: "send-welcome"}
	server   = store.ID{0: 1, 15: 1}
	args     = []byte(`{"UserID":1234567,"Email":"someone@example.com","Plan":"pro"}`)
	longMeta = make([]byte, 60)
	lastID   atomic.Uint64
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func newPath(tb testing.TB) string { return filepath.Join(tb.TempDir(), "errand.db") }

func open(tb testing.TB, path string) *sqlitestore.Store {
	tb.Helper()
	s, err := sqlitestore.Open(tb.Context(), path)
	must(tb, err)
	tb.Cleanup(func() { must(tb, s.Close()) })
	return s
}

// newJobs returns Enqueued jobs whose IDs no other process makes.
func newJobs(n int) []store.Job {
	jobs := make([]store.Job, n)
	now := store.TimeOf(time.Now())
	for i := range jobs {
		jobs[i] = store.Job{Lane: lane, State: store.Enqueued, Changed: now, Args: args, Meta: longMeta[:15]}
		binary.BigEndian.PutUint64(jobs[i].ID[:], uint64(pid))
		binary.BigEndian.PutUint64(jobs[i].ID[8:], lastID.Add(1))
	}
	return jobs
}

var pid = os.Getpid()

// finishAndClaim is one exchange of a server.
func finishAndClaim(ctx context.Context, s store.Store, running []store.Job, n int, kinds ...string) ([]store.Job, error) {
	now := store.TimeOf(time.Now())
	for i := range running {
		j := &running[i]
		j.State, j.Owner, j.Changed, j.Args, j.Meta = done, store.ID{}, now, nil, longMeta
	}
	refused, claimed, err := s.Exchange(ctx, store.Exchange{
		Put: running, Want: []store.Want{{Queue: lane.Queue, Kinds: kinds, N: n}}, Owner: server, Now: now,
	})
	if len(refused) > 0 {
		return nil, store.ErrConflict
	}
	return claimed, err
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
