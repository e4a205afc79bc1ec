package web_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/errand/errand"
)

func TestArgumentsThatDoNotFitTheKindAreRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.drain()
	r.call("POST /api/v1/jobs", `{"kind": "ship", "args": {"amount_cents": 500}}`).is(http.StatusUnprocessableEntity).has("amount_cents")
	r.call("POST /api/v1/jobs", `{"kind": "ship"}`).is(http.StatusUnprocessableEntity).has("none were given")
	r.call("PUT /api/v1/schedules/n", `{"spec": "@daily", "kind": "ship", "args": {}}`).is(http.StatusOK)
	r.call("PUT /api/v1/schedules/n", `{"args": {"amount_cents": 500}}`).is(http.StatusUnprocessableEntity).has("amount_cents")
	equal(t, "jobs", r.count(), 0)
}

func TestFailingJobsNeedAttentionWhileTheirRetriesWaitInTheQueue(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.repeat(5, ship.With(order{Note: "ada@example.com", Fail: "boom"}, errand.Retries(9), errand.Backoff(time.Hour, time.Hour)))
	r.drain()
	_, err := r.client.RunNowWhere(t.Context(), errand.Filter{States: []errand.State{errand.Retrying}})
	r.check(err)
	r.get("/").has("5 attempts failed in the last two minutes")
	r.get("/api/v1/jobs?q=ada@example.com%20").has("ada@example.com")
	r.call("GET /api/v1/bulk/delete?q=%20", "").is(http.StatusUnprocessableEntity)
}
