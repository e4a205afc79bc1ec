package web_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/script"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/memstore"
	"github.com/errand/errand/web"
)

func TestMain(m *testing.M) { testserver.RunTests(m, 8) }

const (
	adminToken  = "the-admin-token"
	viewerToken = "the-viewer-token"
	secret      = "hunter2-hunter2"
)

type order struct {
	ID   int64  `json:"id"`
	Note string `json:"note,omitzero"`
	Fail string `json:"fail,omitzero"`
	Key  string `json:"key,omitzero" errand:"secret"`
}

var (
	ship  = errand.Define[order]("ship", errand.Queue("parcels"), errand.Retries(0))
	idle  = errand.Define[order]("idle") // has no handler
	quiet = slog.New(slog.DiscardHandler)
)

func shipOrder(ctx context.Context, o order) error {
	errand.Logger(ctx).Info("shipping " + o.Note)
	errand.SetProgress(ctx, 1, 2, o.Note)
	if o.Fail != "" {
		return errors.New(o.Fail)
	}
	return errand.SetResult(ctx, o.ID)
}

type rig struct {
	*testing.T
	client  *errand.Client
	handler http.Handler
}

func newRig(t *testing.T) *rig { return rigOn(t, memstore.New()) }

func rigOn(t *testing.T, s store.Store) *rig {
	r := &rig{T: t, client: errand.NewClient(s)}
	r.configure(web.Config{Token: adminToken, ViewerToken: viewerToken, Scripts: script.NewClient(r.client), Logger: quiet})
	r.check(ship.Publish(t.Context(), r.client))
	return r
}

func (r *rig) configure(config web.Config) {
	handler, err := web.New(r.client, config)
	r.check(err)
	r.handler = handler
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) enqueue(requests ...errand.Request) errand.ID {
	r.Helper()
	ids, err := r.client.EnqueueMany(r.Context(), requests)
	r.check(err)
	return ids[0]
}

func (r *rig) repeat(n int, request errand.Request) {
	r.enqueue(slices.Repeat([]errand.Request{request}, n)...)
}

func (r *rig) server(schedules ...errand.Schedule) *errand.Server {
	server := errand.NewServer(r.client, errand.ServerConfig{Name: "packer", Logger: quiet, Lease: time.Minute, Schedules: schedules})
	ship.Handle(server, shipOrder)
	return server
}

func (r *rig) drain() { r.check(r.server().Drain(r.Context())) }

// serve runs a server until the test's end.
func (r *rig) serve(schedules ...errand.Schedule) {
	server, done := r.server(schedules...), make(chan error)
	r.check(server.Start(r.Context()))
	go func() { done <- server.Run(r.Context()) }()
	r.Cleanup(func() { r.check(<-done) })
}

func (r *rig) job(id errand.ID) *errand.Job {
	r.Helper()
	j, err := r.client.Job(r.Context(), id)
	r.check(err)
	return j
}

func (r *rig) count(states ...errand.State) int {
	counts, err := r.client.Counts(r.Context())
	r.check(err)
	return counts.Total(states...)
}

type reply struct {
	t      *testing.T
	route  string
	status int
	header http.Header
	body   string
}

// call sends "METHOD /path" as the admin. Headers are pairs of a name and a value.
func (r *rig) call(route, body string, headers ...string) reply {
	method, target, _ := strings.Cut(route, " ")
	request := httptest.NewRequestWithContext(r.Context(), method, target, strings.NewReader(body))
	request.RemoteAddr = "127.0.0.1:5000"
	request.Header.Set("Authorization", "Bearer "+adminToken)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	w := httptest.NewRecorder()
	r.handler.ServeHTTP(w, request)
	return reply{r.T, route, w.Code, w.Header(), w.Body.String()}
}

func (r *rig) get(path string) reply {
	r.Helper()
	return r.call("GET "+path, "").is(http.StatusOK)
}

func fetch(t *testing.T, client *http.Client, method, url string) reply {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	response, err := client.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return reply{t, response.Request.URL.String(), response.StatusCode, response.Header, string(body)}
}

func (r reply) is(status int) reply {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("%.200s answered %d, want %d: %.600s", r.route, r.status, status, r.body)
	}
	return r
}

func (r reply) has(texts ...string) reply {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.body, text) {
			r.t.Errorf("%.200s lacks %q in: %.600s", r.route, text, r.body[max(0, strings.Index(r.body, "<main")):])
		}
	}
	return r
}

func (r reply) lacks(texts ...string) reply {
	r.t.Helper()
	for _, text := range texts {
		if i := strings.Index(r.body, text); i >= 0 {
			r.t.Errorf("%.200s has %q in: %.200q", r.route, text, r.body[max(0, i-80):])
		}
	}
	return r
}

// answer has the fields of all the API's answers that the tests read.
type answer struct {
	ID, Cursor, Detail string
	Duplicate, Capped  bool
	Count              int
	Jobs               []struct{ ID errand.ID }
	Groups             []struct {
		ID    string
		Count int
	}
}

func decode[T any](r reply) (v T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.body), &v); err != nil {
		r.t.Fatalf("%s: %v in %.600s", r.route, err, r.body)
	}
	return v
}

func (r reply) id() errand.ID { return decode[struct{ ID errand.ID }](r).ID }

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
