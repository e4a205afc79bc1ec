package telemetry_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/errand/errand"
	"github.com/errand/errand/store/memstore"
	"github.com/errand/errand/telemetry"
)

var work = errand.Define[string]("work", errand.Retries(1), errand.Backoff(0, 0))

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func enqueue(t *testing.T, client *errand.Client, r errand.Request) errand.ID {
	t.Helper()
	id, err := client.Enqueue(t.Context(), r)
	check(t, err)
	return id
}

func newServer(client *errand.Client, middleware errand.Middleware) *errand.Server {
	return errand.NewServer(client, errand.ServerConfig{Middleware: []errand.Middleware{middleware}, Logger: slog.New(slog.DiscardHandler)})
}

// scrape returns the values of the metrics with a prefix, by name and label values.
func scrape(t *testing.T, metrics *telemetry.Metrics, prefix string) map[string]float64 {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	check(t, registry.Register(metrics))
	families, err := registry.Gather()
	check(t, err)
	values := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			key := family.GetName()
			for _, label := range m.GetLabel() {
				key += " " + label.GetValue()
			}
			if rest, ok := strings.CutPrefix(key, prefix); ok {
				values[rest] = m.GetGauge().GetValue() + m.GetCounter().GetValue() + m.GetHistogram().GetSampleSum()
			}
		}
	}
	return values
}

func TestAttemptsAreCountedByOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := errand.NewClient(memstore.New())
		metrics := telemetry.NewMetrics(nil)
		server := newServer(client, metrics.Middleware)
		work.Handle(server, func(ctx context.Context, what string) error {
			switch what {
			case "take 3 s":
				<-time.After(3 * time.Second)
				return nil
			case "give up":
				return errand.Permanent(errors.New("no"))
			case "snooze":
				return errand.Snooze(time.Hour)
			case "panic":
				panic("boom")
			}
			<-ctx.Done()
			return ctx.Err()
		})
		ids := map[string]errand.ID{}
		for _, what := range []string{"take 3 s", "give up", "snooze", "panic", "be cancelled", "outlast the server"} {
			ids[what] = enqueue(t, client, work.With(what))
		}
		ctx, stop := context.WithCancel(t.Context())
		stopped := make(chan error)
		go func() { stopped <- server.Run(ctx) }()
		_, err := client.Wait(ctx, ids["take 3 s"])
		check(t, err)
		if diff := cmp.Diff(map[string]float64{"work default": 3}, scrape(t, metrics, "errand_attempt_duration_seconds ")); diff != "" {
			t.Error(diff)
		}
		if diff := cmp.Diff(map[string]float64{"work default": 2}, scrape(t, metrics, "errand_attempts_running ")); diff != "" {
			t.Error(diff)
		}
		check(t, client.Cancel(ctx, ids["be cancelled"]))
		stop()
		check(t, <-stopped)

		want := map[string]float64{
			"succeeded default": 1, "retrying default": 1, "failed default": 2, "snoozed default": 1, "cancelled default": 1, "interrupted default": 1,
		}
		if diff := cmp.Diff(want, scrape(t, metrics, "errand_attempts_total work ")); diff != "" {
			t.Error(diff)
		}
		job, err := client.Job(t.Context(), ids["panic"])
		check(t, err)
		if job.Error != "panic: boom" {
			t.Errorf("the panic was recorded as %q", job.Error)
		}
	})
}

func TestPanicAtAShutdownCountsAsTheFailureThatItIs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := errand.NewClient(memstore.New())
		metrics := telemetry.NewMetrics(nil)
		server := newServer(client, metrics.Middleware)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		work.Handle(server, func(ctx context.Context, _ string) error {
			stop()
			<-ctx.Done()
			panic("boom")
		})
		id := enqueue(t, client, work.With("", errand.Retries(0)))
		check(t, server.Run(ctx))
		job, err := client.Job(t.Context(), id)
		check(t, err)
		if counted := scrape(t, metrics, "errand_attempts_total work "); job.State != errand.Failed || counted["failed default"] != 1 {
			t.Errorf("a job that is %s was counted as %v", job.State, counted)
		}
	})
}

