package worker

import (
	"cmp"
	"slices"
	"time"

	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/store"
)

const (
	// maxWants bounds the queues asked in one exchange. The others come in later ones.
	maxWants = 8
	// On a remote store, asking one queue costs as much as claiming a dozen jobs. So while many
	// queues keep filling large shares, an exchange asks fewer queues for more jobs each.
	crowd, crowdWants, largeShare = 4 * maxWants, 2, 4
)

const (
	// pausesLife is how long what was read of paused queues is acted on. It is
	// just over a poll, so that polls keep it fresh.
	pausesLife = pollEvery + pollEvery/4
	// Polls go on reading them for this long after a job was offered to the server.
	warmFor = 10 * time.Second
)

// queues is where a server believes there is work, and which queue it serves next.
type queues struct {
	settings []Queue
	strict   bool
	remote   bool // The store is across a network.

	byName map[string]*queue // those with work or running jobs
	active []*queue          // those with work
	clock  int               // It counts additions.
	served float64           // the pass of the queue served last
	filled int               // large shares in a row that were filled

	paused     map[string]cluster.Pause
	pausesRead time.Time
	doubts     int
	lastWork   time.Time // when a job was last offered
}

type queue struct {
	Queue
	rank  int
	kinds []string // It is replaced and never changed, since exchanges in flight share it.
	added int      // the clock at the last sign of work
	taken int      // workers that run its jobs or are reserved for them
	// pass grows with each job, more slowly at a greater weight; the queue with
	// the least goes first.
	pass float64
}

func (q *queue) capped() bool { return q.Max > 0 }

func newQueues(c Config, traits store.Traits) queues {
	settings := c.Queues
	if len(settings) == 0 {
		settings = []Queue{{Name: "*", Weight: 1}}
	}
	return queues{settings: settings, strict: c.StrictQueues, remote: traits.Remote, byName: map[string]*queue{}}
}

// rank returns the index of a queue's settings, or -1 if it is not served.
func (qs *queues) rank(queue string) int {
	if i := slices.IndexFunc(qs.settings, func(s Queue) bool { return s.Name == queue }); i >= 0 {
		return i
	}
	return slices.IndexFunc(qs.settings, func(s Queue) bool { return s.Name == "*" })
}

// queue returns the state of a queue, or nil if it is not served.
func (qs *queues) queue(name string) *queue {
	q := qs.byName[name]
	if q == nil {
		rank := qs.rank(name)
		if rank < 0 {
			return nil
		}
		q = &queue{Queue: qs.settings[rank], rank: rank}
		q.Name = name
		qs.byName[name] = q
	}
	return q
}

func (qs *queues) mayStart(q *queue) bool {
	_, paused := qs.paused[q.Name]
	return !paused && (!q.capped() || q.taken < q.Max)
}

// add notes that a lane has work, and reports whether that is news.
func (qs *queues) add(lane store.Lane) bool {
	q := qs.queue(lane.Queue)
	if q == nil {
		return false
	}
	qs.clock++
	q.added = qs.clock
	i, known := slices.BinarySearch(q.kinds, lane.Kind)
	if known {
		return false
	}
	if len(q.kinds) == 0 {
		q.pass = max(q.pass, qs.served) // An idle queue saves up no share.
		qs.active = append(qs.active, q)
	}
	q.kinds = slices.Insert(slices.Clone(q.kinds), i, lane.Kind)
	return true
}

// keep drops the kinds of q for which has is false, unless q had work added after since.
func (qs *queues) keep(q *queue, since int, has func(kind string) bool) {
	if q.added > since || len(q.kinds) == 0 {
		return
	}
	q.kinds = slices.DeleteFunc(slices.Clone(q.kinds), func(kind string) bool { return !has(kind) })
	if len(q.kinds) == 0 {
		qs.active = slices.DeleteFunc(qs.active, func(other *queue) bool { return other == q })
		qs.release(q, 0)
	}
}

// release gives back workers that were taken for q.
func (qs *queues) release(q *queue, n int) {
	q.taken -= n
	if q.taken == 0 && len(q.kinds) == 0 && qs.byName[q.Name] == q {
		delete(qs.byName, q.Name)
	}
}

// replace takes the lanes that the store listed after the clock read since.
func (qs *queues) replace(found []store.Lane, since int) {
	listed := make(map[store.Lane]bool, len(found))
	for _, lane := range found {
		listed[lane] = true
	}
	for _, q := range slices.Clone(qs.active) {
		qs.keep(q, since, func(kind string) bool { return listed[store.Lane{Queue: q.Name, Kind: kind}] })
	}
	for _, lane := range found {
		if qs.add(lane) {
			qs.doubtPauses() // Whoever added the work may have paused its queue first.
		}
	}
}

func (qs *queues) doubtPauses() {
	qs.pausesRead = time.Time{}
	qs.doubts++
}

// share is a queue's part of one exchange.
type share struct {
	queue *queue
	n     int
}

// plan deals out free workers among the queues with work, and takes them.
func (qs *queues) plan(free int) (shares []share) {
	var ready []*queue
	for _, q := range qs.active {
		if qs.mayStart(q) {
			ready = append(ready, q)
		}
	}
	slices.SortFunc(ready, func(a, b *queue) int {
		if qs.strict && a.rank != b.rank {
			return a.rank - b.rank
		}
		return cmp.Or(cmp.Compare(a.pass, b.pass), a.rank-b.rank)
	})
	if qs.remote && len(ready) > crowd && qs.filled >= maxWants && !slices.ContainsFunc(ready[:crowdWants], (*queue).capped) {
		ready = ready[:crowdWants]
	}
	ready = ready[:min(len(ready), maxWants)]
	if qs.strict {
		ready = slices.DeleteFunc(slices.Clone(ready), func(q *queue) bool { return q.rank != ready[0].rank })
	}
	weight := 0
	for _, q := range ready {
		weight += q.Weight
	}
	for _, q := range ready {
		n := (free*q.Weight + weight - 1) / weight
		if q.capped() {
			n = min(n, q.Max-q.taken)
		}
		if n <= 0 {
			break
		}
		free, weight = free-n, weight-q.Weight
		qs.served = max(qs.served, ready[0].pass)
		q.taken += n
		q.pass += float64(n) / float64(q.Weight)
		shares = append(shares, share{q, n})
	}
	return shares
}

// settle gives back what a share did not get. If the store answered, a short
// share means that the queue is empty.
func (qs *queues) settle(s share, got, since int, answered bool) {
	s.queue.pass -= float64(s.n-got) / float64(s.queue.Weight)
	qs.filled++
	if got < max(s.n, largeShare) {
		qs.filled = 0
	}
	if answered && got < s.n {
		qs.keep(s.queue, since, func(string) bool { return false })
	}
	qs.release(s.queue, s.n-got)
}

// takeIdle takes a worker for a queue, if no queue has work and this one may start a job.
func (qs *queues) takeIdle(name string) *queue {
	qs.lastWork = time.Now()
	if len(qs.active) > 0 || qs.lastWork.Sub(qs.pausesRead) > pausesLife {
		return nil
	}
	q := qs.queue(name)
	if q == nil {
		return nil
	}
	if !qs.mayStart(q) {
		qs.release(q, 0)
		return nil
	}
	q.taken++
	q.pass += 1 / float64(q.Weight)
	return q
}
