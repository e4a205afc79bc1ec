package web_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/lifecycle"
)

func TestAServersTroublesNeedAttention(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	engine, stuck := lifecycle.New(r.client.Store()), r.enqueue(ship.With(order{}))
	now, err := engine.Now(t.Context())
	r.check(err)
	id := uuid.UUID(job.NewID())
	r.check(cluster.Register(t.Context(), engine.DB, &cluster.Server{ID: id, Name: "packer", Kinds: []string{"ship"}}, &cluster.Heartbeat{
		ID: id, At: now, Lease: time.Hour, Stuck: 23,
		StuckFirst: []cluster.StuckAttempt{{Job: uuid.UUID(stuck), Kind: "ship", Cause: "it timed out", Since: now}},
		Failing:    []cluster.FailingTask{{Task: "removing old jobs", Error: "dial db.internal", Since: now}},
	}))
	for _, path := range []string{"/", "/api/v1/overview"} {
		r.get(path).has("packer has 23 stuck handlers", "packer keeps failing at removing old jobs").lacks("All is well", "db.internal")
	}
	r.get("/servers").has("Needs attention", "Removing old jobs", "jobs/"+stuck.String(), "it timed out", "the first of 23").lacks("db.internal")
}

func TestTheServersPageSaysWhatAWithdrawalErases(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.get("/servers").has("the defaults hold", "1 day", "100,000 jobs", "128 MiB")
	for program, days := range map[string]int{"archive": 90, "shop": 7} {
		config := errand.ServerConfig{Program: program, Logger: quiet, Retention: errand.Retention{Age: time.Duration(days) * 24 * time.Hour}}
		r.check(errand.NewServer(r.client, config).Drain(t.Context()))
	}
	r.get("/servers").has("ended over 7 days ago (now kept for 90 days)", "Nothing is erased", "DELETE retention/-?name=archive")
	r.call("GET /servers", "", "Authorization", "Bearer "+viewerToken).has("archive").lacks("Withdraw")
	shown := decode[struct{ Stated []struct{ Version string } }](r.get("/api/v1/retention")).Stated
	r.call("DELETE /api/v1/retention/archive?if_version="+shown[0].Version, "").is(http.StatusNoContent)
	// Someone who was told that this erases nothing would now erase six days.
	r.call("DELETE /api/v1/retention/shop?if_version="+shown[1].Version, "").is(http.StatusConflict)
	r.get("/servers").has("ended over 1 day ago (now kept for 7 days)").lacks("archive")
}
