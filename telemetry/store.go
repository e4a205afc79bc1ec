package telemetry

import (
	"cmp"
	"context"
	"os"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/internal/front/operator"
)

var (
	upDesc        = newDesc("errand_store_up", "Whether the store answered this scrape.")
	jobsDesc      = newDesc("errand_jobs", "Jobs in the store.", "queue", "kind", "state")
	depthDesc     = newDesc("errand_queue_depth", "Jobs that wait for a worker.", "queue")
	waitDesc      = newDesc("errand_queue_oldest_wait_seconds", "How long the oldest job has waited for a worker.", "queue")
	unhandledDesc = newDesc("errand_queue_unhandled", "Jobs that wait for a worker and that no live server handles.", "queue")
	pausedDesc    = newDesc("errand_queue_paused", "Whether the queue is paused.", "queue")
	serversDesc   = newDesc("errand_servers", "Live servers.")
	stuckDesc     = newDesc("errand_stuck_attempts", "Handlers that have not returned within 5 s of the end of their context.")
	failingDesc   = newDesc("errand_failing_tasks", "Parts of servers' upkeep that keep failing.")

	storeDescs = []*prometheus.Desc{upDesc, jobsDesc, depthDesc, waitDesc, unhandledDesc, pausedDesc, serversDesc, stuckDesc, failingDesc}
)

func newDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

// storeTimeout is half of Prometheus's usual time-out for a scrape.
const storeTimeout = 5 * time.Second

type snapshot struct {
	queues  []errand.QueueInfo
	servers []errand.ServerInfo
	kinds   []job.Kind
	now     time.Time
}

func readStore(client *errand.Client) (s snapshot, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	if s.queues, err = client.Queues(ctx); err != nil {
		return s, err
	}
	if s.servers, err = client.Servers(ctx); err != nil {
		return s, err
	}
	if s.kinds, err = cluster.Kinds(ctx, txn.New(client.Store())); err != nil {
		return s, err
	}
	now, err := client.Store().Now(ctx)
	s.now = now.Std()
	return s, err
}

// expectedLanes returns the lanes in which this process can expect attempts: each kind
// that it handles, in the kind's own queue and in any that has jobs of it.
func (s snapshot) expectedLanes() (lanes []lane) {
	handled := map[string]bool{}
	for _, server := range s.servers {
		// Another machine may have the same process ID, which only adds series that stay at 0.
		if server.PID == os.Getpid() {
			for _, kind := range server.Kinds {
				handled[kind] = true
			}
		}
	}
	for _, k := range s.kinds {
		lanes = append(lanes, lane{cmp.Or(k.Queue, job.DefaultQueue), k.Name})
	}
	for _, q := range s.queues {
		for _, c := range q.Counts {
			lanes = append(lanes, lane{c.Queue, c.Kind})
		}
	}
	return slices.DeleteFunc(lanes, func(l lane) bool { return !handled[l.kind] })
}

// collectStore sends the store's gauges, and returns the lanes that this process can expect.
func collectStore(client *errand.Client, metrics chan<- prometheus.Metric) []lane {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, labels...)
		if err != nil {
			metric = prometheus.NewInvalidMetric(desc, err)
		}
		metrics <- metric
	}
	s, err := readStore(client)
	if err != nil {
		gauge(upDesc, 0)
		return nil
	}
	gauge(upDesc, 1)
	gauge(serversDesc, float64(len(s.servers)))
	var stuck, failing int
	for _, server := range s.servers {
		stuck, failing = stuck+server.Stuck, failing+len(server.FailingTasks)
	}
	gauge(stuckDesc, float64(stuck))
	gauge(failingDesc, float64(failing))
	for _, q := range s.queues {
		var wait, paused float64
		for _, c := range q.Counts {
			gauge(jobsDesc, float64(c.N), c.Queue, c.Kind, string(c.State))
		}
		if !q.Oldest.IsZero() {
			wait = max(s.now.Sub(q.Oldest), 0).Seconds()
		}
		if q.Paused {
			paused = 1
		}
		gauge(depthDesc, float64(q.Counts.Total(errand.Enqueued)), q.Name)
		gauge(waitDesc, wait, q.Name)
		gauge(unhandledDesc, float64(operator.Unhandled(q.Counts, s.servers, errand.Enqueued).Total()), q.Name)
		gauge(pausedDesc, paused, q.Name)
	}
	return s.expectedLanes()
}
