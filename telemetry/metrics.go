package telemetry

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/errand/errand"
)

// Metrics is a [prometheus.Collector]. It reads depths and waits from the store
// at each scrape, so every process reports the same ones, and counts the attempts
// that pass through its Middleware, which are this process's own.
type Metrics struct {
	client    *errand.Client
	attempts  *prometheus.CounterVec
	durations *prometheus.HistogramVec
	running   *prometheus.GaugeVec
	lanes     sync.Map // It maps a lane to its *series.
}

type lane struct{ queue, kind string }

// series are a lane's metrics, looked up once.
type series struct {
	attempts map[outcome]prometheus.Counter
	duration prometheus.Observer
	running  prometheus.Gauge
}

// NewMetrics returns the metrics of a client's store, to be registered. With a
// nil client it reports only attempts, and a kind only from its first one.
func NewMetrics(client *errand.Client) *Metrics {
	return &Metrics{
		client: client,
		attempts: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "errand_attempts_total", Help: "Attempts that ended in this process.",
		}, []string{"queue", "kind", "outcome"}),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "errand_attempt_duration_seconds", Help: "How long handlers ran in this process.",
			Buckets: []float64{0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 900, 3600},
		}, []string{"queue", "kind"}),
		running: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "errand_attempts_running", Help: "Handlers that are running in this process.",
		}, []string{"queue", "kind"}),
	}
}

// Middleware is an [errand.Middleware] that counts and times attempts. It sees
// an error as the middleware after it leaves it, so put it before any that changes one.
func (m *Metrics) Middleware(next errand.Handler) errand.Handler {
	return func(ctx context.Context, a errand.Attempt) error {
		s, began := m.seriesOf(lane{a.Queue, a.Kind}), time.Now()
		s.running.Inc()
		return observe(ctx, a, next, func(o outcome, _ error) {
			s.running.Dec()
			s.duration.Observe(time.Since(began).Seconds())
			s.attempts[o].Inc()
		})
	}
}

func (m *Metrics) seriesOf(l lane) *series {
	if s, ok := m.lanes.Load(l); ok {
		return s.(*series)
	}
	s := &series{m.countersOf(l), m.durations.WithLabelValues(l.queue, l.kind), m.running.WithLabelValues(l.queue, l.kind)}
	m.lanes.Store(l, s)
	return s
}

// countersOf starts every outcome at 0, since a rate misses the rise of a series that begins at 1.
func (m *Metrics) countersOf(l lane) map[outcome]prometheus.Counter {
	counters := map[outcome]prometheus.Counter{}
	for _, o := range outcomes {
		counters[o] = m.attempts.WithLabelValues(l.queue, l.kind, string(o))
	}
	return counters
}

// Describe implements [prometheus.Collector].
func (m *Metrics) Describe(descs chan<- *prometheus.Desc) {
	m.attempts.Describe(descs)
	m.durations.Describe(descs)
	m.running.Describe(descs)
	if m.client != nil {
		for _, desc := range storeDescs {
			descs <- desc
		}
	}
}

// Collect implements [prometheus.Collector]. While the store is down it reports
// errand_store_up as 0, and the attempts as ever.
func (m *Metrics) Collect(metrics chan<- prometheus.Metric) {
	if m.client != nil {
		for _, l := range collectStore(m.client, metrics) {
			m.countersOf(l)
		}
	}
	m.attempts.Collect(metrics)
	m.durations.Collect(metrics)
	m.running.Collect(metrics)
}
