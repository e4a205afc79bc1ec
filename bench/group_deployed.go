package main

import (
	"time"

	"github.com/dustin/go-humanize"
)

var perCPUSecond = unit{func(f float64) string { return humanize.Comma(int64(f)) + "/CPU s" }, false}

// A deployment is work that any library can do in child processes.
type deployment func(t *trial, who contender) float64

var (
	tunedPeers   = map[backend]contender{onSQLite: riverEvery20ms, onPostgres: riverTuned, onRedis: asynqTuned}
	untunedPeers = map[backend]contender{onSQLite: riverUntuned, onPostgres: riverUntuned, onRedis: asynqUntuned}
)

var deployments = []struct {
	name    string
	unit    unit
	run     deployment
	peers   map[backend]contender
	points  []point
	targets map[backend]target // a store without one does not run
}{
	{
		"mixed", perSecond, drainMixed(50_000, 0), tunedPeers,
		[]point{{1, 30, 5}, {8, 30, 1}, {16, 1, 1}, {16, 500, 5}},
		map[backend]target{onSQLite: times(12, 18), onPostgres: times(2, 3), onRedis: times(6, 10)},
	},
	{
		"far", perSecond, drainMixed(20_000, time.Millisecond), tunedPeers,
		[]point{{1, 30, 1}, {1, 500, 5}},
		map[backend]target{onPostgres: times(2, 3), onRedis: {ratio: 20}},
	},
	{
		"apart", milliseconds, pickupApart, tunedPeers,
		[]point{{1, 30, 1}},
		map[backend]target{onSQLite: times(2, 8), onPostgres: times(1.2, 2), onRedis: times(1.2, 2)},
	},
	{
		"trickle", perCPUSecond, trickle, untunedPeers,
		[]point{{6, 30, 1}},
		map[backend]target{onSQLite: {ratio: 2}, onPostgres: times(1, 1.5), onRedis: times(0.7, 1)},
	},
}

func init() {
	g := group{name: "deployed", order: 5, title: "As deployed", about: `Each server has 100 workers. It is a process of its own, as is each producer. Kinds are dealt over the queues, and the nth has 1/n as many jobs as the first.

- mixed: 50,000 waiting jobs, from the first handler until the store shows none unfinished.
- far: the same with 20,000, and 1 ms added to each round trip.
- apart: one job every 10 to 20 ms from a producer to an idle server, from before the enqueue to the handler; p50 of the last 225 of 300.
- trickle: 100 jobs a second for 5 s, at random times, to idle servers; jobs for each second of CPU that servers, producer and store use.

River and Asynq are set as in the group peers, unless the row says otherwise. River's workers are divided among the queues as the jobs are.`}
	for _, store := range durableStores {
		for _, d := range deployments {
			target, runsHere := d.targets[store]
			if !runsHere {
				continue
			}
			peer := d.peers[store]
			for _, p := range d.points {
				g.workloads = append(g.workloads, workload{
					name: d.name, store: store, point: p, unit: d.unit, errand: d.run.by(errandItself),
					against: reference{name: string(peer), peer: true, measure: d.run.by(peer)}, target: target,
				})
			}
		}
	}
	register(g)
}

func (d deployment) by(who contender) measure { return func(t *trial) float64 { return d(t, who) } }

func drainMixed(jobs int, delay time.Duration) deployment {
	return func(t *trial, who contender) float64 {
		lib := who.open(t)
		n := t.backlog(lib, jobs)
		inCalls(n, lib.enqueueMany)
		f := newFleet(t, who, n)
		f.common.WarmUp = true
		if delay > 0 {
			f.reachThroughProxy(delay)
		}
		return f.drain(lib, serving)
	}
}

func pickupApart(t *trial, who contender) float64 {
	lib, calls := who.open(t), make([]call, t.count(300))
	random := t.mix.random(-1)
	var at time.Duration
	for i := range calls {
		at += 10*time.Millisecond + time.Duration(random.Int64N(int64(10*time.Millisecond)))
		calls[i] = call{Job: i, At: at}
	}
	f := newFleet(t, who, len(calls))
	f.startIdleServers()
	f.work(lib, len(calls), f.startProducers(1, calls)...)
	return percentile(latencies(f.ledger.jobs, (*entry).pickupTime), 50)
}

func trickle(t *trial, who contender) float64 {
	lib, n := who.open(t), t.count(500)
	f := newFleet(t, who, n)
	f.startIdleServers()
	producers := f.startProducers(1, t.unevenCalls(0, n, t.duration(5*time.Second), ""))
	before := t.descendantsCPU()
	f.work(lib, n, producers...)
	return float64(n) / max(procTick, t.descendantsCPU()-before).Seconds()
}
