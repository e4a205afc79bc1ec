package errand_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand"
)

func TestLogAndProgressAreLive(t *testing.T) {
	tellStory(t, func(s *story) {
		talker, next := errand.Define[int]("talker", errand.Backoff(0, 0)), make(chan struct{})
		storyHandles(s, talker, func(ctx context.Context, _ int) error {
			if errand.Current(ctx).Attempt == 1 {
				errand.Logger(ctx).Debug("first try")
				return errors.New("again")
			}
			errand.Logger(ctx).With("user", 42).WithGroup("mail").Warn("sending", "to", "a b")
			errand.SetProgress(ctx, 1, 2, "half")
			select {
			case <-next:
			case <-ctx.Done():
			}
			errand.Logger(ctx).Info("sent")
			errand.SetProgress(ctx, 2, 2, "")
			return nil
		})
		var echo bytes.Buffer
		stop := s.serve(errand.ServerConfig{EchoJobLogs: true, Logger: slog.New(slog.NewTextHandler(&echo, nil))})
		id := s.enqueue(talker.With(0))
		s.eventually("progress shows", func() bool { return s.job(id).Progress == errand.Progress{Done: 1, Total: 2, Note: "half"} })
		page, err := s.Log(s.ctx, id, 0)
		s.check(err)
		s.same("lines", s.logOf(id), []string{"first try", `sending user=42 mail.to="a b"`})
		s.same("levels and Done", fmt.Sprint(page.Lines[0].Level, page.Lines[1].Level, page.Done), "DEBUG WARN false")

		close(next)
		s.same("progress", s.ends(id, errand.Succeeded).Progress, errand.Progress{Done: 2, Total: 2})
		page, err = s.Log(s.ctx, id, page.Next)
		s.check(err)
		s.same("the rest", fmt.Sprintln(len(page.Lines), page.Lines[0].Text, page.Done), "1 sent true\n")
		page, err = s.Log(s.ctx, id, 1)
		s.check(err)
		s.same("lines from within the first", len(page.Lines), 2)
		stop()
		s.says(echo.String(), "msg=sent job="+id.String(), "an attempt failed", "error=again")
	})
}

// spew logs numbered lines of 10 KiB.
var spew = errand.Define[int]("spew", errand.Backoff(0, 0))

func spewLines(ctx context.Context, from, to int) {
	for i := from; i < to; i++ {
		errand.Logger(ctx).Info(fmt.Sprintf("%05d", i) + strings.Repeat(".", 10<<10))
	}
}

func TestALongLogKeepsItsStartAndItsNewestPart(t *testing.T) {
	tellStory(t, func(s *story) {
		// The first attempt overflows in the server, and the second in the store.
		storyHandles(s, spew, func(ctx context.Context, _ int) error {
			if errand.Current(ctx).Attempt == 1 {
				spewLines(ctx, 0, 1100)
				return errors.New("again")
			}
			spewLines(ctx, 1100, 1300)
			return nil
		})
		id := s.enqueue(spew.With(0))
		s.works()
		lines := s.logOf(id)
		gap := slices.IndexFunc(lines, func(line string) bool { return strings.HasSuffix(line, "bytes of log left out]") })
		if size := len(strings.Join(lines, "")); size > 10<<20 || size < 8<<20 || gap < 100 {
			s.t.Fatalf("the log has %d bytes, and its gap at line %d", size, gap)
		}
		for i, line := range lines {
			want := i
			if i > gap {
				want += 1300 - len(lines)
			}
			if i != gap {
				s.same("a line's number", line[:5], fmt.Sprintf("%05d", want))
			}
		}
		s.check(s.Delete(s.ctx, id))
		s.same("records left", s.records("job/")+s.records("logs/"), 0)
	})
}

func TestAllLogsShareACap(t *testing.T) {
	tellStory(t, func(s *story) {
		storyHandles(s, spew, func(ctx context.Context, n int) error {
			spewLines(ctx, 0, n)
			return nil
		})
		ids := s.addAll(slices.Repeat([]errand.Request{spew.With(10)}, 3))
		s.works()
		s.workWith(errand.ServerConfig{Retention: errand.Retention{LogBytes: 250 << 10}})
		s.same("lines", []int{len(s.logOf(ids[0])), len(s.logOf(ids[1])), len(s.logOf(ids[2]))}, []int{1, 10, 10})
		s.says(s.logOf(ids[0])[0], "left out")
		s.is(ids[0], errand.Succeeded)
	})
}

func TestOversizedOutputIsRefusedOrClipped(t *testing.T) {
	tellStory(t, func(s *story) {
		huge, loud := strings.Repeat("é", 1<<19), errand.Define[int]("loud")
		storyHandles(s, loud, func(ctx context.Context, _ int) error {
			s.note(errand.SetResult(ctx, huge))
			s.note(errand.SetResult(ctx, func() {}))
			errand.Logger(ctx).Info(huge)
			errand.SetProgress(ctx, 0, 0, huge)
			return errand.Permanent(errors.New("start " + huge + " cause"))
		})
		id := s.enqueue(loud.With(0))
		s.says(strings.Join(s.workWith(errand.ServerConfig{}), "\n"), "the limit is 1 MiB", "the result cannot be encoded")
		job := s.is(id, errand.Failed)
		s.says(job.Error, "start ", "bytes left out", " cause")
		s.says(job.Progress.Note, "bytes left out")
		s.says(s.logOf(id)[0], "bytes left out")
	})
}

func TestHandlerCallsDoNothingOutsideAHandler(t *testing.T) {
	ctx := t.Context()
	errand.SetProgress(ctx, 1, 2, "")
	parents, err := errand.Parents(ctx)
	if err = errors.Join(err, errand.SetResult(ctx, 1)); err != nil || parents != nil || !errand.Current(ctx).ID.IsZero() || errand.Logger(ctx) != slog.Default() {
		t.Errorf("parents %v, attempt %v, error %v", parents, errand.Current(ctx), err)
	}
}

func TestScenarioNULAndInvalidUTF8AmongAHundredJobs(t *testing.T) {
	tellStory(t, func(s *story) {
		const dirty, readable = "a\x00b\xffc", "a\x00b\ufffdc"
		kind, arrived, together := errand.Define[int]("crowd"), make(chan int, 100), make(chan struct{})
		storyHandles(s, kind, func(ctx context.Context, n int) error {
			arrived <- n
			select {
			case <-together:
			case <-ctx.Done():
			}
			if n != 50 {
				return nil
			}
			errand.Logger(ctx).Info(dirty)
			errand.SetProgress(ctx, 1, 1, dirty)
			return errand.Permanent(errors.Join(errand.SetResult(ctx, readable), errors.New(dirty)))
		})
		requests := make([]errand.Request, 100)
		for i := range requests {
			requests[i] = kind.With(i)
		}
		ids := s.addAll(requests)
		s.serve(errand.ServerConfig{})
		for range ids {
			receive(s.rig, arrived)
		}
		s.same("running with the default workers", s.total(errand.Running), 100)
		close(together)
		job := s.ends(ids[50], errand.Failed)
		s.eventually("the others succeed", func() bool { return s.total(errand.Succeeded) == 99 })
		var result string
		s.check(job.DecodeResult(&result))
		s.same("texts", []string{job.Error, result, job.Progress.Note, s.logOf(job.ID)[0]}, slices.Repeat([]string{readable}, 4))
		s.same("found by its text", len(s.find(errand.Filter{Text: "a\x00b"})), 1)
	})
}
