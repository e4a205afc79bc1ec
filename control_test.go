package errand_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/store"
)

func TestCancelEndsAJobInEveryWaitingState(t *testing.T) {
	tellStory(t, func(s *story) {
		retrying, done := s.add("flaky", errand.Backoff(time.Hour, time.Hour)), s.add("done")
		s.works("flaky", "done")
		scheduled := s.add("scheduled", errand.Delay(time.Hour))
		for _, id := range []errand.ID{s.add("awaiting", errand.After(scheduled)), scheduled, retrying, s.add("enqueued")} {
			s.check(s.ActingAs("ann").Cancel(s.ctx, id))
			s.check(s.Cancel(s.ctx, id))
			_, err := s.Wait(s.ctx, id)
			s.says(err.Error(), "cancelled by ann")
		}
		s.refuses(s.Cancel(s.ctx, done), errand.ErrState, "succeeded")
		s.refuses(s.Cancel(s.ctx, errand.ID{1}), errand.ErrNotFound)
		s.jump(2 * time.Hour)
		s.works()
		s.same("cancelled", s.total(errand.Cancelled), 4)
	})
}

// stubborn jobs wait for their context's end and report its cause. They then
// wait for the error that they are to return.
type stubborn struct {
	kind    *errand.Kind[int]
	started chan errand.ID
	causes  chan error
	returns chan error
}

func newStubborn(s *story) stubborn {
	st := stubborn{errand.Define[int]("stubborn"), make(chan errand.ID, 10), make(chan error, 10), make(chan error, 10)}
	storyHandles(s, st.kind, func(ctx context.Context, _ int) error {
		spewLines(ctx, 0, 1)
		st.started <- errand.Current(ctx).ID
		<-ctx.Done()
		st.causes <- context.Cause(ctx)
		select {
		case err := <-st.returns:
			return err
		case <-s.ctx.Done():
			return s.ctx.Err()
		}
	})
	return st
}

func TestCancelReachesARunningJobFromAnotherClient(t *testing.T) {
	tellStory(t, func(s *story) {
		st, other := newStubborn(s), s.elsewhere()
		s.serve(errand.ServerConfig{Workers: 1, Lease: 3 * time.Second})
		for _, c := range []struct {
			returned error
			want     errand.State
		}{{errors.New("gave up"), errand.Cancelled}, {errand.Snooze(0), errand.Cancelled}, {nil, errand.Succeeded}} {
			id := s.enqueue(st.kind.With(0))
			receive(s.rig, st.started)
			next := s.add("next")
			s.check(other.Cancel(s.ctx, id))
			s.refuses(receive(s.rig, st.causes), errand.ErrCancelled)
			// The job and its worker stay taken until the handler returns.
			s.is(id, errand.Running)
			s.is(next, errand.Enqueued)
			st.returns <- c.returned
			job, _ := other.Wait(s.ctx, id)
			s.same("its end", job.State, c.want)
			s.ends(next, errand.Succeeded)
		}
	})
}

func TestRequeueRunsAgainOrCopies(t *testing.T) {
	tellStory(t, func(s *story) {
		failed, done := s.add("fail"), s.add("done", errand.Queue("q"), errand.Tags("t"), errand.Priority(3), errand.IdempotencyKey("k"))
		later := s.add("later", errand.Delay(time.Hour))
		_, err := s.Requeue(s.ctx, later)
		s.refuses(err, errand.ErrState, "has not ended")
		s.check(s.Cancel(s.ctx, later))
		s.workWith(errand.ServerConfig{})

		s.same("the ID of a failed job", s.requeue(failed), failed)
		job := s.is(failed, errand.Enqueued)
		s.same("a fresh start", []any{job.Attempts, job.Error, s.reason(failed)}, []any{0, "", "requeued"})
		s.is(s.requeue(later), errand.Scheduled)
		job = s.is(s.requeue(done), errand.Enqueued)
		s.same("the copy", []any{job.CopyOf, job.Queue, job.Tags, job.Priority, string(job.Args)}, []any{done, "q", []string{"t"}, 3, `"done"`})
		s.same("the original's result", string(s.is(done, errand.Succeeded).Result), `"did done"`)

		s.refuses(s.RunNow(s.ctx, done), errand.ErrState, "only a scheduled or retrying job")
		s.check(s.RunNow(s.ctx, later))
		s.same("runs", len(s.workWith(errand.ServerConfig{})), 3)
	})
}

