package systemtest

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testrig"
	"github.com/errand/errand/store"
)

func TestRetriesBackOffUntilTheyRunOut(t *testing.T) {
	tellStory(t, func(s *story) {
		const day = 24 * time.Hour
		failing := errand.Define[int]("failing", errand.Retries(3), errand.Backoff(day, 3*day))
		testrig.Handle(s.Rig, failing, func(ctx context.Context, _ int) error {
			s.Note(errand.Current(ctx).Attempt, "of", errand.Current(ctx).MaxAttempts)
			return errors.New("no")
		})
		id := s.MustEnqueue(failing.With(0))
		for i, want := range []time.Duration{day, 2 * day, 3 * day} {
			s.Works([]string{"1 of 4", "2 of 4", "3 of 4"}[i])
			job := s.Is(id, errand.Retrying)
			if wait := job.RunAt.Sub(job.Changed); wait < want*9/10 || wait > want*11/10 || job.Attempts != i+1 {
				s.T.Fatalf("after attempt %d the wait is %s, want about %s", job.Attempts, wait, want)
			}
			s.Says(job.WaitingFor, "its next attempt")
			s.jumpTo(job.RunAt.Add(time.Minute))
		}
		s.Works("4 of 4")
		job, err := s.Wait(s.Ctx, id)
		failure, _ := errors.AsType[*errand.JobError](err)
		s.Same("the error", failure, &errand.JobError{ID: id, Kind: "failing", State: errand.Failed, Reason: "no"})
		s.Refuses(job.DecodeResult(new(int)), errand.ErrNotFound, "no result")
		s.MustRequeue(id)
		s.Works("1 of 4")
	})
}

func TestDefaultRetriesSpreadFromSecondsToTwoHours(t *testing.T) {
	tellInBubble(t, func(s *story) {
		id, twin := s.Add("flaky"), s.Add("flaky twin")
		var waits []time.Duration
		apart := false
		for s.Works("flaky", "flaky twin"); s.MustJob(id).State == errand.Retrying; s.WorkWith(errand.ServerConfig{}) {
			job := s.MustJob(id)
			waits, apart = append(waits, time.Until(job.RunAt)), apart || !job.RunAt.Equal(s.MustJob(twin).RunAt)
			time.Sleep(3 * time.Hour)
		}
		if len(waits) != 10 || waits[0] < 2*time.Second || waits[0] > 4*time.Second || (waits[9]-2*time.Hour).Abs() > 12*time.Minute || !apart {
			s.T.Errorf("the waits are %v; with jitter: %t", waits, apart)
		}
		s.Same("attempts", s.Is(id, errand.Failed).Attempts, 11)
	})
}

type brokenError struct{ text string }

func (e *brokenError) Error() string { return e.text }

func TestWaysForAnAttemptToEnd(t *testing.T) {
	errNo := errors.New("no")
	timeOut := func(ctx context.Context) error {
		<-ctx.Done()
		if !errors.Is(context.Cause(ctx), errand.ErrTimeout) {
			return errNo
		}
		return ctx.Err()
	}
	type ending struct {
		handler       func(context.Context) error
		opt           errand.Option
		state         errand.State
		attempts      int
		wait          time.Duration
		reason, stack string
	}
	once, brief := errand.AtMostOnce(), errand.Timeout(time.Millisecond)
	endings := map[string]ending{
		"permanent":      {handler: func(context.Context) error { return errand.Permanent(errNo) }, state: errand.Failed, attempts: 1, reason: "no"},
		"permanent nil":  {handler: func(context.Context) error { return errand.Permanent(nil) }, state: errand.Succeeded, attempts: 1},
		"retry after":    {handler: func(context.Context) error { return errand.RetryAfter(errNo, 7*time.Hour) }, state: errand.Retrying, attempts: 1, wait: 7 * time.Hour},
		"snooze":         {handler: func(context.Context) error { return errand.Snooze(5 * time.Hour) }, opt: errand.Retries(0), state: errand.Scheduled, wait: 5 * time.Hour, reason: "snoozed"},
		"panic":          {handler: func(context.Context) error { panic("boom") }, state: errand.Retrying, attempts: 1, reason: "panic: boom", stack: "retry_test.go"},
		"panic nil":      {handler: func(context.Context) error { panic(nil) }, state: errand.Retrying, attempts: 1, reason: "panic", stack: "retry_test.go"},
		"Goexit":         {handler: func(context.Context) error { runtime.Goexit(); return nil }, state: errand.Retrying, attempts: 1, reason: "Goexit", stack: "retry_test.go"},
		"nil in error":   {handler: func(context.Context) error { return (*brokenError)(nil) }, state: errand.Retrying, attempts: 1, reason: "nil pointer", stack: "retry_test.go"},
		"time-out":       {handler: timeOut, opt: brief, state: errand.Retrying, attempts: 1, reason: "timed out after 1ms"},
		"late success":   {handler: func(ctx context.Context) error { <-ctx.Done(); return nil }, opt: brief, state: errand.Succeeded, attempts: 1},
		"once, in error": {handler: func(context.Context) error { return errNo }, opt: once, state: errand.Failed, attempts: 1, reason: "no"},
		"once, snoozed":  {handler: func(context.Context) error { return errand.Snooze(time.Hour) }, opt: once, state: errand.Failed, attempts: 1, reason: "at most once"},
	}
	tellStory(t, func(s *story) {
		kind := errand.Define[string]("ending", errand.Backoff(time.Hour, time.Hour))
		testrig.Handle(s.Rig, kind, func(ctx context.Context, name string) error { return endings[name].handler(ctx) })
		ids := map[string]errand.ID{}
		for name, e := range endings {
			ids[name] = s.MustEnqueue(kind.With(name, e.opt))
		}
		s.Works()
		for name, e := range endings {
			job := s.Is(ids[name], e.state)
			last := job.History[len(job.History)-1]
			s.Says(last.Reason, e.reason)
			s.Says(last.Stack, e.stack)
			s.Same(name+": attempts", job.Attempts, e.attempts)
			if e.wait != 0 {
				s.Same(name+": wait", job.RunAt.Sub(job.Changed), e.wait)
			}
		}
	})
}

