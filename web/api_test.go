package web_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/teststore"
)

func onEveryStore(t *testing.T, test func(r *rig)) {
	t.Parallel()
	teststore.Each(t, teststore.All, func(t *testing.T, url string) { test(rigOn(t, teststore.Open(t, url))) })
}

func TestEnqueue(t *testing.T) {
	r := newRig(t)
	first := r.call("POST /api/v1/jobs", `{"kind":"ship","args":{"id": 1, "note":"\u0041"},"idempotency_key":"k"}`).is(201)
	equal(t, "a duplicate", decode[answer](first).Duplicate, false)
	j := r.job(first.id())
	equal(t, "the arguments", string(j.Args), `{"id": 1, "note":"\u0041"}`)
	equal(t, "the kind's queue", j.Queue, "parcels")
	again := r.call("POST /api/v1/jobs", `{"kind":"ship","args":{}}`, "Idempotency-Key", "k").is(201).has(`"duplicate":true`)
	equal(t, "the repeat's ID", again.id(), j.ID)

	j = r.job(r.call("POST /api/v1/jobs", `{"kind":"ship","args":{},"queue":"post","priority":3,"retries":2,"delay":"1h","timeout":"5s","tags":["a"],"unique":"u"}`).is(201).id())
	equal(t, "the options", fmt.Sprintf("%s %s %d %d %v", j.State, j.Queue, j.Priority, j.MaxAttempts, j.Tags), "scheduled post 3 3 [a]")
	r.call("POST /api/v1/jobs/"+j.ID.String()+"/run", "").is(204)
	equal(t, "after run now", r.job(j.ID).State, errand.Enqueued)
	for field, want := range map[string]string{"after": "to succeed", "after_failure": "to fail", "after_end": "to end"} {
		child := r.call("POST /api/v1/jobs", fmt.Sprintf(`{"kind":"ship","args":{},%q:[%q]}`, field, j.ID)).is(201).id()
		r.get("/api/v1/jobs/" + child.String()).has(want)
	}
	equal(t, "a forced kind", r.job(r.call("POST /api/v1/jobs", `{"kind":"new","force":true}`).is(201).id()).Kind, "new")
}

func TestEnqueueFollowsNewDefaults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		queue := func() string {
			return r.job(r.call("POST /api/v1/jobs", `{"kind":"ship","args":{}}`).is(201).id()).Queue
		}
		equal(t, "before", queue(), "parcels")
		r.check(errand.Define[order]("ship", errand.Queue("freight")).Publish(t.Context(), r.client))
		time.Sleep(2 * time.Second)
		equal(t, "after", queue(), "freight")
	})
}

