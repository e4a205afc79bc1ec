package azurequeue

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue/v2"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue/v2/queueerror"

	"github.com/errand/errand"
	"github.com/errand/errand/host"
	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/store/memstore"
)

func TestMain(m *testing.M) {
	if os.Getenv(childStore) != "" {
		runChild()
	}
	testserver.RunTests(m, 2) // More would overload the one Azurite that they share.
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func encode(content string) string { return base64.StdEncoding.EncodeToString([]byte(content)) }

type fixedToken string

func (f fixedToken) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{Token: string(f), ExpiresOn: time.Now().Add(time.Hour)}, nil
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// A rig is a store, a server that has not started, and the name of a queue that does not exist yet.
type rig struct {
	*testing.T
	azurite *testserver.Azurite
	config  Config
	client  *errand.Client
	server  *errand.Server
	log     *logBuffer
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{T: t, azurite: testserver.SharedAzurite(t), log: &logBuffer{}}
	r.config = Config{Queue: strings.ToLower(rand.Text()), Connection: r.azurite.Connection(), MaxPoll: 50 * time.Millisecond}
	r.use(errand.NewClient(memstore.New()))
	t.Cleanup(func() {
		if log := r.log.String(); t.Failed() || strings.Contains(log, r.azurite.Key) || strings.Contains(log, "hush") {
			t.Errorf("the log, which must hold no secret:\n%s", log)
		}
	})
	return r
}

// use gives the rig a new server.
func (r *rig) use(client *errand.Client) {
	r.client, r.server = client, errand.NewServer(client, errand.ServerConfig{})
}

func (r *rig) must(t *Trigger, err error) *Trigger {
	r.Helper()
	check(r.T, err)
	return t
}

// start runs the server and the triggers until stop is called or the test ends.
func (r *rig) start(triggers ...*Trigger) (stop func()) {
	h := host.New()
	h.Logger = slog.New(slog.NewTextHandler(r.log, nil))
	h.Add("jobs", r.server)
	for _, t := range triggers {
		h.Add(t.queue.address, t)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- h.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		check(r.T, <-done)
	})
	r.Cleanup(stop)
	return stop
}

func (r *rig) until(what string, done func() bool) {
	r.Helper()
	for tick, giveUp := time.Tick(20*time.Millisecond), time.After(3*time.Minute); !done(); {
		select {
		case <-tick:
		case <-giveUp:
			r.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (r *rig) untilUnready(t *Trigger, reason string) {
	r.Helper()
	r.until("the reason "+reason, func() bool {
		err := t.Ready(r.Context())
		return err != nil && strings.Contains(err.Error(), reason)
	})
}

func (r *rig) untilReady(t *Trigger) {
	r.Helper()
	r.until("readiness", func() bool { return t.Ready(r.Context()) == nil })
}

// queue returns the official client of the rig's queue, with a suffix to its name.
func (r *rig) queue(suffix string) *azqueue.QueueClient {
	q, err := azqueue.NewQueueClientFromConnectionString(r.azurite.Connection(), r.config.Queue+suffix, nil)
	check(r.T, err)
	return q
}

// send creates the queue first.
func (r *rig) send(texts ...string) {
	r.Helper()
	q := r.queue("")
	_, err := q.Create(r.Context(), nil)
	check(r.T, err)
	for _, text := range texts {
		_, err := q.EnqueueMessage(r.Context(), text, nil)
		check(r.T, err)
	}
}

// length counts hidden messages too. It is -1 if there is no such queue.
func (r *rig) length() int {
	r.Helper()
	properties, err := r.queue("").GetProperties(r.Context(), nil)
	if queueerror.HasCode(err, queueerror.QueueNotFound) {
		return -1
	}
	check(r.T, err)
	return int(*properties.ApproximateMessagesCount)
}

// settle waits until the queue is empty and every job has ended.
func (r *rig) settle() {
	r.Helper()
	r.until("the end of the work", func() bool {
		return r.length() == 0 && !slices.ContainsFunc(r.counts(), func(c errand.Count) bool { return !c.State.Final() })
	})
}

func (r *rig) counts() errand.Counts {
	r.Helper()
	counts, err := r.client.Counts(r.Context())
	check(r.T, err)
	return counts
}

// jobs returns those whose kind begins with prefix, once there are known to be n.
func (r *rig) jobs(n int, prefix string, state errand.State) []*errand.Job {
	r.Helper()
	page, err := r.client.Find(r.Context(), errand.Filter{States: []errand.State{state}, Limit: 10_000})
	check(r.T, err)
	jobs := slices.DeleteFunc(page.Jobs, func(j *errand.Job) bool { return !strings.HasPrefix(j.Kind, prefix) })
	if len(jobs) != n {
		r.Fatalf("%d jobs of %s are %s, want %d; the store has %v", len(jobs), prefix, state, n, r.counts())
	}
	return jobs
}

func (r *rig) expectPoison(want ...string) {
	r.Helper()
	peeked, err := r.queue(poisonSuffix).PeekMessages(r.Context(), &azqueue.PeekMessagesOptions{NumberOfMessages: new(int32(maxFetch))})
	check(r.T, err)
	var got []string
	for _, m := range peeked.Messages {
		got = append(got, valueOf(m.MessageText))
		if m.ExpirationTime.Year() != 9999 {
			r.Errorf("a poison message expires at %v", m.ExpirationTime)
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		r.Errorf("the poison queue has %.100q, want %.100q", got, want)
	}
}

var atOnce = errand.Backoff(0, 0)

// echo defines and handles a kind whose result is its arguments.
func echo[T any](r *rig, options ...errand.Option) *errand.Kind[T] {
	kind := errand.Define[T]("echo", options...)
	kind.Handle(r.server, errand.SetResult[T])
	return kind
}
