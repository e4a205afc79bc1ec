package main

import (
	"context"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/errand/errand"
)

func init() {
	g := group{name: "timing", order: 20, title: "An idle server", about: `- delayed: how late 200 jobs start that are due 10 to 20 ms apart; p99.
- ticks: how late 200 ticks start, of 64 schedules that each fire once a second; p99.
- idle: the share of one core that this process uses over 5 s, with a server that has nothing to do. PostgreSQL's and Redis's own use is not counted.`}
	for _, store := range allStores {
		g.workloads = append(g.workloads,
			workload{name: "delayed", store: store, unit: milliseconds, errand: delayedLateness, target: target{bound: 20}},
			workload{name: "ticks", store: store, unit: milliseconds, errand: tickLateness, target: target{bound: 20}},
			workload{name: "idle", store: store, unit: percentOfCore, errand: idleCPU, target: target{bound: 0.5}},
		)
	}
	register(g)
}

func delayedLateness(t *trial) float64 {
	e := openErrand(t)
	due := make([]time.Time, t.count(samples))
	late := make(chan time.Duration, len(due))
	next := time.Now().Add(t.duration(settleTime))
	for i := range due {
		next = next.Add(gap())
		due[i] = next
	}
	e.serve(defaultWorkers, func(a args) { late <- time.Since(due[a.UserID]) })
	e.enqueueWith(0, len(due), func(i int) errand.Option { return errand.At(due[i]) })
	return p99(t, late)
}

func tickLateness(t *trial) float64 {
	const spacing = time.Second / 64
	e := openErrand(t)
	late := make(chan time.Duration, t.count(samples))
	first := time.Now().Add(t.duration(settleTime))
	for i := range int(time.Second / spacing) {
		t.must(e.client.SetSchedule(t.ctx, errand.Schedule{
			Name: strconv.Itoa(i), Spec: "@every 1s", Start: first.Add(time.Duration(i) * spacing), Request: welcome.With(argsFor(i)),
		}))
	}
	// A tick that came before the server was up says nothing about an idle one.
	from := time.Now().Add(t.duration(settleTime))
	e.serveWith(defaultWorkers, func(ctx context.Context, _ args) error {
		if tick := errand.Current(ctx).Tick; tick.After(from) {
			select {
			case late <- time.Since(tick):
			default: // there are enough
			}
		}
		return nil
	})
	return p99(t, late)
}

// p99 takes as many samples as the channel holds.
func p99(t *trial, late chan time.Duration) float64 {
	taken := make([]time.Duration, cap(late))
	t.timed(func() {
		for i := range taken {
			taken[i] = receive(t, late)
		}
	})
	return percentile(taken, 99)
}

func idleCPU(t *trial) float64 {
	openErrand(t).serve(defaultWorkers, func(args) {})
	debug.FreeOSMemory() // or the runtime would return earlier runs' memory meanwhile
	t.sleep(t.duration(settleTime))
	t.timed(func() { t.sleep(t.duration(5 * time.Second)) })
	return 100 * t.cpu.Seconds() / t.wall.Seconds()
}
