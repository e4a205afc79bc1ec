package worker

import (
	"testing"
	"time"

	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/job"
)

func TestANewCatalogIsPublishedOnceTheStoreIsBack(t *testing.T) {
	withRig(t, func(r *rig) {
		r.run(r.declarer)
		r.store.down.Store(true)
		r.SetCatalog(NewCatalog(nil, []job.Kind{{Name: "new"}}))
		r.pass(time.Second)
		r.store.down.Store(false)
		r.pass(pollEvery)
		_, err := cluster.Kind(r.t.Context(), r.engine.DB, "new")
		r.check(err)
	})
}
