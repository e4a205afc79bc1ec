package web_test

import (
	"net/http"
	"testing"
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
