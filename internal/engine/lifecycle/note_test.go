package lifecycle_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/internal/engine/search"
	"github.com/errand/errand/internal/engine/timers"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// conflicting has the next commit conflict once it is armed, as if another process had gone first.
type conflicting struct {
	store.Store
	armed bool
}

func (s *conflicting) Commit(ctx context.Context, c store.Change) error {
	if s.armed {
		s.armed = false
		return store.ErrConflict
	}
	return s.Store.Commit(ctx, c)
}

// busy returns another process, whose first commit meets a conflict.
func (r *foreignRig) busy() *lifecycle.Engine { return lifecycle.New(&conflicting{r.Store, true}) }

func (r *foreignRig) enqueue(e *lifecycle.Engine, set func(*job.Job)) store.ID {
	j := r.draft()
	set(j)
	ids, err := e.Enqueue(r.t.Context(), []*job.Job{j})
	r.check(err)
	return ids[0]
}

func (r *foreignRig) job(id store.ID) *job.Job { return r.Read(r.t.Context()).Peek(id) }

// finish claims what is Enqueued, has e record a verdict for it, and returns the IDs.
func (r *foreignRig) finish(e *lifecycle.Engine, verdict lifecycle.Verdict) []store.ID {
	claimed, _, err := r.Exchange(r.t.Context(), lifecycle.Plain{}, job.NewID(), []store.Want{{Queue: job.DefaultQueue, Kinds: []string{"work"}, N: 10}})
	r.check(errors.Join(err, e.Rescue(r.t.Context(), claimed, verdict, "", 0)))
	return job.IDs(claimed)
}

func (r *foreignRig) fold() { r.check(timers.FoldNotes(r.t.Context(), r.Engine)) }

func mutex(j *job.Job) { j.LimitKey, j.LimitN = "mutex", 1 }

func TestABusyGateIsLeftAloneAndKeepsItsOrder(t *testing.T) {
	r := newForeignRig(t)
	// The third comes from a process that has met no conflict, and the slot is free.
	want := []store.ID{r.enqueue(r.busy(), mutex), r.enqueue(r.busy(), mutex), r.enqueue(r.Engine, mutex)}
	cancelled := r.enqueue(r.Engine, mutex)
	_, err := r.Act(t.Context(), lifecycle.Cancel, cancelled, txn.Actor{})
	r.check(err)
	for _, id := range want {
		r.fold()
		gate := r.read("limit/mutex").Version
		if ran := r.finish(r.busy(), lifecycle.Success); !slices.Equal(ran, []store.ID{id}) {
			t.Fatalf("ran %v, want only %v", ran, id)
		}
		if r.job(id).State != job.Succeeded || r.read("limit/mutex").Version != gate {
			t.Fatal("the outcome was not recorded, or rewrote the gate")
		}
	}
	r.fold()
	if left, _ := r.ScanAll(t.Context(), "note/"); len(left) > 0 || r.read("limit/mutex").Version != 0 {
		t.Errorf("the gate or %d notes are left", len(left))
	}
}

func TestAStartInANoteCountsAgainstARate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newForeignRig(t)
		hourly := func(j *job.Job) { j.RateKey, j.RateN, j.RatePer = "vendor", 1, time.Hour }
		r.enqueue(r.Engine, hourly)
		next := r.enqueue(r.Engine, hourly)
		r.finish(r.busy(), lifecycle.Success)
		for _, want := range []store.State{job.Throttled, job.Enqueued} {
			time.Sleep(31 * time.Minute)
			_, err := new(timers.Records).Fire(t.Context(), r.Engine, 0)
			if got := r.job(next).State; err != nil || got != want {
				t.Fatalf("the next job is %s, %v; want %s", job.StateName(got), err, job.StateName(want))
			}
		}
	})
}

func TestAMemberThatIsRequeuedBeforeItsEndIsFoldedHoldsItsBatch(t *testing.T) {
	r := newForeignRig(t)
	batch, member := r.draft(), r.draft()
	batch.IsBatch, member.Batch = true, batch.ID
	_, err := r.Enqueue(t.Context(), []*job.Job{batch, member})
	r.check(err)
	r.finish(r.busy(), lifecycle.Fatal)
	_, err = r.Act(t.Context(), lifecycle.Requeue, member.ID, txn.Actor{})
	r.check(err)
	r.finish(r.Engine, lifecycle.Success)
	if r.job(batch.ID).State.Ended() {
		t.Fatal("the batch ended with a note unread")
	}
	r.fold()
	if got := r.job(batch.ID); got.State != job.Succeeded || got.Members != (job.Members{Open: true, Total: 1, Succeeded: 1}) {
		t.Errorf("the batch is %s with %+v", job.StateName(got.State), got.Members)
	}
}

