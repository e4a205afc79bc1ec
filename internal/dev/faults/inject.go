//go:build unix

package main

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/errand/errand/internal/base/wake"
)

type faultSort string

const (
	kill        faultSort = "kill"
	freeze      faultSort = "freeze"
	deploy      faultSort = "deploy"
	skew        faultSort = "clock skew"
	lostReplies faultSort = "lost commit replies"

	// These need a network.
	partition      faultSort = "partition"
	cut            faultSort = "cut connections"
	stall          faultSort = "stalled connections"
	droppedReplies faultSort = "dropped replies"
	lateRequests   faultSort = "late requests"

	storeRestart faultSort = "store restart"
	storeKill    faultSort = "store kill"
	storeLock    faultSort = "store locked"
	// frozenWriter is not injected. It records that a frozen process held SQLite's write lock.
	frozenWriter faultSort = "frozen writer"
)

// fault is something done to one process or, with no Process, to the store.
type fault struct {
	Sort     faultSort
	Process  string
	From, To moment
	Skew     time.Duration
}

const (
	usualServers, producers = 3, 2
	// The store's faults and the releases are this many times rarer than the faults of one server.
	storeCalm, releaseCalm = 6, 15
)

// storm runs the load under faults for the run's duration, and lets the cluster come to rest.
func (r *rig) storm() {
	var nodes []*node
	servers := cmp.Or(r.Servers, usualServers)
	for range servers {
		nodes = append(nodes, r.addNode(serverRole))
	}
	for range producers {
		nodes = append(nodes, r.addNode(producerRole))
	}
	raging, cancel := context.WithTimeout(r.ctx, r.Duration)
	defer cancel()
	random := func(stream int) *rand.Rand { return rand.New(rand.NewPCG(r.Seed, uint64(stream))) }

	sorts := []faultSort{kill, freeze, skew, lostReplies}
	if r.backend.server != nil {
		sorts = append(sorts, partition, cut, stall, droppedReplies, lateRequests)
	}
	random(0).Shuffle(len(sorts), func(i, j int) { sorts[i], sorts[j] = sorts[j], sorts[i] })
	var all sync.WaitGroup
	for i, n := range nodes {
		// Each node starts at a different fault, so that even a brief run sees most sorts.
		top := i * len(sorts) / servers % len(sorts)
		all.Go(func() { n.suffer(raging, random(1+i), slices.Concat(sorts[top:], sorts[:top])) })
	}
	all.Go(func() {
		random, outages := random(1+len(nodes)), r.backend.outages()
		for i := 0; wake.Sleep(raging, around(random, storeCalm*r.Calm)); i++ {
			r.outage(outages[i%len(outages)], upTo(random, r.Lease*3/2))
		}
	})
	for wake.Sleep(raging, releaseCalm*r.Calm) {
		r.release.Add(1)
	}
	all.Wait()

	stopAll(nodes[servers:])
	r.endLoad(nodes[:servers])
	r.settle(nodes[:servers])
}

func around(random *rand.Rand, mean time.Duration) time.Duration { return mean/2 + upTo(random, mean) }

// suffer injects the faults one at a time, and shuffles them after each round.
func (n *node) suffer(ctx context.Context, random *rand.Rand, sorts []faultSort) {
	r := n.rig
	calm := r.Calm
	if n.config.Role == producerRole {
		calm *= 2
	}
	for {
		for _, sort := range sorts {
			if !wake.Sleep(ctx, around(random, calm)) {
				return
			}
			n.inject(sort, random)
			n.upgrade()
		}
		random.Shuffle(len(sorts), func(i, j int) { sorts[i], sorts[j] = sorts[j], sorts[i] })
	}
}

// during calls do, and records in the ledger that f lasted for that time.
func (r *rig) during(f fault, do func()) {
	f.From = r.ledger.now()
	do()
	f.To = r.ledger.now()
	r.ledger.add(entry{Fault: &f})
}

func (n *node) during(sort faultSort, do func()) {
	n.rig.during(fault{Sort: sort, Process: n.config.name()}, do)
}

func (n *node) inject(sort faultSort, random *rand.Rand) {
	r := n.rig
	// Most silences outlast the lease, and some end just about when it does.
	silence := r.Lease*3/4 + upTo(random, r.Lease*5/4)
	wait := func(d time.Duration) { wake.Sleep(r.ctx, d) }
	switch sort {
	case kill:
		n.during(kill, n.kill)
		n.start()
	case freeze:
		n.freeze(func() { wait(silence) })
	case skew:
		by := 2 * r.Lease * time.Duration(1-2*random.IntN(2))
		r.during(fault{Sort: skew, Process: n.config.name(), Skew: by}, func() {
			n.tell(order{Skew: by})
			wait(min(clockLife, 2*r.Lease))
			n.tell(order{})
		})
	case lostReplies:
		n.during(sort, func() { n.tell(order{RepliesToLose: 1 + random.IntN(8)}) })
		wait(r.Calm / 2)
	case partition:
		n.during(sort, func() {
			n.proxy.Partition()
			wait(silence)
			n.proxy.Heal()
		})
	case cut:
		n.during(sort, n.proxy.Cut)
	case stall:
		n.during(sort, n.proxy.Stall)
	case droppedReplies:
		n.during(sort, n.proxy.DropReplies)
	case lateRequests:
		var release func()
		n.during(sort, func() { release = n.proxy.Hold() })
		wait(silence)
		release()
	}
}

// freeze stops the process while wait runs.
func (n *node) freeze(wait func()) {
	r := n.rig
	n.during(freeze, func() {
		n.signal(syscall.SIGSTOP)
		defer n.signal(syscall.SIGCONT)
		from := r.ledger.now()
		if r.backend.locked(r.ctx, r.Lease/10) {
			defer func() { r.ledger.add(entry{Fault: &fault{Sort: frozenWriter, From: from, To: r.ledger.now()}}) }()
		}
		wait()
	})
}

// upgrade brings a node to the newest release. Servers restart for it, one at a time.
func (n *node) upgrade() {
	r := n.rig
	release := int(r.release.Load())
	if n.config.Release == release {
		return
	}
	n.config.Release = release
	if n.config.Role == producerRole {
		n.tell(order{})
		return
	}
	r.deploying.Lock()
	defer r.deploying.Unlock()
	n.during(deploy, n.stop)
	n.start()
}

func (r *rig) outage(sort faultSort, d time.Duration) {
	r.during(fault{Sort: sort}, func() {
		bringBack, err := r.backend.takeAway(r.ctx, sort)
		must(r.tb, err)
		wake.Sleep(r.ctx, d)
		bringBack()
	})
}
