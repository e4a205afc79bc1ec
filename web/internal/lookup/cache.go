package lookup

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/operator"
	"github.com/errand/errand/script"
)

// A Cache holds the reads that open pages repeat, so that their cost does not grow
// with the number of viewers. What it returns is shared, and must not be changed.
type Cache struct {
	Counts     Read[errand.Counts]
	Queues     Read[[]errand.QueueInfo]
	Servers    Read[[]errand.ServerInfo]
	Scripts    Read[[]script.Info]                 // It is nil if there is no client for scripts.
	KindStats  map[string]Read[[]errand.KindStats] // The keys are those of operator.Periods.
	Throughput map[string]Read[Throughput]         // The keys are hour, day and month.

	stranded Read[int]
	skipping Read[errand.SchedulePage]
	failures map[errand.State]*grouper
	changes  atomic.Int64
}

// A Read returns a value that may be a moment old.
type Read[T any] func(context.Context) (T, error)

// Invalidate makes the next reads go to the store, so that a change shows at once.
func (c *Cache) Invalidate() { c.changes.Add(1) }

// NewCache returns an empty cache. The client for scripts may be nil.
func NewCache(client *errand.Client, scripts *script.Client) *Cache {
	c := &Cache{Throughput: map[string]Read[Throughput]{}, KindStats: map[string]Read[[]errand.KindStats]{}, failures: map[errand.State]*grouper{}}
	c.Counts = keep(c, time.Second, client.Counts)
	c.Queues = keep(c, time.Second, client.Queues)
	c.Servers = keep(c, time.Second, client.Servers)
	c.stranded = keep(c, time.Second, func(ctx context.Context) (int, error) { return operator.Stranded(ctx, client) })
	c.skipping = keep(c, time.Second, func(ctx context.Context) (errand.SchedulePage, error) {
		return client.FindSchedules(ctx, errand.ScheduleFilter{Skipping: true, Limit: 100, MaxScan: 500})
	})
	if scripts != nil {
		c.Scripts = keep(c, time.Second, scripts.List)
	}
	for _, state := range FailingStates {
		c.failures[state] = &grouper{client: client, state: state}
	}
	for name, period := range operator.Periods {
		c.KindStats[name] = keep(c, 5*time.Second, func(ctx context.Context) ([]errand.KindStats, error) {
			return operator.KindStats(ctx, client, time.Now().Add(-period))
		})
	}
	for name, s := range spans {
		c.Throughput[name] = keep(c, s.fresh, func(ctx context.Context) (Throughput, error) { return s.read(ctx, client) })
	}
	return c
}

// keep returns a read that repeats its last result until that is older than life, or the cache is invalidated.
func keep[T any](c *Cache, life time.Duration, read Read[T]) Read[T] {
	var last T
	var at time.Time
	var seen int64
	lock := make(chan struct{}, 1) // Unlike with a mutex, a request can stop waiting for it.
	return func(ctx context.Context) (value T, err error) {
		select {
		case lock <- struct{}{}:
			defer func() { <-lock }()
		case <-ctx.Done():
			return value, ctx.Err()
		}
		if changes := c.changes.Load(); changes != seen || time.Since(at) > life {
			if value, err = read(ctx); err != nil {
				return value, err
			}
			last, at, seen = value, time.Now(), changes
		}
		return last, nil
	}
}

// FailingStates are those of jobs that have an error to group by. What is failing now comes first.
var FailingStates = []errand.State{errand.Retrying, errand.Failed}

// LongestGrouping is how long the grouping of failures may take.
const LongestGrouping = 5 * time.Minute

// Failures returns the latest complete grouping of each of the [FailingStates]. It waits only briefly for a newer one.
func (c *Cache) Failures(ctx context.Context, counts errand.Counts) (map[errand.State]Grouping, error) {
	ctx, cancel := context.WithTimeout(ctx, ReadBudget)
	defer cancel()
	all := map[errand.State]Grouping{}
	for _, state := range FailingStates {
		if counts.Total(state) == 0 {
			continue
		}
		groups, err := c.failures[state].get(ctx, c.changes.Load())
		if err != nil {
			return nil, err
		}
		all[state] = groups
	}
	return all, nil
}

// A grouper caches the failure groups of one state, which may take longer to read than a page
// can wait. The read outlasts the request that began it, and pages get the last result meanwhile.
type grouper struct {
	client *errand.Client
	state  errand.State

	mu      sync.Mutex
	last    Grouping
	err     error
	seen    int64
	next    time.Time     // The next read is due then, unless the cache is invalidated.
	running chan struct{} // It is closed and set to nil when the read ends.
}

// A Grouping is failure groups, and when their read began. That time is zero until a read has ended.
type Grouping struct {
	Groups []errand.FailureGroup
	At     time.Time
}

// get starts a read if one is due, and waits for it until ctx ends.
func (g *grouper) get(ctx context.Context, changes int64) (Grouping, error) {
	g.mu.Lock()
	if g.running == nil && (changes != g.seen || !time.Now().Before(g.next)) {
		g.seen, g.running, g.err = changes, make(chan struct{}), nil
		go g.refresh(context.WithoutCancel(ctx))
	}
	running := g.running
	g.mu.Unlock()
	if running != nil {
		select {
		case <-running:
		case <-ctx.Done():
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.last, g.err
}

func (g *grouper) refresh(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, LongestGrouping)
	defer cancel()
	began := time.Now()
	value, err := g.client.Failures(ctx, errand.Filter{States: []errand.State{g.state}})
	g.mu.Lock()
	defer g.mu.Unlock()
	g.err, g.next = err, time.Now()
	if err == nil {
		// It rests three times as long as it worked, to spare the store.
		g.last, g.next = Grouping{value, began}, g.next.Add(max(time.Second, 3*time.Since(began)))
	}
	close(g.running)
	g.running = nil
}

// A span is the stretch of time that a graph shows.
type span struct {
	step  time.Duration
	steps int
	fresh time.Duration
}

var spans = map[string]span{
	"hour":  {time.Minute, 60, 5 * time.Second},
	"day":   {30 * time.Minute, 48, 15 * time.Second},
	"month": {24 * time.Hour, 30, time.Minute},
}

// Throughput counts the attempts that ended in each step of a span.
type Throughput struct {
	StepSeconds int      `json:"step_seconds"`
	Samples     []sample `json:"samples" doc:"Oldest first. The last is still filling."`
}

type sample struct {
	Time      time.Time `json:"time"`
	Succeeded int64     `json:"succeeded"`
	Failed    int64     `json:"failed"`
}

func (s span) read(ctx context.Context, client *errand.Client) (Throughput, error) {
	start := time.Now().UTC().Truncate(s.step).Add(-time.Duration(s.steps-1) * s.step)
	samples := make([]sample, s.steps)
	for i := range samples {
		samples[i].Time = start.Add(time.Duration(i) * s.step)
	}
	minutes, err := client.Throughput(ctx, start)
	for _, m := range minutes {
		into := &samples[min(int(m.Minute.Sub(start)/s.step), s.steps-1)] // The store's clock may be ahead.
		into.Succeeded, into.Failed = into.Succeeded+m.Succeeded, into.Failed+m.Failed
	}
	return Throughput{int(s.step.Seconds()), samples}, err
}
