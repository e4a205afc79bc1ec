package systemtest

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testrig"
	"github.com/errand/errand/store"
)

func TestCancelEndsAJobInEveryWaitingState(t *testing.T) {
	tellStory(t, func(s *story) {
		retrying, done := s.Add("flaky", errand.Backoff(time.Hour, time.Hour)), s.Add("done")
		s.Works("flaky", "done")
		scheduled := s.Add("scheduled", errand.Delay(time.Hour))
		for _, id := range []errand.ID{s.Add("awaiting", errand.After(scheduled)), scheduled, retrying, s.Add("enqueued")} {
			s.Check(s.ActingAs("ann").Cancel(s.Ctx, id))
			s.Check(s.Cancel(s.Ctx, id))
			_, err := s.Wait(s.Ctx, id)
			s.Says(err.Error(), "cancelled by ann")
		}
		s.Refuses(s.Cancel(s.Ctx, done), errand.ErrState, "succeeded")
		s.Refuses(s.Cancel(s.Ctx, errand.ID{1}), errand.ErrNotFound)
		s.Jump(2 * time.Hour)
		s.Works()
		s.Same("cancelled", s.Total(errand.Cancelled), 4)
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
	testrig.Handle(s.Rig, st.kind, func(ctx context.Context, _ int) error {
		spewLines(ctx, 0, 1)
		st.started <- errand.Current(ctx).ID
		<-ctx.Done()
		st.causes <- context.Cause(ctx)
		select {
		case err := <-st.returns:
			return err
		case <-s.Ctx.Done():
			return s.Ctx.Err()
		}
	})
	return st
}

func TestCancelReachesARunningJobFromAnotherClient(t *testing.T) {
	tellStory(t, func(s *story) {
		st, other := newStubborn(s), s.elsewhere()
		s.Serve(errand.ServerConfig{Workers: 1, Lease: 3 * time.Second})
		for _, c := range []struct {
			returned error
			want     errand.State
		}{{errors.New("gave up"), errand.Cancelled}, {errand.Snooze(0), errand.Cancelled}, {nil, errand.Succeeded}} {
			id := s.MustEnqueue(st.kind.With(0))
			receive(s, st.started)
			next := s.Add("next")
			s.Check(other.Cancel(s.Ctx, id))
			s.Refuses(receive(s, st.causes), errand.ErrCancelled)
			// The job and its worker stay taken until the handler returns.
			s.Is(id, errand.Running)
			s.Is(next, errand.Enqueued)
			st.returns <- c.returned
			job, _ := other.Wait(s.Ctx, id)
			s.Same("its end", job.State, c.want)
			s.Ends(next, errand.Succeeded)
		}
	})
}

func TestRequeueRunsAgainOrCopies(t *testing.T) {
	tellStory(t, func(s *story) {
		failed, done := s.Add("fail"), s.Add("done", errand.Queue("q"), errand.Tags("t"), errand.Priority(3), errand.IdempotencyKey("k"))
		later := s.Add("later", errand.Delay(time.Hour))
		_, err := s.Requeue(s.Ctx, later)
		s.Refuses(err, errand.ErrState, "has not ended")
		s.Check(s.Cancel(s.Ctx, later))
		s.WorkWith(errand.ServerConfig{})

		s.Same("the ID of a failed job", s.MustRequeue(failed), failed)
		job := s.Is(failed, errand.Enqueued)
		s.Same("a fresh start", []any{job.Attempts, job.Error, s.reason(failed)}, []any{0, "", "requeued"})
		s.Is(s.MustRequeue(later), errand.Scheduled)
		job = s.Is(s.MustRequeue(done), errand.Enqueued)
		s.Same("the copy", []any{job.CopyOf, job.Queue, job.Tags, job.Priority, string(job.Args)}, []any{done, "q", []string{"t"}, 3, `"done"`})
		s.Same("the original's result", string(s.Is(done, errand.Succeeded).Result), `"did done"`)

		s.Refuses(s.RunNow(s.Ctx, done), errand.ErrState, "only a scheduled or retrying job")
		s.Check(s.RunNow(s.Ctx, later))
		s.Same("runs", len(s.WorkWith(errand.ServerConfig{})), 3)
	})
}

func TestDeleteErasesAJobWithAllThatIsItsOwn(t *testing.T) {
	tellStory(t, func(s *story) {
		st := newStubborn(s)
		s.Serve(errand.ServerConfig{})
		running := s.MustEnqueue(st.kind.With(0, errand.IdempotencyKey("k")))
		child, cleanup := s.Add("child", errand.After(running)), s.Add("cleanup", errand.AfterEnd(running))
		s.Eventually("it has logged", func() bool { return len(s.logOf(running)) == 1 })
		waited := make(chan error, 1)
		go func() {
			_, err := s.Wait(s.Ctx, running)
			waited <- err
		}()

		s.Check(s.Delete(s.Ctx, running))
		s.gone(running)
		s.Same("found", len(s.FindAll(errand.Filter{Kinds: []string{"stubborn"}})), 0)
		s.Refuses(s.Delete(s.Ctx, running), errand.ErrNotFound)
		s.Refuses(receive(s, waited), errand.ErrNotFound)
		s.Refuses(receive(s, st.causes), errand.ErrCancelled)
		s.Is(cleanup, errand.Awaiting)
		st.returns <- errors.New("stopped")
		s.Ends(child, errand.Skipped)
		s.Ends(cleanup, errand.Succeeded)

		for _, id := range []errand.ID{child, cleanup, s.Add("later", errand.Delay(time.Hour))} {
			s.Check(s.Delete(s.Ctx, id))
		}
		s.Eventually("nothing is left", func() bool { return s.Total() == 0 })
		s.Same("records left", s.Records("job/")+s.Records("logs/")+s.Records("idempotency/"), 0)
	})
}

func TestWhereCallsActOnWhatMatches(t *testing.T) {
	tellStory(t, func(s *story) {
		acts := func(call func(context.Context, errand.Filter) (int, error), f errand.Filter, want int) {
			s.T.Helper()
			n, err := call(s.Ctx, f)
			s.Check(err)
			s.Same("jobs acted on", n, want)
		}
		tag, later := errand.Tags("t"), errand.Delay(time.Hour)
		s.Add("fail 1", tag)
		s.Add("fail 2")
		done := s.Add("done", tag)
		s.Works("fail 1", "fail 2", "done")
		for _, name := range []string{"a", "b", "c"} {
			s.Add(name, tag, later)
		}
		for _, call := range []func(context.Context, errand.Filter) (int, error){s.CancelWhere, s.RequeueWhere, s.RunNowWhere, s.DeleteWhere} {
			for _, empty := range []errand.Filter{{}, {Limit: 5}, {IDs: []errand.ID{}, Kinds: []string{}}} {
				_, err := call(s.Ctx, empty)
				s.Refuses(err, errand.ErrInvalid, "the filter is empty")
			}
		}
		acts(s.CancelWhere, errand.Filter{States: []errand.State{errand.Succeeded}}, 0)
		acts(s.CancelWhere, errand.Filter{Tag: "t", Limit: 2}, 2)
		acts(s.RequeueWhere, errand.Filter{Tag: "t"}, 3)
		s.Works("fail 1")
		acts(s.RunNowWhere, errand.Filter{Text: `"b"`}, 1)
		s.Works("b")
		acts(s.RequeueWhere, errand.Filter{IDs: []errand.ID{done}}, 1)
		s.Works("done")
		acts(s.DeleteWhere, errand.Filter{Text: "broke"}, 2)
		acts(s.DeleteWhere, errand.Filter{States: errand.States()}, 5)
		s.Same("jobs left", s.Total(), 0)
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
	s := newStory(t, "memory:")
	parent := s.Add("parent")
	s.AddAll(slices.Repeat([]errand.Request{chore.With("child", errand.After(parent))}, 1001))
	work := func() { s.WorkWith(errand.ServerConfig{}) }
	work()
	s.Jump(time.Minute)
	client := errand.NewClient(eagerStore{s.Store(), work})
	s.Jump(time.Minute)
	n, err := client.RequeueWhere(s.Ctx, errand.Filter{ChildOf: parent, States: []errand.State{errand.Succeeded}, Limit: 2000})
	s.Check(err)
	s.Same("copies", n, 1001)
}