func TestDeleteErasesAJobWithAllThatIsItsOwn(t *testing.T) {
	tellStory(t, func(s *story) {
		st := newStubborn(s)
		s.serve(errand.ServerConfig{})
		running := s.enqueue(st.kind.With(0, errand.IdempotencyKey("k")))
		child, cleanup := s.add("child", errand.After(running)), s.add("cleanup", errand.AfterEnd(running))
		s.eventually("it has logged", func() bool { return len(s.logOf(running)) == 1 })
		waited := make(chan error, 1)
		go func() {
			_, err := s.Wait(s.ctx, running)
			waited <- err
		}()

		s.check(s.Delete(s.ctx, running))
		s.gone(running)
		s.same("found", len(s.find(errand.Filter{Kinds: []string{"stubborn"}})), 0)
		s.refuses(s.Delete(s.ctx, running), errand.ErrNotFound)
		s.refuses(receive(s.rig, waited), errand.ErrNotFound)
		s.refuses(receive(s.rig, st.causes), errand.ErrCancelled)
		s.is(cleanup, errand.Awaiting)
		st.returns <- errors.New("stopped")
		s.ends(child, errand.Skipped)
		s.ends(cleanup, errand.Succeeded)

		for _, id := range []errand.ID{child, cleanup, s.add("later", errand.Delay(time.Hour))} {
			s.check(s.Delete(s.ctx, id))
		}
		s.eventually("nothing is left", func() bool { return s.total() == 0 })
		s.same("records left", s.records("job/")+s.records("logs/")+s.records("idempotency/"), 0)
	})
}

func TestWhereCallsActOnWhatMatches(t *testing.T) {
	tellStory(t, func(s *story) {
		acts := func(call func(context.Context, errand.Filter) (int, error), f errand.Filter, want int) {
			s.t.Helper()
			n, err := call(s.ctx, f)
			s.check(err)
			s.same("jobs acted on", n, want)
		}
		tag, later := errand.Tags("t"), errand.Delay(time.Hour)
		s.add("fail 1", tag)
		s.add("fail 2")
		done := s.add("done", tag)
		s.works("fail 1", "fail 2", "done")
		for _, name := range []string{"a", "b", "c"} {
			s.add(name, tag, later)
		}
		for _, call := range []func(context.Context, errand.Filter) (int, error){s.CancelWhere, s.RequeueWhere, s.RunNowWhere, s.DeleteWhere} {
			for _, empty := range []errand.Filter{{}, {Limit: 5}, {IDs: []errand.ID{}, Kinds: []string{}}} {
				_, err := call(s.ctx, empty)
				s.refuses(err, errand.ErrInvalid, "the filter is empty")
			}
		}
		acts(s.CancelWhere, errand.Filter{States: []errand.State{errand.Succeeded}}, 0)
		acts(s.CancelWhere, errand.Filter{Tag: "t", Limit: 2}, 2)
		acts(s.RequeueWhere, errand.Filter{Tag: "t"}, 3)
		s.works("fail 1")
		acts(s.RunNowWhere, errand.Filter{Text: `"b"`}, 1)
		s.works("b")
		acts(s.RequeueWhere, errand.Filter{IDs: []errand.ID{done}}, 1)
		s.works("done")
		acts(s.DeleteWhere, errand.Filter{Text: "broke"}, 2)
		acts(s.DeleteWhere, errand.Filter{States: errand.States()}, 5)
		s.same("jobs left", s.total(), 0)
	})
}

func TestWaitEndsWithItsContext(t *testing.T) {
	tellStory(t, func(s *story) {
		_, err := s.Wait(s.ctx, errand.ID{1})
		s.refuses(err, errand.ErrNotFound)
		id := s.add("never")
		brief, cancel := context.WithTimeout(s.ctx, 20*time.Millisecond)
		defer cancel()
		_, err = s.Wait(brief, id)
		s.refuses(err, context.DeadlineExceeded)
		s.serve(errand.ServerConfig{})
		s.ends(id, errand.Succeeded)
	})
}

// eagerStore has a server finish all work before each look at a parent's children.
type eagerStore struct {
	store.Store
	work func()
}

func (s eagerStore) Scan(ctx context.Context, from, to string, limit int) ([]store.Record, error) {
	s.work()
	return s.Store.Scan(ctx, from, to, limit)
}

func TestRequeueingChildrenDoesNotCopyTheCopies(t *testing.T) {
	t.Parallel()
	s := newStory(newRig(t, "memory:"))
	parent := s.add("parent")
	s.addAll(slices.Repeat([]errand.Request{chore.With("child", errand.After(parent))}, 1001))
	work := func() { s.workWith(errand.ServerConfig{}) }
	work()
	s.jump(time.Minute)
	client := errand.NewClient(eagerStore{s.Store(), work})
	s.jump(time.Minute)
	n, err := client.RequeueWhere(s.ctx, errand.Filter{ChildOf: parent, States: []errand.State{errand.Succeeded}, Limit: 2000})
	s.check(err)
	s.same("copies", n, 1001)
}
