package worker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/store"
)

const (
	// maxWants bounds the queues asked in one exchange. With more, they take turns.
	maxWants = 8
	// On a database server each queue asked costs as much as a dozen jobs. So while a
	// crowd of queues keeps filling large shares, fewer are asked at a time, for more.
	crowd, crowdWants, largeShare = 4 * maxWants, 2, 4
)

const (
	// pausesLife is how long what was read of paused queues is acted on. It is
	// just over a poll, so that polls keep it fresh.
	pausesLife = pollEvery + pollEvery/4
	// warmFor is how long after an offered job polls do that.
	warmFor = 10 * time.Second
)

// lanes is where a server believes there is work, and whose turn it is.
type lanes struct {
	settings []Queue
	strict   bool
	remote   bool // the store is a server

	queues map[string]*queue // those with work or running jobs
	active []*queue          // those with work
	clock  int               // counts additions
	turn   float64           // the pass of the queue served last
	filled int               // large shares in a row that were filled

	paused     map[string]lifecycle.Pause
	pausesRead time.Time
	doubts     int
	lastWork   time.Time // when a job was last offered
}

type queue struct {
	Queue
	rank  int
	kinds []string // replaced, never changed: exchanges in flight share it
	added int      // the clock at the last sign of work
	taken int      // workers that run its jobs or are reserved for them
	// pass grows with each job, more slowly at a greater weight; the queue with
	// the least goes first.
	pass float64
}

func (q *queue) capped() bool { return q.Max > 0 }

func newLanes(c Config, traits store.Traits) lanes {
	settings := c.Queues
	if len(settings) == 0 {
		settings = []Queue{{Name: "*", Weight: 1}}
	}
	return lanes{settings: settings, strict: c.StrictQueues, remote: traits.Remote, queues: map[string]*queue{}}
}

// rank returns the index of a queue's settings, or -1 if it is not served.
func (l *lanes) rank(queue string) int {
	if i := slices.IndexFunc(l.settings, func(s Queue) bool { return s.Name == queue }); i >= 0 {
		return i
	}
	return slices.IndexFunc(l.settings, func(s Queue) bool { return s.Name == "*" })
}

// queue returns the state of a queue, or nil if it is not served.
func (l *lanes) queue(name string) *queue {
	q := l.queues[name]
	if q == nil {
		rank := l.rank(name)
		if rank < 0 {
			return nil
		}
		q = &queue{Queue: l.settings[rank], rank: rank}
		q.Name = name
		l.queues[name] = q
	}
	return q
}

func (l *lanes) mayStart(q *queue) bool {
	_, paused := l.paused[q.Name]
	return !paused && (!q.capped() || q.taken < q.Max)
}

// add notes that a lane has work, and reports whether that is news.
func (l *lanes) add(lane store.Lane) bool {
	q := l.queue(lane.Queue)
	if q == nil {
		return false
	}
	l.clock++
	q.added = l.clock
	i, known := slices.BinarySearch(q.kinds, lane.Kind)
	if known {
		return false
	}
	if len(q.kinds) == 0 {
		q.pass = max(q.pass, l.turn) // an idle queue saves up no turns
		l.active = append(l.active, q)
	}
	q.kinds = slices.Insert(slices.Clone(q.kinds), i, lane.Kind)
	return true
}

// keep drops the kinds of q that fail has, unless q had work added after since.
func (l *lanes) keep(q *queue, since int, has func(kind string) bool) {
	if q.added > since || len(q.kinds) == 0 {
		return
	}
	q.kinds = slices.DeleteFunc(slices.Clone(q.kinds), func(kind string) bool { return !has(kind) })
	if len(q.kinds) == 0 {
		l.active = slices.DeleteFunc(l.active, func(other *queue) bool { return other == q })
		l.release(q, 0)
	}
}

// release gives back workers that were taken for q.
func (l *lanes) release(q *queue, n int) {
	q.taken -= n
	if q.taken == 0 && len(q.kinds) == 0 && l.queues[q.Name] == q {
		delete(l.queues, q.Name)
	}
}