func TestCallsOnABusyDebounceKeyMakeOneRunWithTheLastArguments(t *testing.T) {
	synctest.Test(t, testBusyDebounceKey)
}

func testBusyDebounceKey(t *testing.T) {
	r := newForeignRig(t)
	call := func(e *lifecycle.Engine, args string) store.ID {
		return r.enqueue(e, func(j *job.Job) { j.DebounceKey, j.Delay, j.Args = "key", time.Hour, []byte(args) })
	}
	first := call(r.Engine, "1")
	version := r.job(first).Version
	later := []store.ID{call(r.busy(), "2"), call(r.busy(), "3")}
	if r.job(first).Version != version {
		t.Error("a busy caller rewrote the pending job")
	}
	_, err := r.FireJobs(t.Context(), 0)
	r.check(err)
	for _, id := range later {
		if j, err := search.Get(t.Context(), r.DB, id, true); err != nil || j.ID != first || string(j.Args) != "3" {
			t.Errorf("a later call leads to %+v, %v", j, err)
		}
	}
}

// fast is a store whose clock can be put ahead.
type fast struct {
	conflicting
	by time.Duration
}

func (s *fast) Now(ctx context.Context) (store.Time, error) {
	now, err := s.conflicting.Now(ctx)
	return now.Add(s.by), err
}

func TestNotesKeepTheirOrderWhenTheClockStepsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newForeignRig(t)
		s := &fast{conflicting{r.Store, true}, time.Minute}
		producer := lifecycle.New(s)
		first := r.enqueue(producer, mutex)
		s.by = 0
		time.Sleep(10 * time.Second)
		r.enqueue(producer, mutex)
		r.fold()
		if ran := r.finish(r.Engine, lifecycle.Success); !slices.Equal(ran, []store.ID{first}) {
			t.Errorf("ran %v, want only %v", ran, first)
		}
	})
}

func TestAChildDoesNotOvertakeAnArrivalInANote(t *testing.T) {
	r := newForeignRig(t)
	parent := r.enqueue(r.Engine, mutex)
	r.enqueue(r.Engine, func(j *job.Job) {
		mutex(j)
		j.Parents = []job.Parent{{ID: parent}}
	})
	noted := r.enqueue(r.busy(), mutex)
	r.finish(r.Engine, lifecycle.Success)
	r.fold()
	if ran := r.finish(r.Engine, lifecycle.Success); !slices.Equal(ran, []store.ID{noted}) {
		t.Errorf("ran %v, want only %v", ran, noted)
	}
}

func TestALateDebouncedCallDoesNotFollowANewerOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newForeignRig(t)
		debounced := func(j *job.Job) { j.DebounceKey, j.Delay = "key", time.Second }
		older := r.enqueue(r.busy(), debounced)
		time.Sleep(time.Millisecond)
		newer := r.enqueue(r.Engine, debounced)
		_, err := r.Act(t.Context(), lifecycle.RunNow, newer, txn.Actor{})
		r.check(err)
		r.finish(r.Engine, lifecycle.Snoozed)
		_, err = r.FireJobs(t.Context(), 0)
		if got := r.job(older); err != nil || got.DuplicateOf != newer {
			t.Errorf("the older call is %s, %v", job.StateName(got.State), err)
		}
	})
}

// locking refuses, and counts, the commits that write one job.
type locking struct {
	store.Store
	job   store.ID
	tries int
}

func (s *locking) Commit(ctx context.Context, c store.Change) error {
	if slices.Contains(job.IDs(c.PutJobs), s.job) {
		s.tries++
		return store.ErrConflict
	}
	return s.Store.Commit(ctx, c)
}

func TestTheNotesOfALockedBatchHoldUpNoOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newForeignRig(t)
		batch := r.draft()
		batch.IsBatch = true
		drafts := []*job.Job{batch}
		for range 300 {
			drafts = append(drafts, r.draft())
			drafts[len(drafts)-1].Batch = batch.ID
		}
		_, err := r.Enqueue(t.Context(), drafts)
		r.check(err)
		for range 30 {
			r.finish(r.busy(), lifecycle.Success)
		}
		s, records := &locking{Store: r.Store, job: batch.ID}, new(timers.Records)
		server := lifecycle.New(s)
		fire := func() {
			for range 3 {
				_, err := records.Fire(t.Context(), server, 0)
				r.check(err)
			}
		}
		fire()
		if due, _ := r.Store.DueRecords(t.Context(), server.Estimate(), 1); len(due) > 0 || s.tries > txn.PatientTries {
			t.Errorf("after %d tries, %v is due", s.tries, due)
		}
		s.job = job.None
		time.Sleep(2 * time.Second)
		fire()
		if state := r.job(batch.ID).State; state != job.Succeeded {
			t.Errorf("the batch is %s", job.StateName(state))
		}
	})
}
