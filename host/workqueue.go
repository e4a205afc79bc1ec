package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

// The errors of [WorkQueue.Enqueue]. With either, the work will not run.
var (
	ErrQueueFull    = errors.New("the work queue is full")
	ErrQueueStopped = errors.New("the work queue has stopped")
)

const (
	defaultWorkers = 100
	defaultBacklog = 10_000
)

// A WorkQueue is a service that runs functions in the background, in memory.
// It suits work that a request should not wait for and that may be lost in a
// crash. The zero value is ready to use; set the fields before the first call.
type WorkQueue struct {
	// Workers is how many functions run at once. The default is 100. With 1
	// they run in the order accepted.
	Workers int

	// Backlog is how many functions may wait for a worker before Enqueue
	// refuses more. The default is 10,000.
	Backlog int

	init    sync.Once
	mu      sync.RWMutex // Senders on items hold it for reading, and Run holds it to close items.
	items   chan workItem
	stopped bool
	running sync.Mutex // Run holds it.
}

type workItem struct {
	values context.Context
	fn     func(context.Context) error
}

// Enqueue hands fn to the queue and returns at once. The context that fn gets
// has the values of ctx, but not its deadline or cancellation. An error or a
// panic in fn is logged, and fn is not tried again. Work accepted before Run
// waits for it.
func (q *WorkQueue) Enqueue(ctx context.Context, fn func(context.Context) error) error {
	if fn == nil {
		panic("host: Enqueue of a nil function")
	}
	q.init.Do(q.open)
	q.mu.RLock()
	defer q.mu.RUnlock()
	if q.stopped {
		return ErrQueueStopped
	}
	select {
	case q.items <- workItem{ctx, fn}:
		return nil
	default:
		return ErrQueueFull
	}
}

// Run works until ctx is cancelled, then refuses new work and finishes all that
// it accepted. If [Grace] ends first, it drops what is waiting, cancels what is
// running, waits for that, and returns an error that counts both.
func (q *WorkQueue) Run(ctx context.Context) (err error) {
	if q.Workers < 0 || q.Backlog < 0 {
		return fmt.Errorf("a work queue cannot have %d workers and a backlog of %d", q.Workers, q.Backlog)
	}
	if !q.running.TryLock() {
		return errors.New("the work queue is already running")
	}
	defer q.running.Unlock()
	q.init.Do(q.open)
	q.mu.Lock()
	if q.stopped {
		q.open()
	}
	items := q.items
	q.mu.Unlock()

	work, cancelWork := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancelWork(nil)
	var alive, busy atomic.Int64
	idle := make(chan struct{})
	workers := cmp.Or(q.Workers, defaultWorkers)
	alive.Store(int64(workers))
	var worker func()
	worker = func() {
		drained := false
		defer func() {
			if !drained { // An item called runtime.Goexit. To protect each item would cost a goroutine.
				busy.Add(-1)
				go worker()
			} else if alive.Add(-1) == 0 {
				close(idle)
			}
		}()
		for item := range items {
			busy.Add(1)
			item.run(work)
			busy.Add(-1)
		}
		drained = true
	}
	for range workers {
		go worker()
	}

	<-ctx.Done()
	q.mu.Lock()
	q.stopped = true
	close(items)
	q.mu.Unlock()

	grace, cancel := Grace(ctx)
	defer cancel()
	select {
	case <-idle:
		return nil
	case <-grace.Done():
	}

	dropped := drop(items, Logger(ctx))
	cancelled := busy.Load()
	if dropped > 0 || cancelled > 0 {
		// This is logged now, because work that ignores its context keeps Run from returning.
		Logger(ctx).Warn("cancelling unfinished work", "running", cancelled, "dropped", dropped)
		err = fmt.Errorf("work was left unfinished (%d cancelled, %d never started): %w", cancelled, dropped, context.Cause(grace))
	}
	cancelWork(context.Cause(grace)) // Even if none is busy, a worker may have taken an item and not begun it.
	<-idle
	return err
}

func (q *WorkQueue) open() {
	q.items = make(chan workItem, max(0, cmp.Or(q.Backlog, defaultBacklog)))
	q.stopped = false
}

func (item workItem) run(work context.Context) {
	ctx := context.Context(splice{work, item.values, work})
	observe(ctx, item.fn, func(err error) {
		if failed(ctx, err) {
			logFailure(ctx, "work failed", err, slog.String("function", item.name()))
		}
	})
}

func (item workItem) name() string {
	return runtime.FuncForPC(reflect.ValueOf(item.fn).Pointer()).Name()
}

// drop empties a closed channel, logs what was in it and returns how much.
func drop(items <-chan workItem, log *slog.Logger) (total int) {
	counts := map[string]int{}
	for item := range items {
		counts[item.name()]++
		total++
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		log.Warn("work dropped", "function", name, "count", counts[name])
	}
	return total
}
