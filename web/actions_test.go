package web_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"html"
	"log/slog"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/intercept"
	"github.com/errand/errand/store/memstore"
	"github.com/errand/errand/web"
)

func TestAStaleRequestIsRefused(t *testing.T) {
	r := newRig(t)
	job := "/api/v1/jobs/" + r.enqueue(ship.With(order{Fail: "no"})).String()
	r.drain()
	r.call("PUT /api/v1/schedules/s", `{"kind":"ship","args":{},"spec":"@every 9h"}`).is(200)
	shown := func(path string) string {
		answer := decode[struct {
			Version string
			Queues  []struct{ Version string }
		}](r.get(path))
		if len(answer.Queues) > 0 {
			return "?if_version=" + answer.Queues[0].Version
		}
		return "?if_version=" + answer.Version
	}
	const schedule = "/api/v1/schedules/s"
	for _, c := range []struct{ read, route, body, news string }{
		{job, "POST " + job + "/requeue", "", "requeued by admin token"},
		{job, "POST " + job + "/reschedule", `{"at":"2h"}`, "moved to"},
		{job, "POST " + job + "/run", "", "run now by admin token"},
		{"/api/v1/queues", "POST /api/v1/queues/parcels/pause", "", "paused by admin token"},
		{"/api/v1/queues", "POST /api/v1/queues/parcels/resume", "", "resumed"},
		{schedule, "POST " + schedule + "/trigger", "", "triggered by admin token"},
		{schedule, "POST " + schedule + "/pause", "", "paused by admin token"},
		{schedule, "PUT " + schedule, `{"spec":"@every 8h"}`, "set by admin token"},
	} {
		route := c.route + shown(c.read)
		equal(t, route+" succeeds", r.call(route, c.body).status/100, 2)
		r.call(route, c.body).is(409).has("has changed since it was shown", c.news)
	}
	r.call("DELETE "+job+"?if_version=", "").is(409)
	r.call("DELETE "+schedule+"?if_version=0", "").is(409)
	r.call("POST "+job+"/reschedule", `{"at":"soon"}`).is(422).has("2h or 7d")
	r.call("POST "+job+"/give-up", "").is(409).has("in no batch")
}

func TestBulkReachesJobsThatMoveBetweenItsSteps(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		oldest := r.enqueue(idle.With(order{}, errand.Delay(time.Hour)))
		r.repeat(1100, idle.With(order{}))
		const path = "/api/v1/bulk/cancel?kind=idle"
		cursor := decode[answer](r.get(path)).Cursor
		for first := true; cursor != ""; first = false {
			cursor = decode[answer](r.call("POST "+path+"&cursor="+cursor, "").is(200)).Cursor
			if first {
				r.check(r.client.RunNow(r.Context(), oldest))
			}
		}
		equal(r.T, "cancelled", r.count(errand.Cancelled), 1101)
	})
}

// bigBatch has n sound members, and before them one more.
func (r *rig) bigBatch(first errand.Request, n int) (batch *errand.Batch, firstID errand.ID) {
	batch = errand.NewBatch("import")
	firstID = batch.Add(first)
	for range n {
		batch.Add(ship.With(order{}))
	}
	return batch, firstID
}

func TestACountIncludesMembers(t *testing.T) {
	r := newRig(t)
	inner, _ := r.bigBatch(ship.With(order{Fail: "no"}), 20)
	outer := errand.NewBatch("all")
	outer.AddBatch(inner)
	_, err := r.client.EnqueueBatch(t.Context(), outer)
	r.check(err)
	r.drain()
	for query, want := range map[string]string{
		"delete?kind=all":                  `"count":1,"capped":false,"batches":1,"members":22,"members_capped":false`,
		"delete?id=" + inner.ID().String(): `"count":1,"capped":false,"batches":1,"members":21,`,
		"delete?state=failed":              `"count":3,"capped":false,"batches":2,"members":20,`,
		"requeue?kind=all":                 `"count":1,"capped":false,"batches":1,"members":2,`,
	} {
		r.get("/api/v1/bulk/" + query + "&wait=5s").has(want)
	}
}

func TestABatchShowsWhatHoldsItBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		batch, stuck := r.bigBatch(ship.With(order{Fail: "the printer is out"}, errand.Retries(1), errand.Backoff(time.Hour, time.Hour)), 999)
		id, err := r.client.EnqueueBatch(t.Context(), batch)
		r.check(err)
		r.enqueue(ship.With(order{Fail: "of no batch"}, errand.Retries(1), errand.Backoff(time.Hour, time.Hour)))
		r.drain()
		page := r.get("/jobs/"+id.String()).has("1 retrying", "999 succeeded", "retrying · ").lacks("of no batch")
		top, _, _ := strings.Cut(page.body, `id="progress"`)
		equal(t, "it comes first", strings.Contains(top, stuck.String()) && strings.Contains(top, "the printer is out"), true)
		r.get("/jobs?batch="+id.String()).has(`Retrying<span class="count">1<`, `Succeeded<span class="count">999<`, `All<span class="count">1,000<`)
		r.call("POST /api/v1/jobs/"+stuck.String()+"/give-up", "").is(204)
		equal(t, "the batch", r.job(id).State, errand.Succeeded)
	})
}

