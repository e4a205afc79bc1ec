package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/metrics"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/store"
)

const (
	steadyTime      = 40 * time.Second
	steadyRetention = time.Second
	// steadyBacklog is how many unfinished jobs make the producer wait.
	steadyBacklog = 4 * bulkCallSize
	steadySamples = 160
)

var timesAsMuch = unit{func(f float64) string { return fmt.Sprintf("%.2f times", f) }, true}

func init() {
	g := group{name: "steady", order: 95, title: "Under steady load", about: `A producer keeps a server busy for 40 s, and ended jobs are kept for 1 s.

- level: of every 100 jobs, 10 have a unique key, 10 a limit on a key that is new each time, 2 a log of 4 KiB, and 1 makes a
  batch of 5 with a continuation, in a queue of its own. The figure is the most that the heap, the goroutines, the jobs stored or
  the store's size grew, from the peak of the first half to the peak of the second. PostgreSQL vacuums once a minute by
  default; here it does every 2 s.
- sweep: plain jobs, as fast as they are enqueued and run. The figure is the longest that an ended job outstayed its retention.`}
	for _, on := range durableStores {
		g.workloads = append(g.workloads,
			workload{name: "level", store: on, unit: timesAsMuch, errand: mostGrowthUnderLoad, target: target{bound: 1.3}},
			workload{name: "sweep", store: on, unit: milliseconds, errand: longestOverstay, target: target{bound: 3000}},
		)
	}
	register(g)
}

// A gauge is something that must level off.
type gauge struct {
	name     string
	read     func() float64
	floor    float64 // growth up to here does not count
	readings []float64
}

func (g *gauge) growth() float64 {
	half := len(g.readings) / 2
	return slices.Max(g.readings[half:]) / max(1, g.floor, slices.Max(g.readings[:half]))
}

func mostGrowthUnderLoad(t *trial) (most float64) {
	e := openErrand(t)
	gauges := []*gauge{
		{name: "live heap, KiB", read: liveHeap},
		// A server keeps each worker's goroutine once it has needed it.
		{name: "goroutines", floor: defaultWorkers, read: func() float64 { return float64(runtime.NumGoroutine()) }},
		{name: "jobs stored", read: func() float64 { return float64(e.counts().Total()) }},
		{name: "store, KiB", read: e.sizeGauge()},
	}
	e.underLoad(mixedRequest, gauges...)
	for _, g := range gauges {
		most = max(most, g.growth())
	}
	return most
}

func longestOverstay(t *trial) float64 {
	e := openErrand(t)
	overstay := &gauge{name: "overstay, ms", read: e.overstay}
	e.underLoad(func(i int) errand.Request { return welcome.With(argsFor(i)) }, overstay)
	return slices.Max(overstay.readings)
}

var (
	chatty  = errand.Define[args]("chatty")
	batcher = errand.Define[args]("batcher")
)

func mixedRequest(i int) errand.Request {
	switch a, n := argsFor(i), i%100; {
	case n < 10:
		return welcome.With(a, errand.Unique(strconv.Itoa(i)))
	case n < 20:
		return welcome.With(a, errand.Limit(strconv.Itoa(i/100), 2))
	case n < 22:
		return chatty.With(a)
	case n < 23:
		return batcher.With(a)
	default:
		return welcome.With(a)
	}
}

func (e *errandLibrary) makeBatch(ctx context.Context, a args) error {
	queue, batch := errand.Queue(strconv.Itoa(a.UserID/bulkCallSize)), errand.NewBatch("import")
	for range 5 {
		batch.Add(welcome.With(a, queue))
	}
	id, err := e.client.EnqueueBatch(ctx, batch)
	if err == nil {
		_, err = e.client.Enqueue(ctx, welcome.With(a, errand.After(id)))
	}
	return err
}

