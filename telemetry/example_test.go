package telemetry_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/errand/errand"
	"github.com/errand/errand/store/memstore"
	"github.com/errand/errand/telemetry"
)

func ExampleNewMetrics() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	metrics := telemetry.NewMetrics(client)
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics)

	greet := errand.Define[string]("greet")
	if _, err := client.EnqueueMany(ctx, []errand.Request{greet.With("Ada"), greet.With("Alan")}); err != nil {
		log.Fatal(err)
	}
	server := errand.NewServer(client, errand.ServerConfig{Middleware: []errand.Middleware{metrics.Middleware}})
	greet.Handle(server, func(context.Context, string) error { return nil })
	if err := server.Drain(ctx); err != nil {
		log.Fatal(err)
	}

	scrape := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(scrape.Body.String()) {
		if strings.Contains(line, `"succeeded"`) {
			fmt.Print(line)
		}
	}
	// Output:
	// errand_attempts_total{kind="greet",outcome="succeeded",queue="default"} 2
	// errand_jobs{kind="greet",queue="default",state="succeeded"} 2
}

func ExampleNewTracing() {
	recorder := tracetest.NewSpanRecorder()
	tracing := telemetry.NewTracing(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)))

	ctx := context.Background()
	client := errand.NewClient(memstore.New(), tracing.EnqueueMiddleware)
	greet := errand.Define[string]("greet")
	if _, err := client.Enqueue(ctx, greet.With("Ada")); err != nil {
		log.Fatal(err)
	}
	server := errand.NewServer(client, errand.ServerConfig{Middleware: []errand.Middleware{tracing.Middleware}})
	greet.Handle(server, func(context.Context, string) error { return nil })
	if err := server.Drain(ctx); err != nil {
		log.Fatal(err)
	}

	for _, span := range recorder.Ended() {
		fmt.Println(span.SpanKind(), span.Name(), "links:", len(span.Links()))
	}
	// Output:
	// producer enqueue greet links: 0
	// consumer run greet links: 1
}
