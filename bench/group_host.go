package main

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/errand/errand/host"
)

const (
	workItems = 5_000_000
	// workBacklog is a WorkQueue's default.
	workBacklog = 10_000
)

func init() {
	register(group{
		name: "host", order: 50, title: "Work in the process",
		about: "- workqueue: one goroutine hands 5,000,000 functions, which only count themselves, to a `host.WorkQueue`, " +
			"against a channel with the same backlog of 10,000 and the same 100 workers; until all have run.",
		workloads: []workload{{
			name: "workqueue", unit: perSecond, errand: throughWorkQueue,
			against: reference{name: "channel", measure: throughChannel}, target: target{ratio: 0.7, bound: 2_000_000},
		}},
	})
}

type workItem = func(context.Context) error

// workRate times runAll, which must return once it has run item n times.
func workRate(t *trial, runAll func(n int, item workItem)) float64 {
	n := t.count(workItems)
	var ran atomic.Int64
	rate := t.rate(n, func() {
		runAll(n, func(context.Context) error {
			ran.Add(1)
			return nil
		})
	})
	expect(t, "items run", int(ran.Load()), n)
	return rate
}

func throughWorkQueue(t *trial) float64 {
	return workRate(t, func(n int, item workItem) {
		var queue host.WorkQueue
		ctx, stop := context.WithCancel(t.ctx)
		defer stop()
		done := make(chan error, 1)
		go func() { done <- queue.Run(ctx) }()
		for range n {
			err := queue.Enqueue(t.ctx, item)
			for errors.Is(err, host.ErrQueueFull) {
				runtime.Gosched()
				err = queue.Enqueue(t.ctx, item)
			}
			t.must(err)
		}
		stop()
		t.must(<-done)
	})
}

func throughChannel(t *trial) float64 {
	return workRate(t, func(n int, item workItem) {
		queue := make(chan workItem, workBacklog)
		var pool sync.WaitGroup
		for range defaultWorkers {
			pool.Go(func() {
				for item := range queue {
					_ = item(t.ctx)
				}
			})
		}
		for range n {
			queue <- item
		}
		close(queue)
		pool.Wait()
	})
}
