package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/store"
)

const (
	busyDelay = 2 * time.Millisecond
	// busyTime is how long producers call.
	busyTime  = 4 * time.Second
	busyRate  = 1000 // a second
	busyLimit = 100
)

// A busyKey is an option that all jobs share.
type busyKey string

const (
	limitKey    busyKey = "limit"
	rateKey     busyKey = "rate"
	debounceKey busyKey = "debounce"
)

func (k busyKey) option() errand.Option {
	switch k {
	case limitKey:
		return errand.Limit("busy", busyLimit)
	case rateKey:
		return errand.Rate("busy", busyRate, time.Second)
	}
	return errand.Debounce("busy", 100*time.Millisecond)
}

var percentOfCommits = unit{func(f float64) string { return fmt.Sprintf("%.1f%%", f) }, true}

func init() {
	g := group{name: "busykey", order: 7, title: "One busy key", about: `Servers and producers are processes of their own. Handlers take 25 to 75 ms, and 2 ms is added to each round trip.

- onelimit: 8,100 jobs wait under one limit of 100, and as many producers as servers add 96 a second between them; starts a second over the 4 s after the first 100.
- onerate: 5,000 jobs wait under one rate of 1,000 a second; starts a second after the first 1,000.
- onebatch, onebatch-plain: a drain of one batch of 20,000.
- onedebounce: as many producers as servers make 320 calls a second on one debounce key, and enqueue 50 plain jobs a second; p99 of the calls.
- onedebounce-others: the same; p50 of the plain jobs, from before the enqueue to the handler.
- logs: the share of commits that conflict in a drain of 10,000 jobs that each log 1,500 bytes.`}
	one, many := point{Servers: 1}, point{Servers: 16}
	fullRate := target{bound: 900, inclusive: true}
	for _, on := range []backend{onPostgres, onRedis} {
		for _, w := range []workload{
			{
				name: "onelimit", point: many, unit: perSecond, errand: underOneLimit,
				against: onOneServer(underOneLimit), target: target{ratio: 0.7, bound: 1000, both: true, inclusive: true},
			},
			{name: "onerate", point: one, unit: perSecond, errand: underOneRate, target: fullRate},
			{name: "onerate", point: many, unit: perSecond, errand: underOneRate, target: fullRate},
			{name: "onebatch", point: many, unit: perSecond, errand: drainOneBatch, against: onOneServer(drainOneBatch), target: target{ratio: 2}},
			{
				name: "onebatch-plain", point: many, unit: perSecond, errand: drainOneBatch,
				against: reference{name: "plain jobs", measure: drainWithoutBatch}, target: target{ratio: 0.7},
			},
			{
				name: "onedebounce", point: many, unit: milliseconds, errand: debounceLatency,
				against: onOneServer(debounceLatency), target: target{ratio: 1.0 / 3},
			},
			{
				// The latency should be unchanged, and the ratio leaves room for noise.
				name: "onedebounce-others", point: many, unit: milliseconds, errand: pickupBeside(debounceCalls),
				against: reference{name: "no such calls", measure: pickupBeside(0)}, target: target{ratio: 0.8},
			},
			{name: "logs", point: point{Servers: 4}, unit: percentOfCommits, errand: logConflicts, target: target{bound: 5}},
		} {
			w.store = on
			g.workloads = append(g.workloads, w)
		}
	}
	register(g)
}

func onOneServer(m measure) reference {
	return reference{name: "1 server", measure: func(t *trial) float64 {
		t.point.Servers = 1
		return m(t)
	}}
}

func busyFleet(t *trial, jobs int) *fleet {
	f := newFleet(t, errandItself, jobs)
	f.common.WarmUp = true
	f.reachThroughProxy(busyDelay)
	return f
}

func (e *errandLibrary) enqueueUnder(key busyKey, n int) {
	inCalls(n, func(first, end int) { e.enqueueWith(first, end, func(int) errand.Option { return key.option() }) })
}

func underOneLimit(t *trial) float64 {
	// The limit allows 2,000 a second, so the backlog lasts as long as the producers do.
	e, backlog, span := openErrand(t), busyLimit+t.count(8000), t.duration(busyTime)
	n := backlog + t.count(96*int(busyTime/time.Second))
	e.enqueueUnder(limitKey, backlog)
	f := busyFleet(t, n)
	f.startServers(servingSlowly)
	f.startProducers(t.point.Servers, t.unevenCalls(backlog, n, span, limitKey))
	f.work(e, n, f.children...)
	// The first jobs need not wait for a slot, so the count runs from the last of those to the first start after the span.
	starts := f.ledger.starts()[busyLimit-1:]
	last, _ := slices.BinarySearchFunc(starts, starts[0].Add(span), time.Time.Compare)
	last = min(last, len(starts)-1)
	return float64(last) / starts[last].Sub(starts[0]).Seconds()
}

