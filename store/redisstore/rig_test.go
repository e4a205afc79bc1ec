package redisstore_test

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/redisstore"
	"github.com/errand/errand/store/storetest"
)

const (
	scheduled = store.State(4)
	succeeded = store.FirstEnded
	failed    = store.FirstEnded + 1
)

var (
	mail   = store.Lane{Queue: "default", Kind: "send-welcome"}
	owner  = store.ID{1}
	lastID atomic.Uint64
)

func TestMain(m *testing.M) { testserver.RunTests(m, 8) }

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func wantError(tb testing.TB, err error, text string) {
	tb.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		tb.Fatalf("got the error %v; want one with %q", err, text)
	}
}

func open(tb testing.TB, url string, opts ...redisstore.Option) *redisstore.Store {
	tb.Helper()
	s, err := redisstore.Open(tb.Context(), url, opts...)
	must(tb, err)
	tb.Cleanup(func() { must(tb, s.Close()) })
	return s
}

// connect returns a client with go-redis's defaults.
func connect(tb testing.TB, at testserver.RedisEndpoint) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: at.Addr, Password: at.Password, TLSConfig: at.TLSConfig()})
	tb.Cleanup(func() { must(tb, client.Close()) })
	return client
}

func openClient(tb testing.TB, client redis.UniversalClient) *redisstore.Store {
	tb.Helper()
	s, err := redisstore.OpenClient(tb.Context(), client, redisstore.Prefix(testserver.NewSchema()))
	must(tb, err)
	tb.Cleanup(func() { must(tb, s.Close()) })
	return s
}

// openShared returns a store on the shared server, a client, and how the store's keys start.
func openShared(tb testing.TB) (s *redisstore.Store, client *redis.Client, keys string) {
	server, prefix := testserver.SharedRedis(tb), testserver.NewSchema()
	return open(tb, server.URL, redisstore.Prefix(prefix)), connect(tb, server.RedisEndpoint), "{" + prefix + "}:"
}

func now() store.Time { return store.TimeOf(time.Now()) }

func newJobs(n int, kinds ...string) []store.Job {
	if len(kinds) == 0 {
		kinds = []string{mail.Kind}
	}
	jobs, changed := make([]store.Job, n), now()
	meta, args := []byte("fifteen bytes.."), []byte(`{"user":1234567,"email":"someone@example.com","plan":"team"}`)
	for i := range jobs {
		number := lastID.Add(1)
		lane := store.Lane{Queue: mail.Queue, Kind: kinds[number%uint64(len(kinds))]}
		jobs[i] = store.Job{Lane: lane, State: store.Enqueued, Changed: changed, Meta: meta, Args: args}
		binary.BigEndian.PutUint64(jobs[i].ID[:], number)
	}
	return jobs
}

func numbered(n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint("name-", i))
	}
	return names
}

func insert(tb testing.TB, s store.Store, jobs []store.Job) []store.Job {
	tb.Helper()
	must(tb, s.Insert(tb.Context(), jobs))
	_, err := s.Lanes(tb.Context()) // shelves the inbox, for tests that look at keys
	must(tb, err)
	return jobs
}

func exchange(put []store.Job, n int, kinds ...string) store.Exchange {
	return store.Exchange{Put: put, Want: []store.Want{{Queue: mail.Queue, Kinds: kinds, N: n}}, Owner: owner, Now: now()}
}

func claim(tb testing.TB, s store.Store, n int) []store.Job {
	tb.Helper()
	_, claimed, err := s.Exchange(tb.Context(), exchange(nil, n, mail.Kind))
	must(tb, err)
	return claimed
}

func ended(jobs []store.Job, state store.State) []store.Job {
	changed := now()
	for i := range jobs {
		j := &jobs[i]
		j.State, j.Owner, j.Changed, j.Due, j.Args = state, store.ID{}, changed+store.Time(i), 0, nil
		j.Meta = slices.Concat(j.ID[:], []byte("and the history of one successful attempt..."))
	}
	return jobs
}

// list returns all the pages of l.
func list(tb testing.TB, s store.Store, l storetest.Listing, withArgs bool) (all []store.Job) {
	tb.Helper()
	for page := (store.Page{Limit: 1000, WithArgs: withArgs}); ; {
		jobs, cursor, err := l.Read(tb.Context(), s, page)
		must(tb, err)
		all, page.Cursor = append(all, jobs...), cursor
		if cursor == "" {
			return all
		}
	}
}

func lookUp(tb testing.TB, s store.Store, ids []store.ID) []store.Job {
	tb.Helper()
	jobs, err := s.JobsByID(tb.Context(), ids, false, 0)
	must(tb, err)
	return jobs
}

var everyJob = storetest.Jobs(store.Filter{})

func ids(jobs []store.Job) (ids []store.ID) {
	for _, job := range jobs {
		ids = append(ids, job.ID)
	}
	return ids
}

// eventually polls for something of which Redis gives no signal.
func eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting for %s", what)
		}
	}
}
