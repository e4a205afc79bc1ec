package host

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"testing"
)

// BenchmarkWorkQueue times no-op items from Enqueue to the end of the last one,
// beside the least that could do the job: a channel and a pool of the same size.
func BenchmarkWorkQueue(b *testing.B) {
	noop := func(context.Context) error { return nil }
	report := func(b *testing.B) { b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "items/s") }

	b.Run("WorkQueue", func(b *testing.B) {
		var q WorkQueue
		ctx, stop := context.WithCancel(b.Context())
		defer stop()
		done := make(chan error)
		go func() { done <- q.Run(ctx) }()
		for range b.N {
			for errors.Is(q.Enqueue(ctx, noop), ErrQueueFull) {
				runtime.Gosched()
			}
		}
		stop()
		if err := <-done; err != nil {
			b.Fatal(err)
		}
		report(b)
	})

	b.Run("channel", func(b *testing.B) {
		ctx := b.Context()
		items := make(chan func(context.Context) error, defaultBacklog)
		var pool sync.WaitGroup
		for range defaultWorkers {
			pool.Go(func() {
				for fn := range items {
					_ = fn(ctx)
				}
			})
		}
		for range b.N {
			items <- noop
		}
		close(items)
		pool.Wait()
		report(b)
	})
}
