package sqlitedb

import (
	"testing"

	"github.com/errand/errand/store"
)

func TestALaneGoesWithItsLastJob(t *testing.T) {
	db := newPool(t, newPath(t)+wal, 1)
	s := open(t, db)
	jobs := newJobs(2)
	jobs[1].State = store.MaxState
	must(t, s.Insert(t.Context(), jobs))
	for i, lanes := range []string{"1", "0"} {
		jobs[i].Version, jobs[i].Was = 1, jobs[i].State
		must(t, s.Commit(t.Context(), store.Change{DeleteJobs: jobs[i : i+1]}))
		wantAnswer(t, db, "SELECT count(*) FROM errand_lanes", lanes)
		wantJobs(t, s, 1-i)
	}
	must(t, s.Insert(t.Context(), newJobs(1)))
	wantJobs(t, s, 1)
}
