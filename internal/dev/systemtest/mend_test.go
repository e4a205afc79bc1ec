package systemtest

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
)

// troubledBatch stores a batch with a sound member and another, and a job that waits for the batch.
func (r *story) troubledBatch(trouble errand.Request, nested bool) (batch, member, next errand.ID) {
	outer := errand.NewBatch("import")
	outer.Add(fickle.With(false))
	inner := outer
	if nested {
		inner = errand.NewBatch("part")
		outer.AddBatch(inner)
	}
	member = inner.Add(trouble)
	batch, err := r.EnqueueBatch(r.Ctx, outer)
	r.Check(err)
	next = r.MustEnqueue(fickle.With(false, errand.After(batch)))
	r.drainFickle()
	return batch, member, next
}

func TestGivingUpOnAMemberLetsItsBatchGoOn(t *testing.T) {
	tellStory(t, func(r *story) {
		for _, trouble := range []errand.Request{fickle.With(true), fickle.With(true, errand.Retries(1), errand.Backoff(time.Hour, time.Hour))} {
			batch, member, next := r.troubledBatch(trouble, false)
			r.Check(r.ActingAs("ada").GiveUp(r.Ctx, member))
			r.drainFickle()
			r.Ends(next, errand.Succeeded)
			if got := *r.MustJob(batch).Members; got != (errand.MemberCounts{Total: 2, Succeeded: 1, Skipped: 1}) {
				r.T.Errorf("the batch counts %+v", got)
			}
			if _, err := r.Wait(r.Ctx, member); err == nil || !strings.Contains(err.Error(), "skipped: given up by ada") {
				r.T.Errorf("the member: %v", err)
			}
			r.ruledOut(r.GiveUp(r.Ctx, member), "does not hold its batch back")
			r.ruledOut(r.GiveUp(r.Ctx, next), "is in no batch")
			r.ruledOut(r.GiveUp(r.Ctx, batch), "no failed or cancelled member")
		}
	})
}

func TestABatchGoesOnWithoutADeletedMember(t *testing.T) {
	tellStory(t, func(r *story) {
		for _, nested := range []bool{false, true} {
			batch, member, next := r.troubledBatch(fickle.With(true), nested)
			r.Check(r.Delete(r.Ctx, member))
			_, err := r.Requeue(r.Ctx, batch)
			r.ruledOut(err, "give up on them")
			r.Ends(next, errand.Skipped)
			r.Check(r.GiveUp(r.Ctx, batch))
			r.drainFickle()
			r.Ends(next, errand.Succeeded)
		}
	})
}

func TestReschedule(t *testing.T) {
	tellStory(t, func(r *story) {
		limit := errand.Limit("one", 1)
		retrying := r.MustEnqueue(fickle.With(true, errand.Retries(1), errand.Backoff(time.Hour, time.Hour)))
		r.drainFickle()
		at := time.Now().Add(48 * time.Hour).Truncate(time.Second)
		enqueued, throttled, behind := r.MustEnqueue(fickle.With(false, limit)), r.MustEnqueue(fickle.With(false, limit)), r.MustEnqueue(fickle.With(false, limit))
		for _, id := range []errand.ID{throttled, enqueued, retrying, r.MustEnqueue(fickle.With(false, errand.Delay(time.Hour)))} {
			r.Check(r.Reschedule(r.Ctx, id, at))
			if j := r.MustJob(id); !j.RunAt.Equal(at) || (j.State == errand.Retrying) != (id == retrying) {
				r.T.Errorf("the job is %s until %s, want until %s", j.State, j.RunAt, at)
			}
		}
		r.Check(r.Reschedule(r.Ctx, enqueued, at.AddDate(-1, 0, 0)))
		r.drainFickle()
		r.Ends(behind, errand.Succeeded)
		r.Ends(enqueued, errand.Succeeded)
		r.ruledOut(r.Reschedule(r.Ctx, behind, at), "is succeeded")
		for _, bad := range []time.Time{{}, at.AddDate(500, 0, 0)} {
			if err := r.Reschedule(r.Ctx, throttled, bad); !errors.Is(err, errand.ErrInvalid) {
				r.T.Errorf("to %s: %v", bad, err)
			}
		}
	})
}

