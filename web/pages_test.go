package web_test

import (
	"context"
	"encoding/json"
	"html"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/intercept"
	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/internal/dev/teststore"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/memstore"
)

var linkPattern = regexp.MustCompile(`<(?:a|link|script) [^>]*?(?:href|src)="([^"]*)`)

func linksOf(page reply) (links []string) {
	for _, match := range linkPattern.FindAllStringSubmatch(page.body, -1) {
		link, _, _ := strings.Cut(html.UnescapeString(match[1]), "#")
		links = append(links, strings.TrimPrefix(link, "./"))
	}
	return links
}

// crawl follows links from the overview, and fails at one that is broken or leads
// elsewhere. Of the job list it takes only the views with one filter at most.
func (r *rig) crawl() map[string]reply {
	pages := map[string]reply{}
	for todo := []string{""}; len(todo) > 0; todo = todo[1:] {
		path := "/" + todo[0]
		if _, seen := pages[path]; seen || strings.HasPrefix(path, "/assets/") || strings.HasPrefix(path, "/jobs?") && strings.Contains(path, "&") {
			continue
		}
		pages[path] = r.get(path)
		if strings.HasPrefix(pages[path].header.Get("Content-Type"), "text/html") {
			todo = append(todo, linksOf(pages[path])...)
		}
	}
	return pages
}

func TestEmptyStore(t *testing.T) {
	pages := newRig(t).crawl()
	for path, text := range map[string]string{
		"/": "No server is running", "/jobs": "No jobs yet", "/jobs?state=failed": "No job is failed", "/failures": "Nothing has failed",
		"/schedules": "No schedules", "/scripts": "No scripts", "/queues": "No queues yet", "/servers": "No server is running", "/api": "idempotency_key",
	} {
		equal(t, path+" has "+text, strings.Contains(pages[path].body, text), true)
	}
}

func TestUsersTextStaysText(t *testing.T) {
	const markup = `"'><img src=x onerror=alert(1)>{{.}}`
	const nasty = markup + "\x1b[31m\x00\u202e"
	r := newRig(t)
	kind := errand.Define[order](markup, errand.Queue(markup), errand.Tags(markup), errand.Retries(0))
	request := kind.With(order{Note: nasty, Fail: nasty + "\xc2\x85", Key: secret}, errand.Header("h", markup))
	batch := errand.NewBatch(markup)
	member := batch.Add(request)
	batch.Add(idle.With(order{Key: secret}, errand.AfterEnd(member)))
	_, err := r.client.EnqueueBatch(t.Context(), batch)
	r.check(err)
	r.check(r.client.ActingAs(markup).SetSchedule(t.Context(), errand.Schedule{Name: markup, Spec: "@every 99h", Request: request}))
	server := errand.NewServer(r.client, errand.ServerConfig{Name: markup, Logger: quiet, Lease: time.Minute})
	kind.Handle(server, shipOrder)
	r.check(server.Drain(t.Context()))
	r.check(r.client.ActingAs(markup).PauseQueue(t.Context(), markup))

	pages := r.crawl()
	for _, page := range pages {
		page.lacks(secret, "\x1b", "\x00")
		if strings.HasPrefix(page.header.Get("Content-Type"), "text/html") {
			page.lacks("<img", `"'>`, "\u202e", "\u0085", "ZgotmplZ")
		}
	}
	pages["/jobs/"+member.String()].has("&lt;img src=x", "␛[31m␀", `\u202e`, "********")
	r.get("/api/v1/jobs").lacks(secret)
	r.get("/api/v1/schedules").lacks(secret)
	r.get("/jobs?q=%22%3E%3Cimg&group=%3Cimg").lacks("<img")
}

func TestHugeValuesAreCut(t *testing.T) {
	r := newRig(t)
	raw := errand.Define[json.RawMessage]("raw")
	r.enqueue(
		ship.With(order{Note: strings.Repeat("<", 400_000), Fail: strings.Repeat("é", 200_000)}),
		raw.With(json.RawMessage(strings.Repeat("[", 9000)+strings.Repeat("]", 9000))),
		raw.With(json.RawMessage("["+strings.Repeat("1,", 100_000)+"1]")))
	r.drain()
	for _, id := range r.list("limit=3") {
		equal(t, "a small page", len(r.get("/jobs/"+id.String()).has("This is the start of").lacks("data-copy").body) < 600_000, true)
	}
	for _, path := range []string{"/", "/jobs", "/failures"} {
		equal(t, path+" is small", len(r.get(path).body) < 20_000, true)
	}
}

