package anystore_test

import (
	"testing"

	"github.com/errand/errand/internal/dev/teststore"
	"github.com/errand/errand/store"
)

// FuzzCursor checks that every store refuses a cursor or gives a page of its own jobs.
func FuzzCursor(f *testing.F) {
	queries := []store.Query{{Order: store.Newest}, {Order: store.Oldest}, {Order: store.Soonest}, {Label: "label"}}
	jobs := make([]store.Job, 3)
	for i := range jobs {
		jobs[i] = store.Job{
			ID: store.ID{15: byte(i + 1)}, Lane: store.Lane{Queue: "q", Kind: "k"}, Labels: []string{"label"},
			State: store.Running + 1, Changed: 5, Due: 6, Args: []byte("{}"), Meta: []byte{1},
		}
	}
	var stores []store.Store
	for _, backend := range teststore.All {
		s := teststore.Open(f, backend.NewURL(f))
		if err := s.Insert(f.Context(), jobs); err != nil {
			f.Fatal(err)
		}
		for _, q := range queries {
			q.Limit = 1
			_, cursor, err := s.Jobs(f.Context(), q)
			if err != nil {
				f.Fatal(err)
			}
			f.Add(cursor)
			f.Add("_" + cursor[1:])
		}
		stores = append(stores, s)
	}
	f.Fuzz(func(t *testing.T, cursor string) {
		for _, s := range stores {
			for _, q := range queries {
				q.Cursor, q.Limit = cursor, len(jobs)
				page, next, err := s.Jobs(t.Context(), q)
				seen := map[store.ID]bool{}
				for _, j := range page {
					seen[j.ID] = true
				}
				if err == nil && (len(seen) != len(page) || next != "") {
					t.Errorf("%s gave %+v and the cursor %q for %+v", s.Traits().Name, page, next, q)
				}
			}
		}
	})
}