func underOneRate(t *trial) float64 {
	// The first second's jobs need not wait, so they do not count. The rest are whole seconds' worth.
	e, counted := openErrand(t), busyRate*t.count(4)
	n := busyRate + counted
	e.enqueueUnder(rateKey, n)
	f := busyFleet(t, n)
	f.work(e, n, f.startServers(servingSlowly)...)
	starts := f.ledger.starts()
	return float64(counted) / starts[n-1].Sub(starts[busyRate-1]).Seconds()
}

const oneBatchSize = 20_000

func drainOneBatch(t *trial) float64 {
	e, n, batch := openErrand(t), t.count(oneBatchSize), errand.NewBatch("import")
	for i := range n {
		batch.Add(e.request(i))
	}
	_, err := e.client.EnqueueBatch(t.ctx, batch)
	t.must(err)
	return busyFleet(t, n).drain(e, servingSlowly)
}

func drainWithoutBatch(t *trial) float64 {
	e, n := openErrand(t), t.count(oneBatchSize)
	inCalls(n, e.enqueueMany)
	return busyFleet(t, n).drain(e, servingSlowly)
}

const debounceCalls = 320 * int(busyTime/time.Second)

// debounceBesidePlain has the same producers enqueue plain jobs and make calls on one debounce key.
func debounceBesidePlain(t *trial, calls int) (plain, debounced []entry) {
	e, n, span := openErrand(t), t.count(50*int(busyTime/time.Second)), t.duration(busyTime)
	if calls > 0 {
		calls = t.count(calls)
	}
	f := busyFleet(t, n+calls)
	begin(f.startServers(servingSlowly)...)
	planned := append(t.unevenCalls(0, n, span, ""), t.unevenCalls(n, n+calls, span, debounceKey)...)
	f.work(e, n, f.startProducers(t.point.Servers, planned)...)
	plain, debounced = f.ledger.jobs[:n], f.ledger.jobs[n:]
	for i := range debounced {
		// A run of the debounced job must follow each call.
		t.until(func() bool { return startedSince(debounced, debounced[i].called.time()) })
	}
	return plain, debounced
}

func startedSince(jobs []entry, since time.Time) bool {
	for i := range jobs {
		if jobs[i].started.time().After(since) {
			return true
		}
	}
	return false
}

func debounceLatency(t *trial) float64 {
	_, debounced := debounceBesidePlain(t, debounceCalls)
	return percentile(latencies(debounced, (*entry).enqueueTime), 99)
}

func pickupBeside(calls int) measure {
	return func(t *trial) float64 {
		plain, _ := debounceBesidePlain(t, calls)
		return percentile(latencies(plain, (*entry).pickupTime), 50)
	}
}

func logConflicts(t *trial) float64 {
	e, n := openErrand(t), t.count(10_000)
	inCalls(n, e.enqueueMany)
	f := busyFleet(t, n)
	servers := f.startServers(servingLogging)
	commits, conflicts := f.ledger.commits.Load(), f.ledger.conflicts.Load() // those of start-up
	f.work(e, n, servers...)
	return 100 * float64(f.ledger.conflicts.Load()-conflicts) / float64(max(1, f.ledger.commits.Load()-commits))
}

func (c *child) handleSlowly(a args) {
	c.ledger.recordAttempt(a)
	time.Sleep(25*time.Millisecond + time.Duration(c.mix.random(a.UserID).Int64N(int64(50*time.Millisecond))))
}

func serveSlowly(c *child) (work func()) {
	return c.openErrand().newServer(defaultWorkers, c.handleSlowly)
}

func serveAndLog(c *child) (work func()) {
	e, line := c.openErrand(), strings.Repeat("x", 1500)
	e.client = errand.NewClient(commitCounter{e.client.Store(), c.ledger.totals})
	return e.newServerWith(errand.ServerConfig{Workers: defaultWorkers}, func(ctx context.Context, a args) error {
		errand.Logger(ctx).Info(line)
		c.handleSlowly(a)
		return nil
	})
}

// A commitCounter is a store that counts its commits, and those that conflict.
type commitCounter struct {
	store.Store
	totals *totals
}

func (s commitCounter) Commit(ctx context.Context, change store.Change) error {
	err := s.Store.Commit(ctx, change)
	s.totals.commits.Add(1)
	if errors.Is(err, store.ErrConflict) {
		s.totals.conflicts.Add(1)
	}
	return err
}
