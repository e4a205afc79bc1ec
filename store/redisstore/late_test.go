package redisstore_test

import (
	"slices"
	"testing"

	"github.com/errand/errand/store"
)

// An insert that timed out can arrive after the engine has stored its jobs by a commit.
func TestALateInsertChangesNothing(t *testing.T) {
	s, _, _ := openShared(t)
	jobs := newJobs(1)
	must(t, s.Commit(t.Context(), store.Change{PutJobs: slices.Clone(jobs)}))
	first := claim(t, s, 1)
	_ = s.Insert(t.Context(), jobs)
	if again := claim(t, s, 1); len(again) > 0 {
		counts, _ := s.Counts(t.Context())
		t.Errorf("claimed twice: version %d claims %d, then version %d claims %d; counts %v", first[0].Version, first[0].Claims, again[0].Version, again[0].Claims, counts)
	}
}