func TestStoreIsReadAtEachScrape(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := errand.NewClient(memstore.New())
		metrics := telemetry.NewMetrics(client)
		enqueue(t, client, work.With("old", errand.Queue("mail")))
		<-time.After(90 * time.Second)
		enqueue(t, client, work.With("new", errand.Queue("mail")))
		enqueue(t, client, work.With("later", errand.Delay(time.Hour)))
		check(t, client.PauseQueue(t.Context(), "mail"))

		want := map[string]float64{
			"store_up": 1, "servers": 0, "stuck_attempts": 0, "failing_tasks": 0,
			"jobs work mail enqueued": 2, "jobs work default scheduled": 1,
			"queue_depth mail": 2, "queue_depth default": 0,
			"queue_oldest_wait_seconds mail": 90, "queue_oldest_wait_seconds default": 0,
			"queue_unhandled mail": 2, "queue_unhandled default": 0,
			"queue_paused mail": 1, "queue_paused default": 0,
		}
		if diff := cmp.Diff(want, scrape(t, metrics, "errand_")); diff != "" {
			t.Error(diff)
		}
		if problems, err := testutil.CollectAndLint(metrics); err != nil || len(problems) > 0 {
			t.Errorf("lint: %v, %v", problems, err)
		}

		check(t, client.Store().Close())
		if diff := cmp.Diff(map[string]float64{"store_up": 0}, scrape(t, metrics, "errand_")); diff != "" {
			t.Error(diff)
		}
	})
}

func TestFailuresCountFromZeroBeforeTheFirstAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := errand.NewClient(memstore.New())
		metrics := telemetry.NewMetrics(client)
		server := newServer(client, metrics.Middleware)
		work.Handle(server, func(context.Context, string) error { return errand.Permanent(errors.New("no")) })
		enqueue(t, client, work.With("", errand.Queue("mail"), errand.Delay(time.Hour)))
		enqueue(t, client, errand.Define[string]("unhandled").With(""))
		want := func(failures float64) {
			t.Helper()
			got := scrape(t, metrics, "errand_attempts_total ")
			maps.DeleteFunc(got, func(series string, _ float64) bool { return !strings.Contains(series, " failed ") })
			if diff := cmp.Diff(map[string]float64{"work failed default": failures, "work failed mail": 0}, got); diff != "" {
				t.Error(diff)
			}
		}
		check(t, server.Start(t.Context()))
		want(0)
		enqueue(t, client, work.With(""))
		check(t, server.Drain(t.Context()))
		want(1)
	})
}

func newTracing() (*telemetry.Tracing, *tracetest.SpanRecorder, trace.Tracer) {
	recorder := tracetest.NewSpanRecorder()
	provider := sdk.NewTracerProvider(sdk.WithSpanProcessor(recorder))
	return telemetry.NewTracing(provider), recorder, provider.Tracer("test")
}

func attributeOf(span sdk.ReadOnlySpan, key attribute.Key) string {
	set := attribute.NewSet(span.Attributes()...)
	value, _ := set.Value(key)
	return value.String()
}

func TestEachAttemptLinksToItsEnqueue(t *testing.T) {
	tracing, recorder, tracer := newTracing()
	client := errand.NewClient(memstore.New(), tracing.EnqueueMiddleware)
	server := newServer(client, tracing.Middleware)
	work.Handle(server, func(ctx context.Context, _ string) error {
		trace.SpanFromContext(ctx).AddEvent("inside")
		if errand.Current(ctx).Attempt == 1 {
			return errors.New("not yet")
		}
		return nil
	})
	ctx, request := tracer.Start(t.Context(), "request")
	id, err := client.Enqueue(ctx, work.With("private"))
	check(t, err)
	check(t, server.Drain(ctx))

	spans := recorder.Ended()
	if len(spans) != 3 {
		t.Fatalf("got %d spans", len(spans))
	}
	sent := spans[0]
	if sent.Name() != "enqueue work" || sent.SpanKind() != trace.SpanKindProducer || !sent.Parent().Equal(request.SpanContext()) {
		t.Errorf("the enqueue is %q, a %s under %v", sent.Name(), sent.SpanKind(), sent.Parent())
	}
	for i, want := range []string{"run work 1 retrying Error not yet", "run work 2 succeeded Unset "} {
		run := spans[i+1]
		got := fmt.Sprint(run.Name(), " ", attributeOf(run, "errand.attempt"), " ", attributeOf(run, "errand.outcome"), " ", run.Status().Code, " ", run.Status().Description)
		if got != want || run.Parent().IsValid() || len(run.Events()) != 1 {
			t.Errorf("got %q under %v with events %v, want %q", got, run.Parent(), run.Events(), want)
		}
		if links := run.Links(); len(links) != 1 || !links[0].SpanContext.Equal(sent.SpanContext().WithRemote(true)) {
			t.Errorf("attempt %d links to %v", i+1, links)
		}
	}
	for _, span := range spans {
		if attributeOf(span, "messaging.message.id") != id.String() || strings.Contains(fmt.Sprint(span.Attributes()), "private") {
			t.Errorf("%s has %v", span.Name(), span.Attributes())
		}
	}
}

