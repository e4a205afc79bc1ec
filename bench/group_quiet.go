package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/errand/errand"
)

const (
	// quietTime is how long a process is left to calm down, and then how long it is watched.
	quietTime = 5 * time.Second
	// Servers have settled when they use less than this between them in a second.
	settledCPU, settledBytes = 100 * time.Millisecond, 512 << 10
	// settlePatience is how long servers have to settle before the row fails.
	settlePatience = 30 * time.Second
)

var (
	statementRate   = unit{func(f float64) string { return fmt.Sprintf("%.1f/s", f) }, true}
	connectionCount = unit{func(f float64) string { return fmt.Sprint(f) }, true}
	byteCount       = unit{func(f float64) string { return humanize.IBytes(uint64(f)) }, true}
)

func init() {
	g := group{name: "quiet", order: 8, title: "With no jobs to run", about: `Each server is a process of its own.

- statements: what an idle server sends in a second, over 5 s that begin 5 s after its start. A Redis script is one statement.
- connections: how many it holds at the end of that time.
- waits: the share of one core that a process with 5,000 blocked Wait calls and its store use between them.
- declare: servers that each declare the same 100,000 schedules start together; the time until they have settled,
  which is when they use under 100 ms of CPU and read under 512 KiB in a second.
- join: what all servers read between them from the start of one more until they have settled again.`}
	idle, three := point{Servers: 1, Kinds: 30}, point{Servers: 3}
	for _, on := range durableStores {
		if on != onSQLite {
			g.workloads = append(g.workloads,
				workload{name: "statements", store: on, point: idle, unit: statementRate, errand: idleStatements, target: target{bound: 6, inclusive: true}},
				workload{name: "connections", store: on, point: idle, unit: connectionCount, errand: idleConnections, target: target{bound: 3, inclusive: true}},
			)
		}
		g.workloads = append(g.workloads,
			workload{name: "waits", store: on, unit: percentOfCore, errand: waitingCPU, target: target{bound: 2}},
			workload{name: "declare", store: on, point: three, unit: milliseconds, errand: timeToSettle, target: target{bound: 10_000}},
			// The bound is ten bytes a schedule, so a join that reads them cannot meet it.
			workload{name: "join", store: on, point: three, unit: byteCount, errand: bytesOfJoin, target: target{bound: 1 << 20}},
		)
	}
	register(g)
}

// watchIdleServers returns the statements a second and the connections of each server.
func watchIdleServers(t *trial) (statements, connections float64) {
	openErrand(t)
	f := newFleet(t, errandItself, 0)
	p := f.reachThroughProxy(0)
	begin(f.startServers(serving)...)
	t.sleep(t.duration(quietTime))
	before := p.statements.Load()
	if before == 0 {
		t.Fatalf("the proxy saw no statement of a server's start")
	}
	elapsed := t.timed(func() { t.sleep(t.duration(quietTime)) })
	servers := float64(t.point.Servers)
	return float64(p.statements.Load()-before) / elapsed.Seconds() / servers, float64(p.connections.Load()) / servers
}

func idleStatements(t *trial) float64 {
	statements, _ := watchIdleServers(t)
	return statements
}

func idleConnections(t *trial) float64 {
	_, connections := watchIdleServers(t)
	return connections
}

func waitingCPU(t *trial) float64 {
	openErrand(t)
	begin(newFleet(t, errandItself, 0).start(task{Role: waiting, N: t.count(5000)})...)
	t.sleep(t.duration(quietTime))
	before := t.descendantsCPU()
	elapsed := t.timed(func() { t.sleep(t.duration(quietTime)) })
	return 100 * (t.descendantsCPU() - before).Seconds() / elapsed.Seconds()
}

// waitForJobs waits for jobs that no server runs.
func waitForJobs(c *child) (work func()) {
	e, requests := c.openErrand(), make([]errand.Request, c.orders.Task.N)
	for i := range requests {
		requests[i] = e.request(i)
	}
	ids, err := e.client.EnqueueMany(c.ctx, requests)
	c.must(err)
	return func() {
		c.background(func(ctx context.Context) error {
			var waits errgroup.Group
			for _, id := range ids {
				waits.Go(func() error {
					if _, err := e.client.Wait(ctx, id); ctx.Err() == nil {
						return fmt.Errorf("a wait ended early, with the error %w", err)
					}
					return nil
				})
			}
			return waits.Wait()
		})
	}
}

func declareSchedules(c *child) (work func()) {
	e, schedules := c.openErrand(), make([]errand.Schedule, c.orders.Task.N)
	month := time.Now().AddDate(0, 6, 0).Month() // so that no tick comes
	for i := range schedules {
		spec := fmt.Sprintf("%d %d %d %d *", i%60, i%24, 1+i%28, month)
		schedules[i] = errand.Schedule{Name: fmt.Sprint("tenant-", i), Spec: spec, Request: e.request(i)}
	}
	return func() {
		start := e.newServerWith(errand.ServerConfig{Schedules: schedules}, func(context.Context, args) error { return nil })
		start()
	}
}

// declare adds servers that declare the schedules. It returns the time until
// the whole fleet has settled, and the bytes that it read meanwhile.
func (f *fleet) declare(e *errandLibrary, servers int) (took time.Duration, bytesRead int64) {
	t, n := f.t, f.t.count(100_000)
	added := f.start(slices.Repeat([]task{{Role: declaring, N: n}}, servers)...)
	giveUp := time.AfterFunc(settlePatience, func() { t.abort(fmt.Errorf("the servers had not settled after %v", settlePatience)) })
	defer giveUp.Stop()
	first := f.usage()
	var lastBusy, now usage
	t.timed(func() {
		begin(added...)
		lastBusy = f.usage()
		for now.at.Sub(lastBusy.at) < t.duration(time.Second) {
			t.sleep(t.duration(50 * time.Millisecond))
			now = f.usage()
			if now.cpu-lastBusy.cpu >= settledCPU || now.bytesRead-lastBusy.bytesRead >= settledBytes {
				lastBusy = now
			}
		}
	})
	giveUp.Stop()
	stored, err := e.client.Schedules(t.ctx)
	t.must(err)
	expect(t, "schedules", len(stored), n)
	return lastBusy.at.Sub(first.at), now.bytesRead - first.bytesRead
}

func timeToSettle(t *trial) float64 {
	e := openErrand(t)
	took, _ := newFleet(t, errandItself, 0).declare(e, t.point.Servers)
	return inMilliseconds(took)
}

func bytesOfJoin(t *trial) float64 {
	e := openErrand(t)
	f := newFleet(t, errandItself, 0)
	f.declare(e, t.point.Servers)
	_, bytesRead := f.declare(e, 1)
	return float64(bytesRead)
}