func TestBatchGraph(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		batch := errand.NewBatch("import")
		first := batch.Add(ship.With(order{}))
		var middle []errand.ID
		for range 30 {
			middle = append(middle, batch.Add(ship.With(order{}, errand.After(first))))
		}
		failing := batch.Add(ship.With(order{Fail: "torn"}, errand.After(first)))
		last := batch.Add(idle.With(order{}, errand.After(middle...)))
		id, err := r.client.EnqueueBatch(t.Context(), batch)
		r.check(err)
		r.drain()
		page := r.get("/jobs/"+id.String()).has("32 of 33", "succeeded · 30 jobs", "torn", "Waiting for 1 of its 33 members")
		equal(t, "nodes", strings.Count(page.body, "<rect"), 4)
		equal(t, "edges", len(regexp.MustCompile(`<path d="M\d+ \d+C`).FindAllString(page.body, -1)), 3)
		r.get("/jobs/"+failing.String()).has("jobs/"+first.String(), "jobs/"+id.String(), "on packer")
		r.get("/jobs/"+middle[0].String()).has("Followed by", "jobs/"+last.String())
		r.get("/jobs/"+last.String()).has("20 of 30 parents", "a server that handles idle")
	})
}

func TestStoreDown(t *testing.T) {
	t.Parallel()
	redis := testserver.StartRedis(t)
	r := rigOn(t, teststore.Open(t, redis.StoreURL()))
	redis.Kill()
	r.call("GET /", "").is(503).has("The store is down", "data-live")
	r.call("GET /api/v1/jobs", "").is(503).has("the store is not answering")
	r.call("GET /healthz", "").is(503).lacks(redis.Addr)
	r.call("GET /signin", "").is(200)
}

// A slowStore takes its time over reads of jobs and counts.
type slowStore struct {
	store.Store
	delay  time.Duration
	counts atomic.Int64
}

func (s *slowStore) wait(ctx context.Context) error {
	select {
	case <-time.After(s.delay):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *slowStore) Counts(ctx context.Context) ([]store.Count, error) {
	s.counts.Add(1)
	if err := s.wait(ctx); err != nil {
		return nil, err
	}
	return s.Store.Counts(ctx)
}

func newSlowStore(delay time.Duration) *slowStore {
	s := &slowStore{delay: delay}
	s.Store = intercept.BeforeJobReads(memstore.New(), s.wait)
	return s
}

func TestSilentStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := newSlowStore(time.Hour)
		r := rigOn(t, slow)
		for _, path := range []string{"/", "/jobs", "/failures", "/schedules", "/queues", "/servers"} {
			r.call("GET "+path, "").is(503).has("The store is down", "not answering in time")
		}
		slow.delay = 0
		r.get("/")
	})
}

func TestLongSearchIsPutDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := newSlowStore(0)
		r := rigOn(t, slow)
		r.enqueue(idle.With(order{Note: "needle"}))
		time.Sleep(time.Second)
		r.repeat(1500, idle.With(order{Note: "hay"}))
		slow.delay = 20 * time.Millisecond
		r.get("/jobs?q=needle").has("Keep searching").lacks("data-live", "No job matches")
		equal(t, "found in the end", len(r.list("q=needle")), 1)
		counted, done := r.bulk("cancel", "q=hay")
		equal(t, "a capped count", counted.Capped && counted.Count < 1500, true)
		equal(t, "cancelled", done, 1500)
	})
}

func TestViewersShareReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := newSlowStore(0)
		r := rigOn(t, slow)
		r.get("/")
		before := slow.counts.Load()
		for range 10 {
			r.get("/")
			r.get("/healthz")
		}
		equal(t, "further reads", slow.counts.Load()-before, 0)
	})
}

func TestFailuresPageCountsGroupsLeftOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		for i := range 102 {
			r.enqueue(ship.With(order{Fail: "no " + string([]rune{'a' + rune(i/26), 'a' + rune(i%26)})}))
		}
		r.drain()
		r.get("/failures").has("Not shown: 2 smaller groups")
	})
}
