package errand

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/stats"
	"github.com/errand/errand/store"
)

// Count is how many jobs of a kind on a queue are in a state.
type Count struct {
	Queue, Kind string
	State       State
	N           int
}

// Counts is the counts of a store, by queue, kind and state. None is zero.
type Counts []Count

// Total returns the number of jobs in the given states, or with none in all.
func (cs Counts) Total(states ...State) (n int) {
	for _, c := range cs {
		if len(states) == 0 || slices.Contains(states, c.State) {
			n += c.N
		}
	}
	return n
}

// Counts returns how many jobs the store holds. Its cost does not grow with their number.
func (c *Client) Counts(ctx context.Context) (Counts, error) {
	stored, err := c.engine.Store.Counts(ctx)
	sums := make(map[Count]int, len(stored))
	for _, s := range stored {
		if !job.IsVoid(s.State) {
			sums[Count{Queue: s.Queue, Kind: s.Kind, State: stateOf(s.State)}] += s.N
		}
	}
	counts := make(Counts, 0, len(sums))
	for count, n := range sums {
		count.N = n
		counts = append(counts, count)
	}
	slices.SortFunc(counts, func(a, b Count) int {
		return cmp.Or(cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.State, b.State))
	})
	return counts, err
}

// QueueInfo is the state of a queue.
type QueueInfo struct {
	Name   string
	Counts Counts
	// Oldest is since when its longest-waiting Enqueued job has waited, if it has one.
	Oldest   time.Time
	Paused   bool
	PausedAt time.Time
	PausedBy string // see [Client.ActingAs]
	Version  string // see [Client.IfUnchanged]
}

// Queues returns the queues that have jobs or are paused, by name.
func (c *Client) Queues(ctx context.Context) ([]QueueInfo, error) {
	counts, err := c.Counts(ctx)
	if err != nil {
		return nil, err
	}
	paused, err := cluster.PausedQueues(ctx, c.engine.DB)
	if err != nil {
		return nil, err
	}
	byName := map[string]Counts{}
	for name := range paused {
		byName[name] = nil
	}
	for _, count := range counts {
		byName[count.Queue] = append(byName[count.Queue], count)
	}
	heads, err := c.engine.Store.Heads(ctx)
	if err != nil {
		return nil, err
	}
	oldest := map[string]store.Time{}
	for _, head := range heads {
		oldest[head.Queue] = min(cmp.Or(oldest[head.Queue], head.Since), head.Since)
	}
	var queues []QueueInfo
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		pause, isPaused := paused[name]
		queues = append(queues, QueueInfo{
			Name: name, Counts: byName[name], Oldest: oldest[name].Std(), Paused: isPaused, PausedAt: pause.Since.Std(), PausedBy: pause.By,
			Version: pause.Version(),
		})
	}
	return queues, nil
}

// ServerInfo is a live server, as of its last heartbeat.
type ServerInfo struct {
	ID            ID // new at each start
	Name, Program string
	PID           int
	Kinds         []string // with their aliases, sorted
	Queues        []string // empty, or with "*", for all
	Workers       int
	Running       int
	Stopping      bool
	// Succeeded and Failed count its attempts since it started.
	Succeeded, Failed  int64
	Started, Heartbeat time.Time
	// Stuck counts the handlers that have not returned within 5 s of the end of their
	// context. StuckAttempts has the first 20.
	Stuck         int
	StuckAttempts []StuckAttempt
	// FailingTasks are the parts of its own work that keep failing.
	FailingTasks []FailingTask
}

// StuckAttempt is an attempt whose handler ignores its context. It keeps its worker,
// and holds up the server's stop. The job's log has its stack.
type StuckAttempt struct {
	Job   ID
	Kind  string
	Cause string    // why the context ended
	Since time.Time // when it did
}

// FailingTask is a part of a server's upkeep, such as removing old jobs, that has
// failed for 15 s or has met damaged data.
type FailingTask struct {
	Task, Error string
	Since       time.Time
}

