// Package telemetry reports on errand's jobs to Prometheus and OpenTelemetry.
//
//	tracing := telemetry.NewTracing(otel.GetTracerProvider())
//	client := errand.NewClient(store, tracing.EnqueueMiddleware)
//
//	metrics := telemetry.NewMetrics(client)
//	prometheus.MustRegister(metrics)
//
//	server := errand.NewServer(client, errand.ServerConfig{
//		Middleware: []errand.Middleware{tracing.Middleware, metrics.Middleware},
//	})
//
// The package only reads the store. It never changes a handler's error, and never
// records a job's arguments.
package telemetry
