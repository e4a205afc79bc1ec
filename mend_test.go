package errand_test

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
func (r *rig) troubledBatch(trouble errand.Request, nested bool) (batch, member, next errand.ID) {
	outer := errand.NewBatch("import")
	outer.Add(fickle.With(false))
	inner := outer
	if nested {
		inner = errand.NewBatch("part")
		outer.AddBatch(inner)
	}
	member = inner.Add(trouble)
	batch, err := r.EnqueueBatch(r.ctx, outer)
	r.check(err)
	next = r.enqueue(fickle.With(false, errand.After(batch)))
	r.drainFickle()
	return batch, member, next
}

func TestGivingUpOnAMemberLetsItsBatchGoOn(t *testing.T) {
	onEveryStore(t, func(t *testing.T, r *rig) {
		for _, trouble := range []errand.Request{fickle.With(true), fickle.With(true, errand.Retries(1), errand.Backoff(time.Hour, time.Hour))} {
			batch, member, next := r.troubledBatch(trouble, false)
			r.check(r.ActingAs("ada").GiveUp(r.ctx, member))
			r.drainFickle()
			r.ends(next, errand.Succeeded)
			if got := *r.job(batch).Members; got != (errand.MemberCounts{Total: 2, Succeeded: 1, Skipped: 1}) {
				t.Errorf("the batch counts %+v", got)
			}
			if _, err := r.Wait(r.ctx, member); err == nil || !strings.Contains(err.Error(), "skipped: given up by ada") {
				t.Errorf("the member: %v", err)
			}
			r.refuses(r.GiveUp(r.ctx, member), "does not hold its batch back")
			r.refuses(r.GiveUp(r.ctx, next), "is in no batch")
			r.refuses(r.GiveUp(r.ctx, batch), "no failed or cancelled member")
		}
	})
}

func TestABatchGoesOnWithoutADeletedMember(t *testing.T) {
	onEveryStore(t, func(_ *testing.T, r *rig) {
		for _, nested := range []bool{false, true} {
			batch, member, next := r.troubledBatch(fickle.With(true), nested)
			r.check(r.Delete(r.ctx, member))
			_, err := r.Requeue(r.ctx, batch)
			r.refuses(err, "give up on them")
			r.ends(next, errand.Skipped)
			r.check(r.GiveUp(r.ctx, batch))
			r.drainFickle()
			r.ends(next, errand.Succeeded)
		}
	})
}

func TestReschedule(t *testing.T) {
	onEveryStore(t, func(t *testing.T, r *rig) {
		limit := errand.Limit("one", 1)
		retrying := r.enqueue(fickle.With(true, errand.Retries(1), errand.Backoff(time.Hour, time.Hour)))
		r.drainFickle()
		at := time.Now().Add(48 * time.Hour).Truncate(time.Second)
		enqueued, throttled, behind := r.enqueue(fickle.With(false, limit)), r.enqueue(fickle.With(false, limit)), r.enqueue(fickle.With(false, limit))
		for _, id := range []errand.ID{throttled, enqueued, retrying, r.enqueue(fickle.With(false, errand.Delay(time.Hour)))} {
			r.check(r.Reschedule(r.ctx, id, at))
			if j := r.job(id); !j.RunAt.Equal(at) || (j.State == errand.Retrying) != (id == retrying) {
				t.Errorf("the job is %s until %s, want until %s", j.State, j.RunAt, at)
			}
		}
		r.check(r.Reschedule(r.ctx, enqueued, at.AddDate(-1, 0, 0)))
		r.drainFickle()
		r.ends(behind, errand.Succeeded)
		r.ends(enqueued, errand.Succeeded)
		r.refuses(r.Reschedule(r.ctx, behind, at), "is succeeded")
		for _, bad := range []time.Time{{}, at.AddDate(500, 0, 0)} {
			if err := r.Reschedule(r.ctx, throttled, bad); !errors.Is(err, errand.ErrInvalid) {
				t.Errorf("to %s: %v", bad, err)
			}
		}
	})
}

