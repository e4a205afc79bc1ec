package web_test

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/memstore"
)

func TestJobsThatAreFailingNowNeedAttention(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.serve()
		r.repeat(30, ship.With(order{Fail: "status 503"}, errand.Retries(5), errand.Backoff(time.Hour, time.Hour)))
		synctest.Wait()
		r.get("/").has("30 ship jobs failing and being retried", "status 503").lacks("All is well")
		r.get("/api/v1/overview").has(`"type":"retrying"`)
		r.get("/failures").has("Failing now", "status 503", `data-bulk="run"`, `data-bulk="cancel"`).lacks("Nothing has failed", `data-bulk="requeue"`)
		r.get("/failures?kind=idle").has("No idle job", "30 such jobs", "data-live").lacks("Nothing has failed", "status 503")
		equal(t, "groups of failed jobs", len(decode[answer](r.get("/api/v1/failures")).Groups), 0)
		group := decode[answer](r.get("/api/v1/failures?state=retrying")).Groups[0]
		_, done := r.bulk("cancel", "state=retrying&group="+group.ID)
		equal(t, "cancelled", done, 30)
		r.get("/").has("All is well")
	})
}

// slowLists takes a while over each page of jobs, once it is told to.
type slowLists struct {
	store.Store
	slow atomic.Bool
}

func (s *slowLists) Jobs(ctx context.Context, f store.Filter, p store.Page) ([]store.Job, string, error) {
	if s.slow.Load() && len(f.States) > 0 {
		time.Sleep(time.Second)
	}
	return s.Store.Jobs(ctx, f, p)
}

func TestAPageShowsOnlyCompleteGroupsAndDoesNotWaitForThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &slowLists{Store: memstore.New()}
		r := rigOn(t, s)
		oldest := r.enqueue(ship.With(order{Fail: "status 401"}))
		r.repeat(1200, ship.With(order{Fail: "status 401"}))
		r.repeat(1100, ship.With(order{Fail: "status 503"}))
		r.drain()
		s.slow.Store(true)
		began := time.Now()
		r.get("/failures").has("Grouping 2,301 jobs").lacks("tally")
		if took := time.Since(began); took > 100*time.Millisecond {
			t.Errorf("the page took %s", took)
		}
		time.Sleep(20 * time.Second)
		r.get("/failures").has(">1,201<", ">1,100<").lacks("as counted")
		time.Sleep(20 * time.Second)
		r.call("DELETE /api/v1/jobs/"+oldest.String(), "").is(http.StatusNoContent)
		r.get("/failures").has(">1,201<", "as counted", "2,300 jobs")
		time.Sleep(20 * time.Second)
		r.get("/failures").has(">1,200<").lacks("as counted")
		time.Sleep(time.Minute) // for the last count to end
	})
}

func TestTheOnlyServerIsKilled(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	id := r.enqueue(ship.With(order{}))
	_, _, err := r.client.Store().Exchange(t.Context(), store.Exchange{
		Want: []store.Want{{Queue: "parcels", Kinds: []string{"ship"}, N: 1}}, Owner: store.ID{1}, Now: store.TimeOf(time.Now()),
	})
	r.check(err)
	r.get("/").has("The server of 1 running job has stopped answering").lacks("0 jobs waiting", "0 enqueued")
	for _, path := range []string{"/jobs?state=running", "/jobs/" + id.String(), "/api/v1/jobs/" + id.String()} {
		r.get(path).has("its own has stopped answering")
	}
}

func TestKindsHaveFiguresAndAForm(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.check(idle.Publish(t.Context(), r.client))
	r.repeat(3, ship.With(order{}))
	failed := r.enqueue(ship.With(order{Fail: "no", Key: secret})).String()
	r.drain()
	r.get("/api/v1/kinds/stats?span=month").has(`"kind":"ship","succeeded":3,"failed":1,"run_seconds":{"p50":`, `"kind":"idle","succeeded":0`)
	r.get("/kinds").has("25%", "No attempts", "#enqueue")
	r.get("/kind?name=ship").has("3 succeeded", `data-member="id" data-json`, `data-member="key" type="password"`)
	r.call("GET /kind?name=ship", "", "Authorization", "Bearer "+viewerToken).is(http.StatusOK).lacks("data-enqueue")
	r.call("GET /kind?name=absent", "").is(http.StatusNotFound)
	r.call("GET /kinds?span=year", "").is(http.StatusUnprocessableEntity)

	r.get("/jobs/" + failed).has("Edit and run").lacks(secret)
	route := "POST /api/v1/jobs/" + failed + "/requeue-with"
	r.call(route, `{}`).is(http.StatusUnprocessableEntity)
	r.call(route, `{"args": {"note": "********"}}`).is(http.StatusUnprocessableEntity).lacks(secret)
	run := r.call(route, `{"args": {"id": 1970670598291982291, "key": "********"}}`).is(http.StatusOK).id()
	equal(t, "the copy's arguments", string(r.job(run).Args), `{"id":1970670598291982291,"key":"`+secret+`"}`)
	r.get("/api/v1/jobs/" + run.String()).lacks(secret)
}

// recordReads counts the records that scans return.
type recordReads struct {
	store.Store
	n atomic.Int64
}

func (s *recordReads) Scan(ctx context.Context, from, to string, limit int) ([]store.Record, error) {
	records, err := s.Store.Scan(ctx, from, to, limit)
	s.n.Add(int64(len(records)))
	return records, err
}

func TestNoPageReadsAllSchedules(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reads := &recordReads{Store: memstore.New()}
		r := rigOn(t, reads)
		for i := range 1200 {
			r.check(r.client.SetSchedule(t.Context(), errand.Schedule{Name: fmt.Sprintf("s%04d", i), Spec: "@yearly", Request: ship.With(order{})}))
		}
		for _, path := range []string{"/", "/api/v1/overview", "/schedules", "/api/v1/schedules?limit=10"} {
			reads.n.Store(0)
			r.get(path)
			if reads.n.Load() > 60 {
				t.Errorf("%s read %d records", path, reads.n.Load())
			}
		}
		r.get("/schedules").has("s0049", "cursor=s0049").lacks("s0050")
		r.get("/schedules?q=+S1199").has("<b>s1199")
		r.get("/schedules?q=absent").has("No schedule matches")
		r.get("/api/v1/schedules?limit=1&q=9&cursor=s0009").has(`"name":"s0019"`, `"cursor":"s0019"`)
		r.get("/api/v1/schedules").has("s0000", "s1199").lacks("cursor")
	})
}