func TestBadRequests(t *testing.T) {
	r := newRig(t)
	const post, unknown = "POST /api/v1/jobs", "01900000-0000-7000-8000-000000000000"
	id, huge := r.enqueue(ship.With(order{})).String(), strings.Repeat("x", 1<<20)
	for _, c := range []struct {
		route, body string
		status      int
		cause       string
	}{
		{post, ``, 400, "body is required"},
		{post, `{"kind":`, 422, "unexpected EOF"},
		{post, `{"kind":"ship"} {}`, 422, "more after"},
		{post, `{"kind":"ship","dealy":"1s"}`, 422, "dealy"},
		{post, `{"kind":7}`, 422, "kind"},
		{post, `{}`, 422, "kind's name is empty"},
		{post, `{"kind":"shop"}`, 404, "shop"},
		{post, `{"kind":"a\u0000"}`, 422, "control character"},
		{post, `{"kind":"ship","delay":"soon"}`, 422, "delay"},
		{post, `{"kind":"ship","delay":"-1h"}`, 422, "delay"},
		{post, `{"kind":"ship","args":{},"retries":-1}`, 422, "Retries"},
		{post, `{"kind":"ship","args":{},"after":["` + unknown + `"]}`, 404, unknown},
		{post, "{\"kind\":\"ship\",\"args\":\"\xff\"}", 422, "UTF-8"},
		{post, `{"kind":"ship","args":` + strings.Repeat("[", 20_000), 422, "depth"},
		{post, `{"kind":"ship","args":"` + huge + `"}`, 422, "1 MiB"},
		{post, `{"kind":"` + huge + `"}`, 422, "200 bytes"},
		{post, `{"` + huge + `":1}`, 422, "unknown field"},
		{post, huge + huge + huge, 413, "too large"},
		{"GET /api/v1/jobs?state=broken", "", 422, "the states are"},
		{"GET /api/v1/jobs?limit=0", "", 422, "limit"},
		{"GET /api/v1/jobs?cursor=AAAAAAAAAAAAAAAAAAAAAAAA", "", 422, "cursor"},
		{"GET /api/v1/jobs?since=yesterday", "", 422, "since"},
		{"GET /api/v1/jobs?kind=%00", "", 422, "control character"},
		{"GET /api/v1/jobs?q=" + huge[:2000], "", 422, "limit"},
		{"GET /api/v1/jobs/7", "", 422, "not a job's ID"},
		{"GET /api/v1/jobs/" + unknown, "", 404, "no job"},
		{"GET /api/v1/throughput?span=year", "", 422, "span"},
		{"GET /api/v1/nothing", "", 404, "nothing at this address"},
		{"POST /api/v1/jobs/" + id + "/requeue", "", 409, "has not ended"},
		{"POST /api/v1/bulk/delete", "", 422, "filter is empty"},
		{"POST /api/v1/bulk/erase?state=enqueued", "", 422, "action"},
		{"POST /api/v1/bulk/delete?state=enqueued&knid=x", "", 422, "knid"},
		{"POST /api/v1/bulk/delete?state=enqueued&q=100%", "", 400, "malformed"},
		{"POST /api/v1/bulk/delete?state=enqueued&kind=", "", 422, "empty"},
		{"POST /api/v1/bulk/delete?state=enqueued&tag=", "", 422, "empty"},
		{"POST /api/v1/bulk/delete?state=enqueued", `{"ids":[]}`, 422, "ids is empty"},
		{"PUT /api/v1/schedules/s", `{"kind":"ship","spec":"61 * * * *"}`, 422, "61"},
		{"PUT /api/v1/schedules/s", `{"kind":"ship","spec":"@every 1h","zone":"Mars"}`, 422, "Mars"},
		{"PUT /api/v1/schedules/s", `{"kind":"ship","spec":"@every 1h","overlap":"both"}`, 422, "overlap"},
		{"POST /api/v1/schedules/s/trigger", "", 404, "schedule"},
	} {
		got := r.call(c.route, c.body)
		if detail := decode[answer](got).Detail; got.status != c.status || !strings.Contains(detail, c.cause) || len(got.body) > 1000 {
			t.Errorf("%.80s %.60q: got %d %.300s, want %d with %q", c.route, c.body, got.status, got.body, c.status, c.cause)
		}
	}
	equal(t, "jobs", r.count(), 1)
	r.call("GET /jobs?state=broken", "").is(422).has("the states are")
	r.call("GET /jobs/"+unknown, "").is(404).has("no job")
	r.call("GET /schedule", "").has(`id="problem"`)
}

func TestEveryDigitIsKept(t *testing.T) {
	const digits = "1970670598291982290"
	onEveryStore(t, func(r *rig) {
		id := r.call("POST /api/v1/jobs", `{"kind":"ship","args":{"id":`+digits+`,"key":"`+secret+`"}}`).is(201).id()
		r.drain()
		copied := r.call("POST /api/v1/jobs/"+id.String()+"/requeue", "").is(200).id()
		r.drain()
		equal(r.T, "a copy of", r.job(copied).CopyOf, id)
		equal(r.T, "the copy's secret", strings.Contains(string(r.job(copied).Args), secret), true)
		r.get("/api/v1/jobs/"+copied.String()).has(`"id":`+digits, `"result":`+digits)
		r.get("/jobs/" + copied.String()).has(">" + digits + "<")
		r.get("/jobs?q=" + digits).has(":" + digits)
	})
}

// list follows a listing's cursors to its end.
func (r *rig) list(query string) (ids []errand.ID) {
	for cursor := ""; ; {
		page := decode[answer](r.get("/api/v1/jobs?" + query + "&cursor=" + cursor))
		for _, j := range page.Jobs {
			ids = append(ids, j.ID)
		}
		cursor = page.Cursor
		if cursor == "" {
			return ids
		}
	}
}

