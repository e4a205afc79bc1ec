package errandtest_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/store/sqlitestore"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRunReturnsResultProgressAndLog(t *testing.T) {
	o := errandtest.Run(t, SendWelcome, func(ctx context.Context, w Welcome) error {
		errand.Logger(ctx).Info("sending", "user", w.UserID, "tenant", errand.Current(ctx).Headers["tenant"])
		errand.SetProgress(ctx, 1, 2, "half")
		return errand.SetResult(ctx, w.UserID+1)
	}, Welcome{42}, errand.Header("tenant", "acme"), errand.Delay(time.Hour), errand.Keep(time.Microsecond))
	must(t, o.Err)
	if string(o.Job.Result) != "43" || o.Job.Progress.Note != "half" || len(o.Log) != 1 || o.Log[0].Text != "sending user=42 tenant=acme" {
		t.Errorf("job %+v, log %+v", o.Job, o.Log)
	}
}

func TestRunMakesOneAttempt(t *testing.T) {
	errDown := errors.New("down")
	for name, c := range map[string]struct {
		handler func(context.Context) error
		opt     errand.Option
		state   errand.State
		text    string
	}{
		"error":           {func(context.Context) error { return errDown }, errand.Option{}, errand.Retrying, "down"},
		"immediate retry": {func(context.Context) error { return errDown }, errand.Backoff(0, 0), errand.Enqueued, "down"},
		"permanent":       {func(context.Context) error { return errand.Permanent(errDown) }, errand.Option{}, errand.Failed, "down"},
		"snooze":          {func(context.Context) error { return errand.Snooze(time.Hour) }, errand.Option{}, errand.Scheduled, "snoozed"},
		"panic":           {func(context.Context) error { panic("boom") }, errand.Option{}, errand.Retrying, "errandtest_test.go"},
		"Goexit":          {func(context.Context) error { runtime.Goexit(); return nil }, errand.Option{}, errand.Retrying, "Goexit"},
		"time-out":        {func(ctx context.Context) error { <-ctx.Done(); return context.Cause(ctx) }, errand.Timeout(time.Minute), errand.Retrying, "timed out"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				calls := 0
				o := errandtest.Run(t, SendWelcome, func(ctx context.Context, _ Welcome) error {
					calls++
					return c.handler(ctx)
				}, Welcome{}, c.opt)
				if calls != 1 || o.Job.State != c.state || !strings.Contains(fmt.Sprint(o.Err), c.text) || c.text == "down" && !errors.Is(o.Err, errDown) {
					t.Errorf("%d calls, %s, error %v", calls, o.Job.State, o.Err)
				}
			})
		})
	}
}

// stopped is a test whose Fatalf only notes the message and ends the goroutine.
type stopped struct {
	testing.TB
	message string
}

func (s *stopped) Fatalf(format string, args ...any) {
	s.message = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func failure(t *testing.T, test func(testing.TB)) string {
	s, done := &stopped{TB: t}, make(chan struct{})
	go func() {
		defer close(done)
		test(s)
	}()
	<-done
	return s.message
}

func TestAssertEnqueued(t *testing.T) {
	client := errandtest.NewClient(t)
	errandtest.AssertEnqueued(t, client, SendWelcome)
	ids, err := client.EnqueueMany(t.Context(), []errand.Request{
		SendWelcome.With(Welcome{1}, errand.Delay(time.Hour)), SendWelcome.With(Welcome{2}, errand.Queue("mail")),
		SendWelcome.With(Welcome{3}), errand.Define[int]("other").With(4),
	})
	must(t, err)
	must(t, client.Cancel(t.Context(), ids[2]))
	jobs := errandtest.AssertEnqueued(t, client, SendWelcome, Welcome{1}, Welcome{2})
	if jobs[0].State != errand.Scheduled || jobs[1].Queue != "mail" || jobs[1].Args.UserID != 2 {
		t.Errorf("jobs %+v", jobs)
	}
	for _, want := range [][]Welcome{nil, {{1}}, {{2}, {1}}, {{1}, {2}, {3}}} {
		message := failure(t, func(tb testing.TB) { errandtest.AssertEnqueued(tb, client, SendWelcome, want...) })
		if !strings.Contains(message, `[{"UserID":1} {"UserID":2}]`) {
			t.Errorf("wanting %v, the failure is %q", want, message)
		}
	}
}

func TestEnqueuedReadsEveryPage(t *testing.T) {
	client := errandtest.NewClient(t)
	_, err := client.EnqueueMany(t.Context(), slices.Repeat([]errand.Request{SendWelcome.With(Welcome{})}, 1001))
	must(t, err)
	if n := len(errandtest.Enqueued(t, client, SendWelcome)); n != 1001 {
		t.Errorf("%d jobs", n)
	}
}

func TestEnqueuedInATransaction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "app.db")
		s, err := sqlitestore.Open(t.Context(), path)
		must(t, err)
		defer s.Close()
		db, err := sql.Open("sqlite", path)
		must(t, err)
		defer db.Close()
		tx, err := db.BeginTx(t.Context(), nil)
		must(t, err)

		client := errand.NewClient(s)
		inside := client.In(sqlitestore.Tx(tx))
		_, err = inside.Enqueue(t.Context(), SendWelcome.With(Welcome{42}))
		must(t, err)
		errandtest.AssertEnqueued(t, inside, SendWelcome, Welcome{42})
		errandtest.AssertEnqueued(t, client, SendWelcome)
		must(t, tx.Commit())
		errandtest.AssertEnqueued(t, client, SendWelcome, Welcome{42})
	})
}

func TestDrainRunsWhatIsDueAndLeavesTheClockAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, start := errandtest.NewClient(t), time.Now()
		server := errand.NewServer(client, errand.ServerConfig{
			Workers: 1, Logger: slog.New(slog.DiscardHandler),
			Schedules: []errand.Schedule{{Name: "weekly", Spec: "@every 168h", Request: SendWelcome.With(Welcome{4})}},
		})
		var ran []int64
		SendWelcome.Handle(server, func(_ context.Context, w Welcome) error {
			ran = append(ran, w.UserID)
			return nil
		})
		first, err := client.Enqueue(t.Context(), SendWelcome.With(Welcome{1}))
		must(t, err)
		_, err = client.EnqueueMany(t.Context(), []errand.Request{
			SendWelcome.With(Welcome{2}, errand.After(first)), SendWelcome.With(Welcome{3}, errand.Delay(time.Hour)),
		})
		must(t, err)
		for _, step := range []struct {
			at   time.Duration
			want []int64
		}{{0, []int64{1, 2}}, {time.Hour - time.Microsecond, nil}, {time.Hour, []int64{3}}, {168 * time.Hour, []int64{4}}} {
			time.Sleep(time.Until(start.Add(step.at)))
			ran = nil
			errandtest.Drain(t, server)
			if !slices.Equal(ran, step.want) || time.Since(start) != step.at {
				t.Fatalf("at %s: ran %v until %s, want %v", step.at, ran, time.Since(start), step.want)
			}
		}
	})
}
