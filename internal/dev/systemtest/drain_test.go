package systemtest

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/store"
)

func TestDrainRunsTheJobsOfACrashedDrain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newStory(t, "memory:")
		kind := errand.Define[int]("orphaned")
		id := r.MustEnqueue(kind.With(1))

		// What a crash leaves: a registered server, its last heartbeat and its claim.
		e, dead, now := lifecycle.New(r.Store()), job.NewID(), store.TimeOf(time.Now())
		pulse := &cluster.Heartbeat{ID: uuid.UUID(dead), At: now, Lease: 10 * time.Second}
		r.Check(cluster.Register(r.Ctx, e.DB, &cluster.Server{ID: pulse.ID}, pulse))
		want := store.Want{Queue: "default", Kinds: []string{kind.Name()}, N: 1}
		_, _, err := r.Store().Exchange(r.Ctx, store.Exchange{Want: []store.Want{want}, Owner: dead, Now: now})
		r.Check(err)
		time.Sleep(time.Minute)

		server := r.BareServer(errand.ServerConfig{})
		kind.Handle(server, func(context.Context, int) error { return nil })
		r.Check(server.Drain(r.Ctx))
		if job := r.MustJob(id); job.State != errand.Succeeded {
			t.Errorf("the job is %s", job.State)
		}
	})
}