func newServerInfo(s *cluster.Server, p *cluster.Heartbeat) ServerInfo {
	info := ServerInfo{
		ID: ID(s.ID), Name: s.Name, Program: s.Program, PID: s.PID, Kinds: s.Kinds, Queues: s.Queues,
		Workers: s.Workers, Running: p.Running, Stopping: p.Stopping, Succeeded: p.Succeeded, Failed: p.Failed,
		Started: s.Started.Std(), Heartbeat: p.At.Std(), Stuck: p.Stuck,
	}
	for _, a := range p.StuckFirst {
		info.StuckAttempts = append(info.StuckAttempts, StuckAttempt{ID(a.Job), a.Kind, a.Cause, a.Since.Std()})
	}
	for _, t := range p.Failing {
		info.FailingTasks = append(info.FailingTasks, FailingTask{t.Task, t.Error, t.Since.Std()})
	}
	return info
}

// Handles reports whether the server runs jobs of a kind on a queue.
func (s ServerInfo) Handles(queue, kind string) bool {
	_, handled := slices.BinarySearch(s.Kinds, kind)
	return handled && (len(s.Queues) == 0 || slices.Contains(s.Queues, queue) || slices.Contains(s.Queues, "*"))
}

// Servers returns the servers whose lease has not run out, oldest first.
func (c *Client) Servers(ctx context.Context) ([]ServerInfo, error) {
	now, err := c.engine.Now(ctx)
	if err != nil {
		return nil, err
	}
	servers, pulses, err := cluster.Servers(ctx, c.engine.DB)
	var live []ServerInfo
	for _, s := range servers {
		if p := pulses[s.ID]; p.Age(now) < p.Lease {
			live = append(live, newServerInfo(&s, &p))
		}
	}
	return live, err
}

// Kinds returns the names of the kinds that have ever been published, sorted.
func (c *Client) Kinds(ctx context.Context) ([]string, error) {
	kinds, err := cluster.Kinds(ctx, c.engine.DB)
	names := make([]string, len(kinds))
	for i, k := range kinds {
		names[i] = k.Name
	}
	return names, err
}

// ThroughputSample counts the attempts that ended in one minute.
type ThroughputSample struct {
	Minute            time.Time
	Succeeded, Failed int64
}

// Throughput returns the minutes from since on in which attempts ended, oldest
// first. They go back 35 days, and lag by up to 5 s.
func (c *Client) Throughput(ctx context.Context, since time.Time) ([]ThroughputSample, error) {
	var samples []ThroughputSample
	from := max(0, store.TimeOf(since.Truncate(time.Minute)))
	err := stats.Tallies(ctx, c.engine.DB, from, func(minute store.Time, t stats.Tally) {
		if minute >= from {
			samples = append(samples, ThroughputSample{minute.Std(), t.Succeeded, t.Failed})
		}
	})
	return samples, err
}

// KindStats describes the attempts of one kind that succeeded or failed.
type KindStats struct {
	Kind              string
	Succeeded, Failed int64
	// Run is their time in the handler, and Wait the time that they were Enqueued before.
	Run, Wait Spread
}

// Spread has the median, the 90th and 99th percentiles and the greatest of some durations.
// The percentiles are right to within 7%.
type Spread struct{ P50, P90, P99, Max time.Duration }

func spreadOf(h *stats.Histogram) Spread {
	return Spread{h.Quantile(0.5), h.Quantile(0.9), h.Quantile(0.99), h.Max}
}

// KindStats returns the kinds that have had attempts since a time, by name. It counts from
// the start of that hour or, for a time over 25 hours ago, of that day in UTC. The figures
// go back 34 days, outlive the jobs, and lag by a few seconds.
func (c *Client) KindStats(ctx context.Context, since time.Time) ([]KindStats, error) {
	runs, err := stats.KindsSince(ctx, c.engine.DB, max(0, store.TimeOf(since)))
	if err != nil {
		return nil, err
	}
	all := make([]KindStats, 0, len(runs))
	for _, kind := range slices.Sorted(maps.Keys(runs)) {
		k := runs[kind]
		all = append(all, KindStats{kind, k.Succeeded, k.Failed, spreadOf(&k.Run), spreadOf(&k.Wait)})
	}
	return all, nil
}
