package systemtest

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
	"github.com/errand/errand/internal/dev/testrig"
)

func TestLogAndProgressAreLive(t *testing.T) {
	tellStory(t, func(s *story) {
		talker, next := errand.Define[int]("talker", errand.Backoff(0, 0)), make(chan struct{})
		testrig.Handle(s.Rig, talker, func(ctx context.Context, _ int) error {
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
		stop := s.Serve(errand.ServerConfig{EchoJobLogs: true, Logger: slog.New(slog.NewTextHandler(&echo, nil))})
		id := s.MustEnqueue(talker.With(0))
		s.Eventually("progress shows", func() bool { return s.MustJob(id).Progress == errand.Progress{Done: 1, Total: 2, Note: "half"} })
		page, err := s.Log(s.Ctx, id, 0)
		s.Check(err)
		s.Same("lines", s.logOf(id), []string{"first try", `sending user=42 mail.to="a b"`})
		s.Same("levels and Done", fmt.Sprint(page.Lines[0].Level, page.Lines[1].Level, page.Done), "DEBUG WARN false")

		close(next)
		s.Same("progress", s.Ends(id, errand.Succeeded).Progress, errand.Progress{Done: 2, Total: 2})
		page, err = s.Log(s.Ctx, id, page.Next)
		s.Check(err)
		s.Same("the rest", fmt.Sprintln(len(page.Lines), page.Lines[0].Text, page.Done), "1 sent true\n")
		page, err = s.Log(s.Ctx, id, 1)
		s.Check(err)
		s.Same("lines from within the first", len(page.Lines), 2)
		stop()
		s.Says(echo.String(), "msg=sent job="+id.String(), "an attempt failed", "error=again")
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
		testrig.Handle(s.Rig, spew, func(ctx context.Context, _ int) error {
			if errand.Current(ctx).Attempt == 1 {
				spewLines(ctx, 0, 1100)
				return errors.New("again")
			}
			spewLines(ctx, 1100, 1300)
			return nil
		})
		id := s.MustEnqueue(spew.With(0))
		s.Works()
		lines := s.logOf(id)
		gap := slices.IndexFunc(lines, func(line string) bool { return strings.HasSuffix(line, "bytes of log left out]") })
		if size := len(strings.Join(lines, "")); size > 10<<20 || size < 8<<20 || gap < 100 {
			s.T.Fatalf("the log has %d bytes, and its gap at line %d", size, gap)
		}
		for i, line := range lines {
			want := i
			if i > gap {
				want += 1300 - len(lines)
			}
			if i != gap {
				s.Same("a line's number", line[:5], fmt.Sprintf("%05d", want))
			}
		}
		s.Check(s.Delete(s.Ctx, id))
		s.Same("records left", s.Records("job/")+s.Records("logs/"), 0)
	})
}

func TestAllLogsShareACap(t *testing.T) {
	tellStory(t, func(s *story) {
		testrig.Handle(s.Rig, spew, func(ctx context.Context, n int) error {
			spewLines(ctx, 0, n)
			return nil
		})
		ids := s.AddAll(slices.Repeat([]errand.Request{spew.With(10)}, 3))
		s.Works()
		s.WorkWith(errand.ServerConfig{Retention: errand.Retention{LogBytes: 250 << 10}})
		s.Same("lines", []int{len(s.logOf(ids[0])), len(s.logOf(ids[1])), len(s.logOf(ids[2]))}, []int{1, 10, 10})
		s.Says(s.logOf(ids[0])[0], "left out")
		s.Is(ids[0], errand.Succeeded)
	})
}

func TestOversizedOutputIsRefusedOrClipped(t *testing.T) {
	tellStory(t, func(s *story) {
		huge, loud := strings.Repeat("é", 1<<19), errand.Define[int]("loud")
		testrig.Handle(s.Rig, loud, func(ctx context.Context, _ int) error {
			s.Note(errand.SetResult(ctx, huge))
			s.Note(errand.SetResult(ctx, func() {}))
			errand.Logger(ctx).Info(huge)
			errand.SetProgress(ctx, 0, 0, huge)
			return errand.Permanent(errors.New("start " + huge + " cause"))
		})
		id := s.MustEnqueue(loud.With(0))
		s.Says(strings.Join(s.WorkWith(errand.ServerConfig{}), "\n"), "the limit is 1 MiB", "the result cannot be encoded")
		job := s.Is(id, errand.Failed)
		s.Says(job.Error, "start ", "bytes left out", " cause")
		s.Says(job.Progress.Note, "bytes left out")
		s.Says(s.logOf(id)[0], "bytes left out")
	})
}

func TestScenarioNULAndInvalidUTF8AmongAHundredJobs(t *testing.T) {
	tellStory(t, func(s *story) {
		const dirty, readable = "a\x00b\xffc", "a\x00b\ufffdc"
		kind, arrived, together := errand.Define[int]("crowd"), make(chan int, 100), make(chan struct{})
		testrig.Handle(s.Rig, kind, func(ctx context.Context, n int) error {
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
		ids := s.AddAll(requests)
		s.Serve(errand.ServerConfig{})
		for range ids {
			receive(s, arrived)
		}
		s.Same("running with the default workers", s.Total(errand.Running), 100)
		close(together)
		job := s.Ends(ids[50], errand.Failed)
		s.Eventually("the others succeed", func() bool { return s.Total(errand.Succeeded) == 99 })
		var result string
		s.Check(job.DecodeResult(&result))
		s.Same("texts", []string{job.Error, result, job.Progress.Note, s.logOf(job.ID)[0]}, slices.Repeat([]string{readable}, 4))
		s.Same("found by its text", len(s.FindAll(errand.Filter{Text: "a\x00b"})), 1)
	})
}
