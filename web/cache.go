package web

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/operator"
	"github.com/errand/errand/script"
)

// cache holds the reads that open pages repeat, so that their cost does not grow
// with the number of viewers. What it returns is shared, and must not be changed.
type cache struct {
	// changes makes a change through this handler show at once.
	changes atomic.Int64

	counts    *cached[errand.Counts]
	queues    *cached[[]errand.QueueInfo]
	servers   *cached[[]errand.ServerInfo]
	stranded  *cached[int]
	skipping  *cached[errand.SchedulePage]
	scripts   *cached[[]script.Info] // nil without Config.Scripts
	failures  map[errand.State]*background[[]errand.FailureGroup]
	kindStats map[string]*cached[[]errand.KindStats] // by period
	spans     map[string]*cached[throughput]
}

func newCache(h *Handler) *cache {
	c := &cache{
		spans: map[string]*cached[throughput]{}, kindStats: map[string]*cached[[]errand.KindStats]{},
		failures: map[errand.State]*background[[]errand.FailureGroup]{},
	}
	c.counts = keep(c, time.Second, h.client.Counts)
	c.queues = keep(c, time.Second, h.client.Queues)
	c.servers = keep(c, time.Second, h.client.Servers)
	c.stranded = keep(c, time.Second, func(ctx context.Context) (int, error) { return operator.Stranded(ctx, h.client) })
	c.skipping = keep(c, time.Second, func(ctx context.Context) (errand.SchedulePage, error) {
		return h.client.FindSchedules(ctx, errand.ScheduleFilter{Skipping: true, Limit: 2 * pageSize, MaxScan: 10 * pageSize})
	})
	if h.scripts != nil {
		c.scripts = keep(c, time.Second, h.scripts.List)
	}
	for _, state := range failingStates {
		c.failures[state] = &background[[]errand.FailureGroup]{changes: &c.changes, read: func(ctx context.Context) ([]errand.FailureGroup, error) {
			return h.client.Failures(ctx, errand.Filter{States: []errand.State{state}})
		}}
	}
	for name, period := range operator.Periods {
		c.kindStats[name] = keep(c, 5*time.Second, func(ctx context.Context) ([]errand.KindStats, error) {
			return operator.KindStats(ctx, h.client, time.Now().Add(-period))
		})
	}
	for name, s := range spans {
		c.spans[name] = keep(c, s.fresh, func(ctx context.Context) (throughput, error) { return s.read(ctx, h.client) })
	}
	return c
}

type cached[T any] struct {
	life    time.Duration
	read    func(context.Context) (T, error)
	changes *atomic.Int64

	turn  chan struct{} // a mutex that a request can give up on
	value T
	at    time.Time
	seen  int64
}

func keep[T any](c *cache, life time.Duration, read func(context.Context) (T, error)) *cached[T] {
	return &cached[T]{life: life, read: read, changes: &c.changes, turn: make(chan struct{}, 1)}
}

func (c *cached[T]) get(ctx context.Context) (value T, err error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return value, ctx.Err()
	}
	if changes := c.changes.Load(); changes != c.seen || time.Since(c.at) > c.life {
		if value, err = c.read(ctx); err != nil {
			return value, err
		}
		c.value, c.at, c.seen = value, time.Now(), changes
	}
	return c.value, nil
}

// background is cached for a read that may take longer than a page can wait. The read
// outlasts the request that began it, and pages have the last result meanwhile.
type background[T any] struct {
	read    func(context.Context) (T, error)
	changes *atomic.Int64

	mu      sync.Mutex
	last    reading[T]
	err     error
	seen    int64
	next    time.Time     // of the next read, if nothing is changed through this handler
	running chan struct{} // closed, and then nil, when the read ends
}

// A reading is a value, and when its read began. That is zero until a read has ended.
type reading[T any] struct {
	value T
	at    time.Time
}

// get waits for a read that is due until ctx ends.
func (b *background[T]) get(ctx context.Context) (reading[T], error) {
	b.mu.Lock()
	if changes := b.changes.Load(); b.running == nil && (changes != b.seen || !time.Now().Before(b.next)) {
		b.seen, b.running, b.err = changes, make(chan struct{}), nil
		go b.refresh(context.WithoutCancel(ctx))
	}
	running := b.running
	b.mu.Unlock()
	if running != nil {
		select {
		case <-running:
		case <-ctx.Done():
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.last, b.err
}

func (b *background[T]) refresh(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, longestGrouping)
	defer cancel()
	began := time.Now()
	value, err := b.read(ctx)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.err, b.next = err, time.Now()
	if err == nil {
		// It rests three times as long as it worked, to spare the store.
		b.last, b.next = reading[T]{value, began}, b.next.Add(max(time.Second, 3*time.Since(began)))
	}
	close(b.running)
	b.running = nil
}

// kindCache spares each enqueue a read of its kind's defaults. It holds only
// published kinds, so callers cannot make it grow.
type kindCache struct {
	mu    sync.RWMutex
	kinds map[string]cachedKind
}

type cachedKind struct {
	request errand.Request
	at      time.Time
}

func (c *kindCache) request(ctx context.Context, client *errand.Client, kind string, args json.RawMessage) (errand.Request, error) {
	c.mu.RLock()
	known := c.kinds[kind]
	c.mu.RUnlock()
	if time.Since(known.at) > time.Second {
		request, err := client.RequestByName(ctx, kind, nil)
		if err != nil {
			return request, err
		}
		known = cachedKind{request, time.Now()}
		c.mu.Lock()
		c.kinds[kind] = known
		c.mu.Unlock()
	}
	return known.request.WithArgs(args), nil
}
