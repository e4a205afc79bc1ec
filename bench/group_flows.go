package main

import (
	"strconv"

	"github.com/errand/errand"
)

func init() {
	g := group{name: "flows", order: 40, title: "Batches, limits and chains", about: `Each is timed as drain100 is.

- batch: a batch of 100,000 members, with one continuation.
- limits: 100,000 jobs dealt over 1,000 keys, each with a limit of 1.
- throttled: 100,000 plain jobs, with as many of the same kind and queue waiting behind a limit.
- chain: 1,000 jobs, each a continuation of the one before; the time for a link.`}
	plain := plainDrain(backlogSize)
	for _, store := range durableStores {
		g.workloads = append(g.workloads,
			workload{name: "batch", store: store, unit: perSecond, errand: drainBatch, against: plain, target: target{ratio: 0.5}},
			workload{name: "limits", store: store, unit: perSecond, errand: drainLimited, against: plain, target: target{ratio: 0.25}},
			workload{name: "throttled", store: store, unit: perSecond, errand: drainBesideThrottled, against: plain, target: target{ratio: 0.9}},
			workload{name: "chain", store: store, unit: milliseconds, errand: chainLink, target: target{bound: 3}},
		)
	}
	register(g)
}

func plainDrain(jobs int) reference {
	return reference{name: "plain drain", measure: drainWith(defaultWorkers, jobs).byErrand}
}

func drainBatch(t *trial) float64 {
	e, n := openErrand(t), t.count(backlogSize)
	batch := errand.NewBatch("import")
	for i := range n {
		batch.Add(welcome.With(argsFor(i)))
	}
	id, err := e.client.EnqueueBatch(t.ctx, batch)
	t.must(err)
	_, err = e.client.Enqueue(t.ctx, welcome.With(argsFor(n), errand.After(id)))
	t.must(err)
	return drain(t, e, defaultWorkers, n+1, 0)
}

func drainLimited(t *trial) float64 {
	const keys = 1000
	e, n := openErrand(t), t.count(backlogSize)
	inCalls(n, func(first, end int) {
		e.enqueueWith(first, end, func(i int) errand.Option { return errand.Limit("tenant-"+strconv.Itoa(i%keys), 1) })
	})
	return drain(t, e, defaultWorkers, n, 0)
}

// slotHolder has no handler, so a job of it keeps its slot.
var slotHolder = errand.Define[args]("slot-holder")

func drainBesideThrottled(t *trial) float64 {
	e, n, limit := openErrand(t), t.count(backlogSize), errand.Limit("taken", 1)
	_, err := e.client.Enqueue(t.ctx, slotHolder.With(args{}, limit))
	t.must(err)
	inCalls(n, func(first, end int) { e.enqueueWith(first, end, func(int) errand.Option { return limit }) })
	inCalls(n, e.enqueueMany)
	rate := drain(t, e, defaultWorkers, n, n+1)
	expect(t, "throttled jobs", e.counts().Total(errand.Throttled), n)
	return rate
}

func chainLink(t *trial) float64 {
	e, n := openErrand(t), t.count(1000)
	var afterLast errand.Option
	for i := range n {
		id, err := e.client.Enqueue(t.ctx, welcome.With(argsFor(i), afterLast))
		t.must(err)
		afterLast = errand.After(id)
	}
	return 1000 / drain(t, e, defaultWorkers, n, 0)
}
