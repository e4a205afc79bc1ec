package web

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"

	"github.com/errand/errand"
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
	schedules *cached[[]errand.ScheduleInfo]
	scripts   *cached[[]script.Info] // nil without Config.Scripts
	failures  *cached[failureGroups]
	spans     map[string]*cached[throughput]
}

func newCache(h *Handler) *cache {
	c := &cache{spans: map[string]*cached[throughput]{}}
	c.counts = keep(c, time.Second, h.client.Counts)
	c.queues = keep(c, time.Second, h.client.Queues)
	c.servers = keep(c, time.Second, h.client.Servers)
	c.schedules = keep(c, time.Second, h.client.Schedules)
	if h.scripts != nil {
		c.scripts = keep(c, time.Second, h.scripts.List)
	}
	c.failures = keep(c, 10*time.Second, func(ctx context.Context) (failureGroups, error) {
		return h.groupFailures(ctx, filter{}, "")
	})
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