func TestACancelLeavesATrace(t *testing.T) {
	r := newRig(t, "memory:")
	s, finish := r.server(errand.ServerConfig{}), make(chan error)
	fickle.Handle(s, func(context.Context, bool) error { return receive(r, finish) })
	r.run(s)
	for outcome, want := range map[error]errand.State{nil: errand.Succeeded, context.Canceled: errand.Cancelled} {
		id := r.enqueue(fickle.With(false))
		r.reaches(id, errand.Running)
		r.check(r.ActingAs("ada").Cancel(r.ctx, id))
		if got := r.job(id).Cancelling; got != "cancelled by ada" {
			t.Errorf("while it runs on, Cancelling is %q", got)
		}
		finish <- outcome
		if j := r.ends(id, want); j.Attempts != 1 || !strings.Contains(j.History[len(j.History)-1].Reason, "cancelled by ada") {
			t.Errorf("after %d attempts, the history is %+v", j.Attempts, j.History)
		}
	}
}

func TestAStackStartsInTheHandler(t *testing.T) {
	r := newRig(t, "memory:")
	s := r.server(errand.ServerConfig{})
	fickle.Handle(s, func(_ context.Context, deliberately bool) error {
		if deliberately {
			panic("as asked")
		}
		var missing *errand.JobError
		return errors.New(missing.Reason)
	})
	r.run(s)
	for _, deliberately := range []bool{true, false} {
		history := r.ends(r.enqueue(fickle.With(deliberately)), errand.Failed).History
		if call, _, _ := strings.Cut(history[len(history)-1].Stack, "\n"); !strings.Contains(call, t.Name()) {
			t.Errorf("the stack starts at %q", call)
		}
	}
}

func TestFindByTheEndOfAnID(t *testing.T) {
	r := newRig(t, "memory:")
	r.enqueue(chore.With("another"))
	id := r.enqueue(chore.With("wanted"))
	page, err := r.Find(r.ctx, errand.Filter{Text: id.String()[28:]})
	if err != nil || len(page.Jobs) != 1 || page.Jobs[0].ID != id {
		t.Errorf("found %v: %v", page.Jobs, err)
	}
}

func TestGivingUpOnEveryMemberLetsTheBatchGoOn(t *testing.T) {
	tellStory(t, func(s *story) {
		b := errand.NewBatch("b")
		member := b.Add(chore.With("fail"))
		s.add("next", errand.After(s.enqueueBatchVia(s.Client, b)))
		s.works("fail")
		s.check(s.Delete(s.ctx, member))
		s.check(s.GiveUp(s.ctx, b.ID()))
		s.works("next")
	})
}

func TestAnActionOnRunningJobsSparesThoseThatTakeTheirWorkers(t *testing.T) {
	tellStory(t, func(s *story) {
		const workers = 2
		s.addAll(slices.Repeat([]errand.Request{chore.With("hang")}, 10))
		s.serve(errand.ServerConfig{Workers: workers, StopGrace: time.Millisecond})
		s.eventually("the first jobs run", func() bool { return s.total(errand.Running) == workers })
		// The server follows the store's clock only to within a round trip.
		first := s.find(errand.Filter{States: []errand.State{errand.Running}})[0]
		running := errand.Filter{States: []errand.State{errand.Running}, AsOf: first.Changed}
		for _, want := range []int{workers, 0} {
			n, err := s.CancelWhere(s.ctx, running)
			s.check(err)
			s.same("cancelled", n, want)
			s.eventually("the next jobs run", func() bool { return s.total(errand.Cancelled) == workers && s.total(errand.Running) == workers })
		}
	})
}

func TestAnEditedCopyDoesNotHoldTheOriginalsKey(t *testing.T) {
	tellStory(t, func(s *story) {
		id := s.add("fail", errand.Unique("order-1"))
		s.works("fail")
		_, err := s.RequeueWith(s.ctx, id, json.RawMessage(`"order 2"`))
		s.check(err)
		s.add("order 1", errand.Unique("order-1"))
		s.works("order 2", "order 1")
		n, err := s.RequeueWhere(s.ctx, errand.Filter{States: []errand.State{errand.Failed}})
		s.check(err)
		s.same("originals requeued with their group", n, 0)
	})
}
