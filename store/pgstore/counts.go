package pgstore

import (
	"context"
	"math"
	"sync"
	"sync/atomic"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/internal/upkeep"
)

// streamCount is a stream that has jobs, none of them before head.
type streamCount struct {
	store.Count
	stream stream
	head   []byte
}

// delta is what a write adds to the counts of one stream.
type delta struct {
	stream stream
	lane   store.Lane
	n      int64
	// These bound the places of the jobs that arrive, if any do.
	arrivals bool
	priority int32
	changed  store.Time
}

func (d *delta) head() []byte {
	if !d.arrivals {
		return nil
	}
	return placeOf(d.priority, d.changed, store.ID{})
}

// deltaArgs returns the rows of errand_counts that go with writing jobs.
func deltaArgs(created, rewritten []store.Job) []arg {
	var deltas []delta
	var lanes lastLane
	index := map[stream]int{}
	find := func(j *store.Job, state store.State) *delta {
		s := lanes.stream(j, state)
		i, ok := index[s]
		if !ok {
			i, index[s] = len(deltas), len(deltas)
			deltas = append(deltas, delta{stream: s, lane: j.Lane, priority: math.MinInt32, changed: math.MaxInt64})
		}
		return &deltas[i]
	}
	arrive := func(j *store.Job) {
		d := find(j, j.State)
		d.n, d.arrivals, d.priority, d.changed = d.n+1, true, max(d.priority, rankOf(j)), min(d.changed, j.Changed)
	}
	for i := range created {
		arrive(&created[i])
	}
	for i := range rewritten {
		find(&rewritten[i], rewritten[i].Was).n--
		arrive(&rewritten[i])
	}
	return []arg{
		column(bigintType, deltas, func(d *delta) int64 { return d.stream }),
		column(bigintType, deltas, func(d *delta) int64 { return d.n }),
		column(textType, deltas, func(d *delta) string { return d.lane.Queue }),
		column(textType, deltas, func(d *delta) string { return d.lane.Kind }),
		column(bytesType, deltas, (*delta).head),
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
	}, bigintType.one(known.first), bigintType.array(known.others), boolType.one(onlyEnqueued)))
	if err != nil {
		return nil, err
	}
	return counts, nil
}

// Lanes implements [store.Store].
func (o *operations) Lanes(ctx context.Context) ([]store.Lane, error) {
	counts, err := o.readCounts(ctx, true)
	var lanes []store.Lane
	for _, count := range counts {
		lanes = append(lanes, count.Lane)
	}
	return lanes, err
}

// Counts implements [store.Store].
func (o *operations) Counts(ctx context.Context) ([]store.Count, error) {
	streams, err := o.readCounts(ctx, false)
	var counts []store.Count
	for _, s := range streams {
		counts = append(counts, s.Count)
	}
	return counts, err
}

// foldCounts sums up the rows of errand_counts. If it fails, the next fold has more to do.
func (o *operations) foldCounts(ctx context.Context) error {
	o.folder.folding.Lock()
	defer o.folder.folding.Unlock()
	known, _ := o.bookmarks.countWriters()
	return o.write(ctx, o.schema.call("fold_counts", nil, bigintType.one(known.first), bigintType.array(known.others)))
}

// Counts are folded when a read finds this many rows beyond two a stream, and by
// writers too, since there may be no reader.
const (
	foldAtSpareRows = 100
	foldAtWeight    = 50_000
	writeWeight     = 100 // each job adds 1
)

// folder decides when to fold counts.
type folder struct {
	weight atomic.Int64
	wake   chan struct{}
	// folding keeps Check's fold from being skipped for one that is under way.
	folding sync.Mutex
}

func newFolder() *folder { return &folder{wake: make(chan struct{}, 1)} }

func (f *folder) wrote(jobs int) {
	if jobs > 0 && f.weight.Add(int64(writeWeight+jobs)) >= foldAtWeight {
		f.request()
	}
}

func (f *folder) request() {
	f.weight.Store(0)
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

func (f *folder) run(ctx context.Context, task *upkeep.Task, fold func(context.Context) error) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-f.wake:
			if err := fold(ctx); ctx.Err() == nil {
				task.Tried(err)
			}
		}
	}
}