func TestHistoryKeepsItsStartAndItsNewestPart(t *testing.T) {
	tellStory(t, func(s *story) {
		restless, snoozes := errand.Define[int]("restless", errand.Retries(0)), 0
		testrig.Handle(s.Rig, restless, func(ctx context.Context, _ int) error {
			snoozes++
			if snoozes <= 36 {
				return errand.Snooze(-time.Duration(snoozes))
			}
			job, err := s.Job(ctx, errand.Current(ctx).ID)
			s.Note(len(job.History), job.Attempts)
			return err
		})
		id := s.MustEnqueue(restless.With(0))
		s.Check(s.Server(errand.ServerConfig{Name: "box"}).Drain(s.Ctx))
		s.Same("entries and attempts while it runs", s.Noted(), []string{"100 1"})
		h := s.Is(id, errand.Succeeded).History
		s.Same("history", []string{h[1].Server, h[2].Reason, string(h[10].State), h[10].Reason, h[len(h)-4].Reason},
			[]string{"box", "snoozed for -1ns", "", "13 entries left out", "snoozed for -36ns"})
	})
}

func TestScenarioAJobStaysOnItsNamedQueue(t *testing.T) {
	tellStory(t, func(s *story) {
		id := s.Add("flaky", errand.Queue("mail"), errand.Retries(1), errand.Backoff(time.Hour, time.Hour))
		runsOnlyOnItsQueue := func(then errand.State) {
			s.T.Helper()
			s.Same("on another queue", s.WorkWith(errand.ServerConfig{Queues: []errand.QueueConfig{{Name: "default"}}}), []string{})
			s.Same("on its own", s.WorkWith(errand.ServerConfig{Queues: []errand.QueueConfig{{Name: "mail"}}}), []string{"flaky"})
			s.Same("its queue", s.Is(id, then).Queue, "mail")
		}
		runsOnlyOnItsQueue(errand.Retrying)
		s.Jump(2 * time.Hour)
		runsOnlyOnItsQueue(errand.Failed)
		s.MustRequeue(id)

		// A server that is no longer registered holds the job.
		_, claimed, err := s.Base.Exchange(s.Ctx, store.Exchange{
			Want: []store.Want{{Queue: "mail", Kinds: []string{"chore"}, N: 1}}, Owner: store.ID{1}, Now: store.TimeOf(s.clock()),
		})
		s.Check(err)
		s.Same("claimed", len(claimed), 1)
		stop := s.Serve(errand.ServerConfig{Lease: time.Second, Queues: []errand.QueueConfig{{Name: "default"}}})
		s.reaches(id, errand.Enqueued)
		stop()
		runsOnlyOnItsQueue(errand.Retrying)
		s.Same("attempts", s.MustJob(id).Attempts, 1)
	})
}
