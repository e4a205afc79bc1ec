package search

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand/internal/dev/intercept"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/memstore"
)

func TestManyWaitsReadFewJobsAndMissNoEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const waits = 10 * fewWaits
		var read atomic.Int64
		e := lifecycle.New(intercept.JobReads(memstore.New(), func(ctx context.Context, r intercept.Read) ([]store.Job, error) {
			jobs, err := r(ctx)
			read.Add(int64(len(jobs)))
			return jobs, err
		}))
		drafts := make([]*job.Job, waits)
		for i := range drafts {
			drafts[i] = (&job.Kind{Name: "work"}).NewDraft()
			drafts[i].ID, drafts[i].Args = job.NewID(), []byte("1")
		}
		ids, err := e.Enqueue(t.Context(), drafts)
		if err != nil {
			t.Fatal(err)
		}
		w, results := &Waiter{DB: e.DB}, make(chan error, waits)
		for _, id := range ids {
			go func() {
				_, err := w.Wait(t.Context(), id)
				results <- err
			}()
		}
		time.Sleep(time.Second)
		read.Store(0)
		time.Sleep(10 * time.Second)
		if n := read.Load(); n > 11*waits {
			t.Errorf("200 polls read %d jobs", n)
		}

		time.Sleep(time.Second / 2)
		for i, c := range []struct {
			action lifecycle.Action
			within time.Duration
			want   error
		}{{lifecycle.Cancel, 0, nil}, {lifecycle.Delete, commitLag, refusal.ErrNotFound}} {
			began := time.Now()
			if _, err := e.Act(t.Context(), c.action, ids[i], txn.Actor{}); err != nil {
				t.Fatal(err)
			}
			if err := <-results; !errors.Is(err, c.want) || time.Since(began) > c.within {
				t.Errorf("action %d ended its wait after %s, with %v", c.action, time.Since(began), err)
			}
		}
	})
}