// bulk counts, and then acts in steps.
func (r *rig) bulk(action, query string) (counted answer, done int) {
	path := "/api/v1/bulk/" + action + "?" + query
	counted = decode[answer](r.get(path))
	for cursor := counted.Cursor; cursor != ""; {
		step := decode[struct {
			Done   int
			Cursor string
		}](r.call("POST "+path+"&cursor="+cursor, "").is(200))
		done, cursor = done+step.Done, step.Cursor
	}
	return counted, done
}

func TestSearchAndBulk(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		needle := r.enqueue(idle.With(order{Note: "Needle", Key: secret}, errand.Tags("a,b")))
		r.repeat(1100, idle.With(order{Note: "hay"}, errand.Delay(time.Hour)))
		equal(r.T, "by text", fmt.Sprint(r.list("q=needle")), fmt.Sprint([]errand.ID{needle}))
		equal(r.T, "by tag", len(r.list("tag=a,b&since=1h")), 1)
		equal(r.T, "by days and a date", len(r.list("tag=a,b&since=7d&until=2999-01-01")), 1)
		equal(r.T, "by secret", len(r.list("q="+secret)), 0)
		equal(r.T, "by two states", len(r.list("state=enqueued&state=scheduled&limit=400")), 1101)

		counted, done := r.bulk("run", "kind=idle")
		equal(r.T, "counted", counted.Count, 1100)
		equal(r.T, "run now", done, 1100)
		_, done = r.bulk("cancel", "q=needle")
		equal(r.T, "cancelled", done, 1)
		_, done = r.bulk("requeue", "state=enqueued")
		equal(r.T, "requeued in the wrong state", done, 0)
		r.call("POST /api/v1/bulk/delete", fmt.Sprintf(`{"ids":[%q]}`, needle)).is(200).has(`{"done":1}`)
		equal(r.T, "left", r.count(errand.Enqueued), 1100)
		equal(r.T, "in all", r.count(), 1100)
	})
}

func TestBulkKeepsToWhatWasCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.repeat(3, ship.With(order{}))
		r.enqueue(ship.With(order{Fail: "no"}))
		r.drain()
		_, done := r.bulk("requeue", "kind=ship")
		equal(t, "requeued without naming Succeeded", done, 1)
		_, done = r.bulk("requeue", "state=succeeded")
		equal(t, "copied", done, 3)

		counted := decode[answer](r.get("/api/v1/bulk/delete?state=enqueued"))
		time.Sleep(time.Second)
		late := r.enqueue(ship.With(order{}))
		r.call("POST /api/v1/bulk/delete?state=enqueued&cursor="+counted.Cursor, "").is(200).has(`{"done":4}`)
		equal(t, "the late job", r.job(late).State, errand.Enqueued)
	})
}

func TestFailureGroups(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		for i := range 5 {
			r.enqueue(ship.With(order{Fail: fmt.Sprintf("order %d: no address for u%c@example.com", i, 'a'+i)}))
		}
		r.enqueue(ship.With(order{Fail: "order 1: too heavy"}))
		r.drain()
		groups := decode[answer](r.get("/api/v1/failures")).Groups
		if len(groups) != 2 || groups[0].Count != 5 {
			t.Fatalf("got the groups %v, want one of 5 and one of 1", groups)
		}
		r.get("/failures").has("no address", "too heavy")
		r.get("/").has("6 ship jobs failed", "no address")
		counted, done := r.bulk("delete", "state=failed&group="+groups[0].ID)
		equal(t, "counted and deleted", [2]int{counted.Count, done}, [2]int{5, 5})
		r.get("/failures").has("too heavy").lacks("no address")
	})
}

