package pgstore

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/internal/query"
	"github.com/errand/errand/store/internal/upkeep"
)

// streamCount is a stream that has jobs. None of them lies before head.
type streamCount struct {
	store.Count
	stream stream
	head   []byte
}

// delta is what a write adds to the counts of one stream.
type delta struct {
	laneState
	n int32
	// These bound the positions of the jobs that arrive, if any do.
	arrivals bool
	priority int32
	changed  store.Time
}

func (d *delta) head() []byte {
	if !d.arrivals {
		return []byte{}
	}
	return encodePosition(d.priority, d.changed, store.ID{})
}

// deltaArgs returns the row of errand_counts that goes with writing jobs.
func deltaArgs(created, rewritten []store.Job) []any {
	var deltas []delta
	index := map[laneState]int{}
	find := func(s laneState) *delta {
		i, ok := index[s]
		if !ok {
			i, index[s] = len(deltas), len(deltas)
			deltas = append(deltas, delta{laneState: s, priority: math.MinInt32, changed: math.MaxInt64})
		}
		return &deltas[i]
	}
	arrive := func(j *store.Job) {
		d := find(laneState{j.Lane, j.State})
		d.n, d.arrivals, d.priority, d.changed = d.n+1, true, max(d.priority, query.Rank(j)), min(d.changed, j.Changed)
	}
	for i := range created {
		arrive(&created[i])
	}
	for i := range rewritten {
		find(laneState{rewritten[i].Lane, rewritten[i].Was}).n--
		arrive(&rewritten[i])
	}
	return []any{
		slices.ContainsFunc(deltas, func(d delta) bool { return d.state == store.Enqueued }),
		column(deltas, (*delta).stream), column(deltas, func(d *delta) int32 { return d.n }),
		column(deltas, func(d *delta) string { return d.Queue }), column(deltas, func(d *delta) string { return d.Kind }),
		column(deltas, (*delta).head),
	}
}

func (o *operations) readCounts(ctx context.Context, onlyEnqueued bool) ([]streamCount, error) {
	var counts []streamCount
	known, narrow := o.bookmarks.countWriters()
	err := o.read(ctx, o.schema.call("read_counts", func(r row) {
		if !r.null(0) {
			count := store.Count{Lane: store.Lane{Queue: r.text(2), Kind: r.text(3)}, State: store.State(r.int(0) & stateBits), N: int(r.int(1))}
			counts = append(counts, streamCount{count, r.int(0), r.bytes(4)})
			return
		}
		live := unseenBy(r.text(7))
		if !r.null(6) {
			live = live.union(writers{first: r.int(6)})
		}
		narrow(live)
		if r.int(5) > foldAtSpareRows {
			o.folder.request()
		}
	}, known.first, known.others, onlyEnqueued))
	if err != nil {
		return nil, err
	}
	return counts, nil
}

// Lanes implements [store.Store].
func (o *operations) Lanes(ctx context.Context) ([]store.Lane, error) {
	counts, err := o.readCounts(ctx, true)
	return column(counts, func(c *streamCount) store.Lane { return c.Lane }), err
}

// Counts implements [store.Store].
func (o *operations) Counts(ctx context.Context) ([]store.Count, error) {
	streams, err := o.readCounts(ctx, false)
	return column(streams, func(c *streamCount) store.Count { return c.Count }), err
}

// foldCounts sums up the rows of errand_counts. If it fails, the next fold has more to do.
func (o *operations) foldCounts(ctx context.Context) error {
	o.folder.folding.Lock()
	defer o.folder.folding.Unlock()
	known, _ := o.bookmarks.countWriters()
	return o.write(ctx, o.schema.call("fold_counts", nil, known.first, known.others))
}

// Counts are folded when a read finds more than foldAtSpareRows rows to spare.
// There may be no reader, so they are also folded once writes add up to foldAtWeight.
const (
	foldAtSpareRows = 100
	foldAtWeight    = 50_000
	writeWeight     = 100 // A write weighs this much, and 1 more for each job.
)

// folder decides when to fold counts.
type folder struct {
	weight    atomic.Int64
	requested wake.Signal
	// folding keeps Check's fold from being skipped for one that is under way.
	folding sync.Mutex
}

func (f *folder) wrote(jobs int) {
	if jobs > 0 && f.weight.Add(int64(writeWeight+jobs)) >= foldAtWeight {
		f.request()
	}
}

func (f *folder) request() {
	f.weight.Store(0)
	f.requested.Send()
}

func (s *Store) foldOnRequest(ctx context.Context) {
	task := upkeep.New(s.name, "summing up errand_counts")
	for s.folder.requested.Wait(ctx) {
		if err := s.foldCounts(ctx); ctx.Err() == nil {
			task.Tried(err)
		}
	}
}