// underLoad reads the gauges while a server runs requests as fast as it can.
func (e *errandLibrary) underLoad(request func(i int) errand.Request, gauges ...*gauge) {
	t := e.t
	var handled atomic.Int64
	server := errand.NewServer(e.client, errand.ServerConfig{Retention: errand.Retention{Age: steadyRetention}})
	welcome.Handle(server, func(context.Context, args) error {
		handled.Add(1)
		return nil
	})
	chatty.Handle(server, func(ctx context.Context, _ args) error {
		errand.Logger(ctx).Info(strings.Repeat("log ", 1024))
		return nil
	})
	batcher.Handle(server, e.makeBatch)
	t.must(server.Start(t.ctx))
	t.background(server.Run)
	t.background(func(ctx context.Context) error {
		if err := e.produce(ctx, request); ctx.Err() == nil {
			return err
		}
		return nil
	})

	t.timed(func() {
		ticks := time.Tick(t.duration(steadyTime / steadySamples))
		for end := time.Now().Add(t.duration(steadyTime)); time.Now().Before(end) || len(gauges[0].readings) < 4; {
			receive(t, ticks)
			for _, g := range gauges {
				g.readings = append(g.readings, g.read())
			}
		}
	})
	expect(t, "failed attempts", e.counts().Total(errand.Retrying, errand.Failed), 0)
	for _, g := range gauges {
		fmt.Fprintf(t.runner.progress, "\n  %-16s peaks:", g.name)
		for part := range slices.Chunk(g.readings, (len(g.readings)+7)/8) {
			fmt.Fprintf(t.runner.progress, " %7.0f", slices.Max(part))
		}
	}
	fmt.Fprintf(t.runner.progress, "\n  at %s", perSecond.format(float64(handled.Load())/t.wall.Seconds()))
}

func (e *errandLibrary) produce(ctx context.Context, request func(i int) errand.Request) error {
	requests := make([]errand.Request, bulkCallSize)
	for next := 0; ; {
		counts, err := e.client.Counts(ctx)
		if err != nil {
			return err
		}
		if counts.Total()-counts.Total(errand.Succeeded) >= steadyBacklog {
			time.Sleep(5 * time.Millisecond)
			continue
		}
		for i := range requests {
			requests[i], next = request(next), next+1
		}
		if _, err := e.client.EnqueueMany(ctx, requests); err != nil {
			return err
		}
	}
}

func liveHeap() float64 {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return float64(sample[0].Value.Uint64() >> 10)
}

// sizeGauge leaves out the logs that the stores recycle: WAL and the append-only file.
func (e *errandLibrary) sizeGauge() func() float64 {
	t := e.t
	switch t.store {
	case onPostgres:
		admin := t.connect(e.url)
		configure := func(change string) {
			for _, statement := range []string{"ALTER SYSTEM " + change, "SELECT pg_reload_conf()"} {
				_, err := admin.Exec(context.Background(), statement)
				t.must(err)
			}
		}
		configure("SET autovacuum_naptime = '2s'")
		t.Cleanup(func() { configure("RESET autovacuum_naptime") })
		return func() (size float64) {
			t.must(admin.QueryRow(t.ctx, `SELECT sum(pg_total_relation_size(relid)) / 1024 FROM pg_stat_user_tables`).Scan(&size))
			return size
		}
	case onRedis:
		return func() float64 {
			info, err := t.redis.InfoMap(t.ctx, "memory").Result()
			t.must(err)
			size, err := strconv.ParseFloat(info["Memory"]["used_memory_dataset"], 64)
			t.must(err)
			return size / 1024
		}
	}
	return func() float64 {
		info, err := os.Stat(e.url)
		t.must(err)
		return float64(info.Size() >> 10)
	}
}

func (e *errandLibrary) overstay() float64 {
	oldest, _, err := e.client.Store().Jobs(e.t.ctx, store.Filter{States: []store.State{job.Succeeded}, Order: store.Oldest}, store.Page{Limit: 1})
	e.t.must(err)
	if len(oldest) == 0 {
		return 0
	}
	return inMilliseconds(max(0, time.Since(oldest[0].Changed.Std())-steadyRetention))
}