func TestBatchHasOneEnqueueSpan(t *testing.T) {
	tracing, recorder, _ := newTracing()
	client := errand.NewClient(memstore.New(), tracing.EnqueueMiddleware)
	server := newServer(client, tracing.Middleware)
	work.Handle(server, func(context.Context, string) error { return nil })
	batch := errand.NewBatch("both")
	batch.Add(work.With("second", errand.After(batch.Add(work.With("first")))))
	_, err := client.EnqueueBatch(t.Context(), batch)
	check(t, err)
	check(t, server.Drain(t.Context()))

	spans := recorder.Ended()
	if len(spans) != 3 || spans[0].Name() != "enqueue" || attributeOf(spans[0], "messaging.batch.message_count") != "3" {
		t.Fatalf("got %v", tracetest.SpanStubsFromReadOnlySpans(spans))
	}
	for _, run := range spans[1:] {
		if links := run.Links(); len(links) != 1 || links[0].SpanContext.SpanID() != spans[0].SpanContext().SpanID() {
			t.Errorf("a member links to %v", links)
		}
	}
}

func TestRefusedEnqueueIsAnError(t *testing.T) {
	tracing, recorder, _ := newTracing()
	_, err := errand.NewClient(memstore.New(), tracing.EnqueueMiddleware).Enqueue(t.Context(), work.With("", errand.Retries(-1)))
	if !errors.Is(err, errand.ErrInvalid) || recorder.Ended()[0].Status().Code != codes.Error {
		t.Errorf("got %v and %v", err, recorder.Ended()[0].Status())
	}
}

func TestEnqueueNamesItsQueueAndItsErrorType(t *testing.T) {
	mail := errand.Define[string]("mail", errand.Queue("outbox"))
	for want, requests := range map[string][]errand.Request{
		"default/":        {work.With("")},
		"outbox/":         {mail.With(""), work.With("", errand.Queue("first")).With(errand.Queue("outbox"))},
		"/":               {mail.With(""), work.With("")},
		"default/invalid": {work.With("", errand.Retries(-1))},
	} {
		tracing, recorder, _ := newTracing()
		_, err := errand.NewClient(memstore.New(), tracing.EnqueueMiddleware).EnqueueMany(t.Context(), requests)
		span := recorder.Ended()[0]
		if got := attributeOf(span, "messaging.destination.name") + "/" + attributeOf(span, "error.type"); got != want {
			t.Errorf("got %q with the error %v, want %q", got, err, want)
		}
	}
}

func TestFailedAttemptNamesItsErrorType(t *testing.T) {
	for want, handle := range map[string]func(context.Context, string) error{
		"":      func(context.Context, string) error { return errand.Snooze(time.Hour) },
		"panic": func(context.Context, string) error { panic("boom") },
		"timeout": func(ctx context.Context, _ string) error {
			<-ctx.Done()
			return ctx.Err()
		},
		"*fs.PathError": func(context.Context, string) error {
			return errand.Permanent(fmt.Errorf("reading: %w", &fs.PathError{Err: fs.ErrNotExist}))
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			tracing, recorder, _ := newTracing()
			client := errand.NewClient(memstore.New())
			server := newServer(client, tracing.Middleware)
			work.Handle(server, handle)
			enqueue(t, client, work.With("", errand.Timeout(time.Minute)))
			check(t, server.Drain(t.Context()))
			if got := attributeOf(recorder.Ended()[0], "error.type"); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestJobWithoutATraceHasNoLink(t *testing.T) {
	tracing, recorder, _ := newTracing()
	client := errand.NewClient(memstore.New(), telemetry.NewTracing(noop.NewTracerProvider()).EnqueueMiddleware)
	server := newServer(client, tracing.Middleware)
	work.Handle(server, func(context.Context, string) error { return nil })
	enqueue(t, client, work.With("no header"))
	enqueue(t, client, work.With("bad header", errand.Header("traceparent", "00-nonsense")))
	check(t, server.Drain(t.Context()))
	if spans := recorder.Ended(); len(spans) != 2 || len(spans[0].Links())+len(spans[1].Links()) != 0 {
		t.Errorf("got %v", tracetest.SpanStubsFromReadOnlySpans(spans))
	}
}