func TestAJobsPageTellsOfACancel(t *testing.T) {
	r := newRig(t)
	id, started, finish, done := r.enqueue(idle.With(order{})), make(chan struct{}), make(chan struct{}), make(chan error)
	server := r.server()
	idle.Handle(server, func(context.Context, order) error {
		close(started)
		<-finish
		return errors.New("at last")
	})
	go func() { done <- server.Drain(t.Context()) }()
	<-started
	r.call("POST /api/v1/jobs/"+id.String()+"/cancel", "").is(204)
	r.get("/jobs/" + id.String()).has("Cancelled by admin token, but its handler has not returned").lacks(`id="cancel"`)
	r.get("/jobs").has("Cancelled by admin token, but has not ended")
	close(finish)
	r.check(<-done)
	r.get("/jobs/" + id.String()).has("1 of 11")
}

func TestSchedulesTellTheTruth(t *testing.T) {
	r := newRig(t)
	r.call("PUT /api/v1/schedules/tokyo", `{"kind":"ship","args":{},"spec":"CRON_TZ=Asia/Tokyo 0 8 * * *"}`).is(200).has(`"zone":"Asia/Tokyo"`).lacks("warning")
	run := r.call("POST /api/v1/schedules/tokyo/trigger", "").is(200).id()
	r.call("DELETE /api/v1/jobs/"+run.String(), "").is(204)
	r.get("/schedules").has("No longer kept").lacks("None yet", `line">UTC`)
	r.get("/schedule?name=tokyo").lacks("has not run yet")
	r.call("PUT /api/v1/schedules/never", `{"kind":"ship","args":{},"spec":"0 0 30 2 *"}`).is(200).has(`"warning":"its cron text names no date`)
	r.get("/schedules").has("Never").lacks("Ended")
}

func TestIDsLeadSomewhere(t *testing.T) {
	const customer = "3f2b8c1e-9d4a-4c6b-8e2f-0a1b2c3d4e5f"
	r := newRig(t)
	parent := r.enqueue(ship.With(order{Fail: "no <address> for " + customer}))
	child := r.enqueue(ship.With(order{}, errand.After(parent)))
	r.drain()
	r.get("/jobs/" + child.String()).has(fmt.Sprintf(`its parent <a href="jobs/%s">`, parent))
	r.get("/jobs/" + parent.String()).has(`no &lt;address&gt; for <a href="jobs?q=` + customer)
	r.get("/jobs?q=+" + customer + "+").has("job-" + parent.String())
	equal(t, "a job's ID leads to", r.call("GET /jobs?q=+"+child.String(), "").is(303).header.Get("Location"), "./jobs/"+child.String())
	r.call("GET /jobs/"+customer, "").is(404).has("jobs?q=" + customer)
}

func TestADriversTextGoesOnlyToTheLog(t *testing.T) {
	r := rigOn(t, intercept.BeforeJobReads(memstore.New(), func(context.Context) error {
		return errors.New("failed to connect to user=billing host=db.internal")
	}))
	var log bytes.Buffer
	r.configure(web.Config{Token: adminToken, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	for _, route := range []string{"GET /jobs", "GET /api/v1/jobs", "POST /api/v1/bulk/cancel?kind=ship"} {
		log.Reset()
		r.call(route, "").is(503).has("store is not answering").lacks("billing", "db.internal")
		equal(t, route+" is logged", strings.Contains(log.String(), "db.internal"), true)
	}
}

func TestSigningInSaysWhatToDo(t *testing.T) {
	r := newRig(t)
	r.get("/signin").has("ERRAND_TOKEN", "errand.token")
	for next, want := range map[string]string{"scripts/triggered/report.v2": "./scripts/triggered/report.v2", "a/../../b": "./", "%2e%2e/b": "./"} {
		equal(t, "after "+next, r.call("GET "+web.SignInPath(adminToken)+"&next="+url.QueryEscape(next), "").is(303).header.Get("Location"), want)
	}
	r.call("POST /signin", "", "Origin", "http://jobs.internal").is(403).has("http://jobs.internal", "add it to origins")
}

func TestTheAPIPagesSampleIsTaken(t *testing.T) {
	r := newRig(t)
	r.check(errand.Define[int]("a number").Publish(t.Context(), r.client))
	r.check(errand.Define[order]("it's next").Publish(t.Context(), r.client))
	_, quoted, _ := strings.Cut(html.UnescapeString(r.get("/api").body), `--json <span class="string">'`)
	body, _, _ := strings.Cut(quoted, "'")
	equal(t, "the job's kind", r.job(r.call("POST /api/v1/jobs", body).is(201).id()).Kind, "it's next")
}
