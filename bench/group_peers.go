package main

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// A contest is work that any library can do.
type contest func(t *trial, lib library) float64

var contests = []struct {
	name    string
	unit    unit
	run     contest
	targets map[backend]target
	// hangfire is the stated figure of Hangfire's in-memory store, if there is one.
	hangfire float64
}{
	{"enqueue1", perSecond, enqueueFrom(1), map[backend]target{
		onSQLite: times(2, 3), onPostgres: times(1.8, 2.5), onRedis: times(1, 1.3), inMemory: {ratio: 2.5},
	}, 110_000},
	{"enqueue64", perSecond, enqueueFrom(64), map[backend]target{
		onSQLite: times(15, 50), onPostgres: times(8, 14), onRedis: times(2, 4),
	}, 84_000},
	{"bulk", perSecond, bulk, map[backend]target{
		onSQLite: times(3, 8), onPostgres: times(2, 3), onRedis: times(3, 6),
	}, 0},
	{"drain100", perSecond, drainWith(100, backlogSize), map[backend]target{
		onSQLite: times(15, 25), onPostgres: times(2.5, 4), onRedis: times(6, 12), inMemory: {ratio: 2.5},
	}, 58_000},
	{"drain2000", perSecond, drainWith(2000, backlogSize), map[backend]target{
		onSQLite: times(15, 25), onPostgres: times(2.5, 5), onRedis: times(6, 15), inMemory: {ratio: 2.5},
	}, 58_000},
	{"pickup", milliseconds, pickup, map[backend]target{
		onSQLite: times(8, 15), onPostgres: times(1.6, 3), onRedis: times(2, 5),
	}, 0.29},
}

func times(required, goal float64) target { return target{ratio: required, goal: goal} }

func init() {
	g := group{name: "peers", order: 10, title: "Beside River, Asynq and Hangfire", about: `Arguments are about 60 bytes of JSON, which handlers decode.

- enqueue1, enqueue64: 1 or 64 goroutines enqueue for 2 s.
- bulk: 100,000 jobs, 1,000 a call.
- drain100, drain2000: 100,000 waiting jobs and 100 or 2,000 workers, from the server's start until the store shows none unfinished.
- pickup: one job every 10 to 20 ms to an idle server, from before the enqueue to the handler; p50 of 200.
- pickup-poll: the same, with River's FetchPollInterval also at its least, 1 ms, where it queries the store all the time.
- roundtrip: enqueue1, against one RPUSH of 60 bytes a call.

River has a FetchCooldown of 1 ms and uses InsertManyFast, with one connection to SQLite or a pool of 16 to PostgreSQL.
Asynq has a TaskCheckInterval of 1 ms and 24 h of retention, and does bulk with 20 goroutines.
Hangfire is not run: its figures are those of version 1.8.24 in memory on .NET 10 and 2 cores of an AMD EPYC, draining with 10 workers, its best.`}
	for _, store := range allStores {
		for _, c := range contests {
			against := reference{name: "Hangfire", stated: c.hangfire}
			switch store {
			case onSQLite, onPostgres:
				against = c.run.byPeer(riverTuned)
			case onRedis:
				against = c.run.byPeer(asynqTuned)
			}
			g.workloads = append(g.workloads, workload{
				name: c.name, store: store, unit: c.unit, errand: c.run.byErrand, against: against, target: c.targets[store],
			})
		}
		if store == onSQLite || store == onPostgres {
			g.workloads = append(g.workloads, workload{
				name: "pickup-poll", store: store, unit: milliseconds, errand: contest(pickup).byErrand,
				against: contest(pickup).byPeer(riverEvery1ms),
			})
		}
		if store == onRedis {
			g.workloads = append(g.workloads, workload{
				name: "roundtrip", store: store, unit: perSecond, errand: enqueueFrom(1).byErrand,
				against: reference{name: "bare RPUSH", measure: bareRoundTrips},
			})
		}
	}
	register(g)
}

func (c contest) byErrand(t *trial) float64 { return c(t, openErrand(t)) }

func (c contest) byPeer(peer contender) reference {
	return reference{name: string(peer), peer: true, measure: func(t *trial) float64 { return c(t, peer.open(t)) }}
}

func enqueueFrom(goroutines int) contest {
	return func(t *trial, lib library) float64 {
		rate, calls := callRate(t, goroutines, lib.enqueue)
		expect(t, "stored jobs", lib.unfinished(), calls)
		return rate
	}
}

func bareRoundTrips(t *trial) float64 {
	client, value := t.redisClient(t.storeURL()+"?protocol=2"), make([]byte, 60)
	rate, _ := callRate(t, 1, func(ctx context.Context, _ int) error { return client.RPush(ctx, "list", value).Err() })
	return rate
}

// callRate returns the calls a second over 2 s, and their number with the warm-up's.
func callRate(t *trial, goroutines int, call func(ctx context.Context, i int) error) (rate float64, total int) {
	var calls atomic.Int64
	callFor := func(d time.Duration) {
		var over atomic.Bool
		time.AfterFunc(t.duration(d), func() { over.Store(true) })
		var callers errgroup.Group
		for range goroutines {
			callers.Go(func() error {
				for {
					if err := call(t.ctx, int(calls.Add(1))); err != nil || over.Load() {
						return err
					}
				}
			})
		}
		t.must(callers.Wait())
	}
	callFor(100 * time.Millisecond) // opens connections and prepares statements
	warmUp := calls.Load()
	elapsed := t.timed(func() { callFor(2 * time.Second) })
	return float64(calls.Load()-warmUp) / elapsed.Seconds(), int(calls.Load())
}

func bulk(t *trial, lib library) float64 {
	n := t.count(backlogSize)
	rate := t.rate(n, func() { inCalls(n, lib.enqueueMany) })
	expect(t, "stored jobs", lib.unfinished(), n)
	return rate
}

func drainWith(workers, jobs int) contest {
	return func(t *trial, lib library) float64 {
		n := t.backlog(lib, jobs)
		inCalls(n, lib.enqueueMany)
		return drain(t, lib, workers, n, 0)
	}
}

func pickup(t *trial, lib library) float64 {
	return percentile(pickups(t, lib, func(i int) time.Time {
		before := time.Now()
		t.must(lib.enqueue(t.ctx, i))
		return before
	}), 50)
}