// replace takes the lanes that the store listed after the clock read since.
func (l *lanes) replace(found []store.Lane, since int) {
	listed := make(map[store.Lane]bool, len(found))
	for _, lane := range found {
		listed[lane] = true
	}
	for _, q := range slices.Clone(l.active) {
		l.keep(q, since, func(kind string) bool { return listed[store.Lane{Queue: q.Name, Kind: kind}] })
	}
	for _, lane := range found {
		if l.add(lane) {
			l.doubtPauses() // whoever added the work may have paused its queue first
		}
	}
}

func (l *lanes) doubtPauses() {
	l.pausesRead = time.Time{}
	l.doubts++
}

// share is a queue's part of one exchange.
type share struct {
	queue *queue
	n     int
}

// plan deals out free workers among the queues with work, and takes them.
func (l *lanes) plan(free int) (shares []share, wants []store.Want) {
	var ready []*queue
	for _, q := range l.active {
		if l.mayStart(q) {
			ready = append(ready, q)
		}
	}
	slices.SortFunc(ready, func(a, b *queue) int {
		if l.strict && a.rank != b.rank {
			return a.rank - b.rank
		}
		return cmp.Or(cmp.Compare(a.pass, b.pass), a.rank-b.rank)
	})
	if l.remote && len(ready) > crowd && l.filled >= maxWants && !slices.ContainsFunc(ready[:crowdWants], (*queue).capped) {
		ready = ready[:crowdWants]
	}
	ready = ready[:min(len(ready), maxWants)]
	if l.strict {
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
		l.turn = max(l.turn, ready[0].pass)
		q.taken += n
		q.pass += float64(n) / float64(q.Weight)
		shares, wants = append(shares, share{q, n}), append(wants, store.Want{Queue: q.Name, Kinds: q.kinds, N: n})
	}
	return shares, wants
}

// settle gives back what a share did not get. If the store answered, a short
// share means that the queue is empty.
func (l *lanes) settle(s share, got, since int, answered bool) {
	s.queue.pass -= float64(s.n-got) / float64(s.queue.Weight)
	l.filled++
	if got < max(s.n, largeShare) {
		l.filled = 0
	}
	if answered && got < s.n {
		l.keep(s.queue, since, func(string) bool { return false })
	}
	l.release(s.queue, s.n-got)
}

// pollLoop looks for what the server got no hint of. One ticker serves all
// loops, so that an idle process wakes seldom.
func (s *Server) pollLoop(ctx context.Context) {
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	for {
		s.call(ctx, "looking for work", s.storePatience(), s.refreshLanes)
		s.refreshPauses(ctx, pollEvery/2)
		select {
		case <-ctx.Done():
			return
		case <-s.wakeLanes:
		case <-ticker.C:
			s.jobTimer.wake.Send()
			s.recordTimer.wake.Send()
		}
	}
}

func (s *Server) refreshLanes(ctx context.Context) error {
	s.mu.Lock()
	since := s.lanes.clock
	s.mu.Unlock()
	found, err := s.store.Lanes(ctx)
	if err != nil {
		return err
	}
	handlers := s.catalog.Load().Handlers
	found = slices.DeleteFunc(found, func(lane store.Lane) bool { return handlers[lane.Kind] == nil })
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lanes.replace(found, since)
	if len(s.lanes.active) > 0 {
		s.wakeClaim.Send()
	}
	return nil
}

// refreshPauses reads the paused queues if there is or was work, and what is
// known of them is older than age. It reports whether the store answered.
func (s *Server) refreshPauses(ctx context.Context, age time.Duration) bool {
	s.mu.Lock()
	fresh := len(s.lanes.active) == 0 && time.Since(s.lanes.lastWork) > warmFor || time.Since(s.lanes.pausesRead) < age
	doubts := s.lanes.doubts
	s.mu.Unlock()
	return fresh || s.call(ctx, "reading paused queues", s.storePatience(), func(ctx context.Context) error {
		paused, err := s.engine.PausedQueues(ctx)
		s.mu.Lock()
		defer s.mu.Unlock()
		if err == nil && s.lanes.doubts == doubts {
			s.lanes.paused, s.lanes.pausesRead = paused, time.Now()
		} else if err == nil {
			s.wakeClaim.Send()
		}
		return err
	})
}