func TestACancelLeavesATrace(t *testing.T) {
	r := newStory(t, "memory:")
	s, finish := r.BareServer(errand.ServerConfig{}), make(chan error)
	fickle.Handle(s, func(context.Context, bool) error { return receive(r, finish) })
	r.Run(s)
	for outcome, want := range map[error]errand.State{nil: errand.Succeeded, context.Canceled: errand.Cancelled} {
		id := r.MustEnqueue(fickle.With(false))
		r.reaches(id, errand.Running)
		r.Check(r.ActingAs("ada").Cancel(r.Ctx, id))
		if got := r.MustJob(id).Cancelling; got != "cancelled by ada" {
			t.Errorf("while it runs on, Cancelling is %q", got)
		}
		finish <- outcome
		if j := r.Ends(id, want); j.Attempts != 1 || !strings.Contains(j.History[len(j.History)-1].Reason, "cancelled by ada") {
			t.Errorf("after %d attempts, the history is %+v", j.Attempts, j.History)
		}
	}
}

func TestAStackStartsInTheHandler(t *testing.T) {
	r := newStory(t, "memory:")
	s := r.BareServer(errand.ServerConfig{})
	fickle.Handle(s, func(_ context.Context, deliberately bool) error {
		if deliberately {
			panic("as asked")
		}
		var missing *errand.JobError
		return errors.New(missing.Reason)
	})
	r.Run(s)
	for _, deliberately := range []bool{true, false} {
		history := r.Ends(r.MustEnqueue(fickle.With(deliberately)), errand.Failed).History
		if call, _, _ := strings.Cut(history[len(history)-1].Stack, "\n"); !strings.Contains(call, t.Name()) {
			t.Errorf("the stack starts at %q", call)
		}
	}
}

func TestFindByTheEndOfAnID(t *testing.T) {
	r := newStory(t, "memory:")
	r.MustEnqueue(chore.With("another"))
	id := r.MustEnqueue(chore.With("wanted"))
	page, err := r.Find(r.Ctx, errand.Filter{Text: id.String()[28:]})
	if err != nil || len(page.Jobs) != 1 || page.Jobs[0].ID != id {
		t.Errorf("found %v: %v", page.Jobs, err)
	}
}

func TestGivingUpOnEveryMemberLetsTheBatchGoOn(t *testing.T) {
	tellStory(t, func(s *story) {
		b := errand.NewBatch("b")
		member := b.Add(chore.With("fail"))
		s.Add("next", errand.After(s.enqueueBatchVia(s.Client, b)))
		s.Works("fail")
		s.Check(s.Delete(s.Ctx, member))
		s.Check(s.GiveUp(s.Ctx, b.ID()))
		s.Works("next")
	})
}

func TestAnActionOnRunningJobsSparesThoseThatTakeTheirWorkers(t *testing.T) {
	tellStory(t, func(s *story) {
		const workers = 2
		s.AddAll(slices.Repeat([]errand.Request{chore.With("hang")}, 10))
		s.Serve(errand.ServerConfig{Workers: workers, StopGrace: time.Millisecond})
		s.Eventually("the first jobs run", func() bool { return s.Total(errand.Running) == workers })
		// The server follows the store's clock only to within a round trip.
		first := s.FindAll(errand.Filter{States: []errand.State{errand.Running}})[0]
		running := errand.Filter{States: []errand.State{errand.Running}, AsOf: first.Changed}
		for _, want := range []int{workers, 0} {
			n, err := s.CancelWhere(s.Ctx, running)
			s.Check(err)
			s.Same("cancelled", n, want)
			s.Eventually("the next jobs run", func() bool { return s.Total(errand.Cancelled) == workers && s.Total(errand.Running) == workers })
		}
	})
}

func TestAnEditedCopyDoesNotHoldTheOriginalsKey(t *testing.T) {
	tellStory(t, func(s *story) {
		id := s.Add("fail", errand.Unique("order-1"))
		s.Works("fail")
		_, err := s.RequeueWith(s.Ctx, id, json.RawMessage(`"order 2"`))
		s.Check(err)
		s.Add("order 1", errand.Unique("order-1"))
		s.Works("order 2", "order 1")
		n, err := s.RequeueWhere(s.Ctx, errand.Filter{States: []errand.State{errand.Failed}})
		s.Check(err)
		s.Same("originals requeued with their group", n, 0)
	})
}
