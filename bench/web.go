package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/store"
	"github.com/errand/errand/web"
)

const (
	webToken    = "benchmark"
	webCallers  = 64
	fullStore   = 1_000_000
	webDrain    = 3 * backlogSize // long enough for several refreshes
	pageRefresh = 2 * time.Second
)

func init() {
	g := group{name: "web", order: 60, title: "Dashboard and JSON API", about: `Callers share the process with the handler, over loopback.

- pages: the slowest page or listing, searches included, with 100,000 schedules and 1,000,000 jobs stored: a tenth failed, a tenth succeeded, a tenth scheduled, a tenth in one batch and the rest enqueued. Each is the median of three requests with empty caches.
- failures: with 1,000,000 failed jobs, the slowest of the overview and the pages of failures, while they are first grouped and afterwards. Each is the median of its requests.
- grouping: the time until those groups are first complete.
- watched: a drain of 300,000 jobs, while the overview with its graphs and a job list refresh as in two open tabs.
- http64: 64 callers, each on its own connection, enqueue one job a request.`}
	for _, store := range durableStores {
		g.workloads = append(g.workloads,
			workload{name: "pages", store: store, unit: milliseconds, errand: slowestPage, target: target{bound: 100}},
			workload{name: "failures", store: store, unit: milliseconds, errand: slowestPageOfFailures, target: target{bound: 100}},
			workload{name: "grouping", store: store, unit: milliseconds, errand: firstGrouping},
			workload{name: "watched", store: store, unit: perSecond, errand: drainWatched, against: plainDrain(webDrain), target: target{ratio: 0.95}},
			workload{name: "http64", store: store, unit: perSecond, errand: enqueueOverHTTP, target: target{bound: 10_000}},
		)
	}
	register(g)
}

func (e *errandLibrary) dashboard() *httptest.Server {
	handler, err := web.New(e.client, web.Config{Token: webToken, Logger: slog.New(slog.DiscardHandler)})
	e.t.must(err)
	site := httptest.NewServer(handler)
	e.t.Cleanup(site.Close)
	return site
}

func getPage(ctx context.Context, site *httptest.Server, path string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, site.URL+path, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+webToken)
	response, err := site.Client().Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return expectStatus(path, response, http.StatusOK)
}

func expectStatus(what string, response *http.Response, want int) error {
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != want {
		return fmt.Errorf("%s answered %s: %.300s", what, response.Status, body)
	}
	return err
}

// runOnce gives each of n new jobs one attempt.
func runOnce(t *trial, e *errandLibrary, n int, handle func(args) error) {
	inCalls(n, func(first, end int) { e.enqueueWith(first, end, func(int) errand.Option { return errand.Retries(0) }) })
	server := errand.NewServer(e.client, errand.ServerConfig{Logger: slog.New(slog.DiscardHandler)})
	welcome.Handle(server, func(_ context.Context, a args) error { return handle(a) })
	t.must(server.Drain(t.ctx))
}

// copySchedule stores n schedules like the named one, many to a write.
func copySchedule(t *trial, e *errandLibrary, name string, n int) {
	stored, err := e.client.Store().Records(t.ctx, []string{"schedule/" + name})
	t.must(err)
	inCalls(n, func(first, end int) {
		var change store.Change
		for i := first; i < end; i++ {
			other := fmt.Sprintf("tenant-%06d", i)
			value := bytes.Replace(stored[0].Value, []byte(name), []byte(other), 1)
			change.PutRecords = append(change.PutRecords, store.Record{Key: "schedule/" + other, Value: value, Due: stored[0].Due})
		}
		t.must(e.client.Store().Commit(t.ctx, change))
	})
}

// fill stores jobs in several states, and returns the ID of a batch and of a member.
func fill(t *trial, e *errandLibrary) (batchID, member errand.ID) {
	tenth := t.count(fullStore / 10)
	runOnce(t, e, 2*tenth, func(a args) error {
		if a.UserID%2 == 0 {
			return fmt.Errorf("user %d has no mailbox", a.UserID)
		}
		return nil
	})
	inCalls(tenth, func(first, end int) {
		e.enqueueWith(first, end, func(int) errand.Option { return errand.Delay(time.Hour) })
	})
	batch := errand.NewBatch("import")
	for i := range tenth {
		member = batch.Add(welcome.With(argsFor(i), errand.Queue("imports")))
	}
	batchID, err := e.client.EnqueueBatch(t.ctx, batch)
	t.must(err)
	inCalls(6*tenth, e.enqueueMany)
	t.must(e.client.SetSchedule(t.ctx, errand.Schedule{Name: "digest", Spec: "0 8 * * MON", Request: welcome.With(args{})}))
	copySchedule(t, e, "digest", tenth)
	return batchID, member
}