func TestSchedules(t *testing.T) {
	r := newRig(t)
	r.serve(errand.Schedule{Name: "coded", Spec: "@every 99h", Request: ship.With(order{})})
	r.call("PUT /api/v1/schedules/coded", `{"spec":"@every 1h"}`).is(409).has("declared by")
	r.call("DELETE /api/v1/schedules/coded", "").is(409)
	r.call("POST /api/v1/schedules/coded/pause", "").is(204)
	r.get("/schedule?name=coded").has("Paused", "admin token").lacks("data-put")
	r.call("POST /api/v1/schedules/coded/resume", "").is(204)

	for _, path := range []string{"/api/v1/schedules/a%2Fb%20c", "/api/v1/schedules/-?name=.."} {
		r.call("PUT "+path, `{"kind":"ship","spec":"0 8 1 1 *","zone":"Asia/Tokyo","args":{"key":"`+secret+`"}}`).is(200).has("T08:00:00+09:00").lacks(secret)
		r.call("PUT "+path, `{"args":{"key":"********"}}`).is(422).has("mask")
		r.call("PUT "+path, `{"spec":"0 9 1 1 *","overlap":"allow","missed":-1}`).is(200).has("T09:00:00+09:00", `"missed":-1,"overlap":"allow"`)
	}
	run := r.job(r.call("POST /api/v1/schedules/a%2Fb%20c/trigger", "").is(200).id())
	equal(t, "the run", run.Schedule+" "+run.Queue+" "+string(run.Args), `a/b c parcels {"key":"`+secret+`"}`)
	r.get("/schedule?name="+url.QueryEscape("a/b c")).has("09:00:00 JST", run.ID.String())
	r.call("DELETE /api/v1/schedules/-?name=..", "").is(204)
	r.get("/api/v1/schedules").has("coded", "a/b c").lacks(`".."`)
}

func TestLog(t *testing.T) {
	r := newRig(t)
	id := r.enqueue(ship.With(order{Note: "first", Fail: "no"})).String()
	r.drain()
	type page struct{ Next, Size int }
	first := decode[page](r.get("/api/v1/jobs/"+id+"/log").has("shipping first", `"done":true`))
	r.call("POST /api/v1/jobs/"+id+"/requeue", "").is(200)
	r.drain()
	for _, from := range []int{first.Next, -first.Size} {
		equal(t, "lines", strings.Count(r.get(fmt.Sprintf("/api/v1/jobs/%s/log?from=%d", id, from)).body, "shipping"), 1)
	}
	equal(t, "lines as text", strings.Count(r.get("/jobs/"+id+"/log").body, "INFO  shipping first\n"), 2)
}

func TestMonitoring(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.enqueue(idle.With(order{}), ship.With(order{}), ship.With(order{Fail: "no"}))
		r.get("/api/v1/overview").has("no-servers", `"enqueued":3`)
		r.serve(errand.Schedule{Name: "stuck", Spec: "@every 5s", Request: idle.With(order{})})
		r.call("POST /api/v1/queues/post/pause", "").is(204)
		time.Sleep(time.Minute)
		r.get("/api/v1/overview").has("No live server handles idle", "post was paused", "stuck keeps skipping", "1 ship job failed").lacks("no-servers")
		r.get("/").has("No live server handles idle", "post was paused", "stuck keeps skipping", "1 ship job failed")
		for _, span := range []string{"hour", "day", "month"} {
			r.get("/api/v1/throughput?span=" + span).has(`"succeeded":1,"failed":1`)
		}
		r.get("/servers").has("packer", "0 of 100 workers")
		r.get("/queues").has("1 min", "Paused")
		r.get("/api/v1/kinds").has(`["ship"]`)
		r.call("POST /api/v1/queues/post/resume", "").is(204)
		r.get("/").lacks("post was paused")
	})
}

func TestBulkRequeueCopiesOnlyWhenAsked(t *testing.T) {
	r := newRig(t)
	succeeded := r.enqueue(ship.With(order{}), ship.With(order{Fail: "no"}))
	r.drain()
	r.call("POST /api/v1/bulk/requeue?state=failed", `{"ids":["`+succeeded.String()+`"]}`).is(200).has(`{"done":0}`)
	var states []string
	for _, state := range errand.States() {
		states = append(states, "state="+string(state))
	}
	_, done := r.bulk("requeue", strings.Join(states, "&"))
	equal(t, "requeued of every state", done, 1)
}

func TestWrongAddresses(t *testing.T) {
	r := newRig(t)
	r.call("POST /api/v1/job", "{}").is(404).has(`"detail"`)
	r.call("POST /api/v1/queues/-/pause?name=", "").is(422)
	r.call("POST /api/v1/queues/a/pause?name=b", "").is(204)
	r.get("/api/v1/queues").has(`"name":"a"`).lacks(`"name":"b"`)
}

func TestBodyMistakesNameTheRemedy(t *testing.T) {
	r := newRig(t)
	r.call("POST /api/v1/jobs", `{"kind":"ship"}`, "Content-Type", "application/x-www-form-urlencoded").is(422).has("Content-Type: application/json")
	r.call("POST /api/v1/jobs", `{"kind":"ship","delay":60}`).is(422).has("delay takes text in quotes", "90s")
}
