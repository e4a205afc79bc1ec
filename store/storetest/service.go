package storetest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/errand/errand/store"
)

// A store neither writes to the caller's slices of jobs and records, nor keeps them.
func testCallersSlices(r *rig) {
	jobs := r.newJobs(3, mail, store.Enqueued)
	sent := slices.Clone(jobs)
	r.insert(sent...)
	r.sameJobs("the slice given to Insert", sent, jobs)
	clear(sent)

	for _, write := range writers {
		jobs = allMoved(r.current(jobs...), store.Enqueued)
		slices.Reverse(jobs)
		sent = slices.Clone(jobs)
		write(r, sent)
		r.sameJobs("the slice of jobs put", sent, jobs)
		clear(sent)
	}
	clear(r.claim(want(mail, 1)))
	clear(r.list(Jobs(store.Filter{}), store.Page{Limit: 10}))

	records := []store.Record{{Key: "b", Value: []byte("2")}, {Key: "a", Value: []byte("1")}}
	put := slices.Clone(records)
	r.accept(store.Change{PutRecords: put})
	r.sameRecords("the slice of records put", put, records)
	clear(put)
	read, err := r.store.Scan(r.ctx, "a", "c", 2)
	r.must("Scan", err)
	clear(read)
}

// A store may ignore a cancelled context, but what it reports must be true.
func testCancelledWrites(r *rig) {
	ctx, cancel := context.WithCancel(r.ctx)
	cancel()
	stored := r.insert(r.newJobs(2, mail, store.Enqueued)...)
	for _, write := range []struct {
		job  store.Job
		send func([]store.Job) error
	}{
		{r.newJob(mail, store.Enqueued), func(jobs []store.Job) error { return r.store.Insert(ctx, jobs) }},
		{moved(stored[0], done), func(jobs []store.Job) error { return r.store.Commit(ctx, store.Change{PutJobs: jobs}) }},
		{moved(stored[1], done), func(jobs []store.Job) error {
			_, _, err := r.store.Exchange(ctx, store.Exchange{Put: jobs})
			return err
		}},
	} {
		switch err := write.send([]store.Job{write.job}); {
		case err == nil:
			r.put(write.job)
		case errors.Is(err, store.ErrUnknown):
			r.Fatalf("a write that was cancelled before it was sent returned %v", err)
		}
	}
}

func testHints(r *rig) {
	var mu sync.Mutex
	var heard [2][]store.Hint
	watch := func(i int) (stop func()) {
		return r.store.Watch(func(h store.Hint) {
			mu.Lock()
			defer mu.Unlock()
			// A bare topic may be the store's own message, back from the network.
			if h != (store.Hint{Topic: h.Topic}) {
				heard[i] = append(heard[i], h)
			}
		})
	}
	expect := func(i int, hints []store.Hint) {
		r.Helper()
		mu.Lock()
		defer mu.Unlock()
		if !slices.Equal(heard[i], hints) {
			r.Fatalf("watcher %d heard %v; want %v", i, heard[i], hints)
		}
	}
	hints := []store.Hint{{Topic: store.Work, Lane: mail}, {Topic: store.JobDue | store.Ended, At: epoch}, {Topic: store.RecordDue, At: 1}}

	r.store.Notify(hints[2])
	stop := watch(0)
	defer watch(1)()
	r.store.Notify(hints[0])
	r.store.Notify(hints[1])
	expect(0, hints[:2])
	stop()
	r.store.Notify(hints[2])
	expect(0, hints[:2])
	expect(1, hints)
}

func testFacts(r *rig) {
	now, err := r.store.Now(r.ctx)
	r.must("Now", err)
	if time.Since(now.Std()).Abs() > 30*24*time.Hour {
		r.Fatalf("Now returned %d, which is not today in microseconds", now)
	}
	if traits := r.store.Traits(); traits.Name == "" || traits.Writers < 1 {
		r.Fatalf("Traits are %+v", traits)
	}
	warnings, err := r.store.Check(r.ctx)
	r.must("Check", err)
	if slices.Contains(warnings, "") {
		r.Fatalf("Check returned an empty warning: %q", warnings)
	}
}

func testClose(t *testing.T, s store.Store) {
	ctx := t.Context()
	r := newRig(ctx, t, s)
	stored := r.insert(r.newJob(mail, store.Enqueued))
	r.must("Close", s.Close())

	errs := map[string]error{}
	errs["Insert"] = s.Insert(ctx, r.newJobs(1, mail, store.Enqueued))
	_, _, errs["Exchange"] = s.Exchange(ctx, store.Exchange{Want: []store.Want{want(mail, 1)}, Owner: serverA, Now: epoch})
	errs["Commit"] = s.Commit(ctx, store.Change{DeleteJobs: stored})
	for _, l := range []Listing{Jobs(store.Filter{}), JobsByLabel("label", store.Filter{}), RunningJobs(serverA), DueJobs(epoch)} {
		_, _, errs[l.Name] = l.Read(ctx, s, store.Page{Limit: 1})
	}
	_, errs["JobsByID"] = s.JobsByID(ctx, idsOf(stored), false, 0)
	_, errs["Heads"] = s.Heads(ctx)
	_, errs["Records"] = s.Records(ctx, []string{"key"})
	_, errs["Scan"] = s.Scan(ctx, "a", "b", 1)
	_, errs["DueRecords"] = s.DueRecords(ctx, epoch, 1)
	_, errs["Lanes"] = s.Lanes(ctx)
	_, errs["Counts"] = s.Counts(ctx)
	_, errs["Now"] = s.Now(ctx)
	_, errs["Check"] = s.Check(ctx)
	for method, err := range errs {
		if err == nil || errors.Is(err, store.ErrConflict) {
			t.Errorf("%s after Close returned %v", method, err)
		}
	}
	// These two cannot fail, and must not panic or hang.
	s.Notify(store.Hint{Topic: store.Work})
	s.Watch(func(store.Hint) {})()
}