func slowestPage(t *trial) (slowest float64) {
	e := openErrand(t)
	batch, member := fill(t, e)
	paths := []string{
		"/", "/failures", "/schedules", "/schedule?name=digest", "/queues", "/servers", "/api", "/jobs/" + batch.String(), "/jobs/" + member.String(),
		"/api/v1/overview", "/api/v1/failures", "/api/v1/queues", "/api/v1/throughput?span=month", "/api/v1/bulk/requeue?q=mailbox",
		"/failures?kind=" + kindName, "/kinds", "/kinds?span=month", "/kind?name=" + kindName, "/api/v1/kinds/stats?span=month",
		"/schedules?q=absent", "/schedules?q=tenant", "/schedules?cursor=tenant-05", "/schedules?skipping=true", "/api/v1/schedules?limit=100",
	}
	for _, query := range []string{
		"", "state=failed", "state=succeeded", "state=scheduled", "state=enqueued", "state=running", "queue=imports", "kind=import", "kind=absent",
		"tag=absent", "until=1h", "q=annual", "q=absent", "state=failed&q=mailbox", "state=failed&group=absent", "batch=" + batch.String(), "state=failed&batch=" + batch.String(),
	} {
		paths = append(paths, "/jobs?"+query, "/api/v1/jobs?"+query)
	}
	t.must(getPage(t.ctx, e.dashboard(), "/api/v1/failures")) // the first grouping has workloads of its own
	t.timed(func() {
		for _, path := range paths {
			var times []time.Duration
			for range 3 {
				site, start := e.dashboard(), time.Now()
				t.must(getPage(t.ctx, site, path))
				times = append(times, time.Since(start))
			}
			slowest = max(slowest, medianFor(t, path, times))
		}
	})
	return slowest
}

// medianFor also names a page that takes over half of the time allowed.
func medianFor(t *trial, path string, times []time.Duration) float64 {
	median := percentile(times, 50)
	if median > 50 {
		fmt.Fprintf(t.runner.progress, "\n  %-60s %s ", path, milliseconds.format(median))
	}
	return median
}

func siteOfFailures(t *trial) *httptest.Server {
	e := openErrand(t)
	runOnce(t, e, t.count(fullStore), func(a args) error { return fmt.Errorf("POST /users/%d/mail: status %d", a.UserID, 500+a.UserID%4) })
	return e.dashboard()
}

func firstGrouping(t *trial) float64 {
	site := siteOfFailures(t)
	return percentile([]time.Duration{t.timed(func() { t.must(getPage(t.ctx, site, "/api/v1/failures")) })}, 50)
}

func slowestPageOfFailures(t *trial) (slowest float64) {
	site := siteOfFailures(t)
	measure := func() {
		for _, path := range []string{"/", "/failures", "/failures?kind=" + kindName} {
			var times []time.Duration
			for range 5 {
				start := time.Now()
				t.must(getPage(t.ctx, site, path))
				times = append(times, time.Since(start))
			}
			slowest = max(slowest, medianFor(t, path, times))
		}
	}
	t.timed(func() {
		measure()
		t.must(getPage(t.ctx, site, "/api/v1/failures")) // which answers once they are grouped
		measure()
	})
	return slowest
}

func drainWatched(t *trial) float64 {
	e, n := openErrand(t), t.count(webDrain)
	inCalls(n, e.enqueueMany)
	site := e.dashboard()
	t.background(func(ctx context.Context) error {
		paths := []string{"/", "/jobs", "/api/v1/servers"}
		due := append([]string{"/api/v1/throughput?span=hour", "/api/v1/throughput?span=day", "/api/v1/throughput?span=month"}, paths...)
		for tick := time.Tick(pageRefresh); ; due = paths {
			for _, path := range due {
				if err := getPage(ctx, site, path); err != nil && ctx.Err() == nil {
					return err
				}
			}
			select {
			case <-tick:
			case <-ctx.Done():
				return nil
			}
		}
	})
	return drain(t, e, defaultWorkers, n, 0)
}

// httpLibrary enqueues through the API. Its callers write requests straight to
// their connections, as load tools do, to leave the cores to the server.
type httpLibrary struct {
	*errandLibrary
	idle chan *bufio.ReadWriter
}

func enqueueOverHTTP(t *trial) float64 {
	lib := httpLibrary{openErrand(t), make(chan *bufio.ReadWriter, webCallers)}
	t.must(welcome.Publish(t.ctx, lib.client))
	address := lib.dashboard().Listener.Addr().String()
	for range webCallers {
		conn, err := net.Dial("tcp", address)
		t.must(err)
		t.Cleanup(func() { _ = conn.Close() })
		lib.idle <- bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn))
	}
	return enqueueFrom(webCallers)(t, lib)
}

func (l httpLibrary) enqueue(_ context.Context, i int) error {
	conn := <-l.idle
	defer func() { l.idle <- conn }()
	body, err := json.Marshal(struct {
		Kind string `json:"kind"`
		Args args   `json:"args"`
	}{kindName, argsFor(i)})
	fmt.Fprintf(conn, "POST /api/v1/jobs HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n"+
		"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", webToken, len(body), body)
	if err := errors.Join(err, conn.Flush()); err != nil {
		return err
	}
	response, err := http.ReadResponse(conn.Reader, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return expectStatus("an enqueue", response, http.StatusCreated)
}
