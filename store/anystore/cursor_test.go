package anystore_test

import (
	"testing"

	"github.com/errand/errand/internal/dev/teststore"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/storetest"
)

// FuzzCursor checks that every store refuses a cursor or gives a page of its own jobs.
func FuzzCursor(f *testing.F) {
	listings := []storetest.Listing{
		storetest.Jobs(store.Filter{Order: store.Newest}),
		storetest.Jobs(store.Filter{Order: store.Oldest}),
		storetest.DueJobs(store.EndOfTime),
		storetest.JobsByLabel("label", store.Filter{}),
	}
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
		for _, l := range listings {
			_, cursor, err := l.Read(f.Context(), s, store.Page{Limit: 1})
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
			for _, l := range listings {
				page, next, err := l.Read(t.Context(), s, store.Page{Cursor: cursor, Limit: len(jobs)})
				seen := map[store.ID]bool{}
				for _, j := range page {
					seen[j.ID] = true
				}
				if err == nil && (len(seen) != len(page) || next != "") {
					t.Errorf("%s gave %+v and the cursor %q for %s at %q", s.Traits().Name, page, next, l.Name, cursor)
				}
			}
		}
	})
}
