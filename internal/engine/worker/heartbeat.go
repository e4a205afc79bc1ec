package worker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/lease"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/store"
)

const heartbeatTask = "sending the heartbeat"

// A heartbeat renews the server's lease, and judges the leases of the others.
type heartbeat struct {
	*env
	roster     *roster
	trust      *trust
	statistics *statistics
	stuck      *stuckWatch
	inspector  *inspector
	rescuer    *rescuer
	declarer   *declarer

	judge  lease.Judge
	ticker *time.Ticker
	pace   time.Duration // It is the lease for which the ticker is set.
	peers  []string      // It has the keys of the heartbeats at the last look.
	dead   *identity     // It is the last of its own that was judged dead.
}

func (h *heartbeat) run(ctx context.Context) {
	h.judge = lease.Judge{Term: h.Lease, ByShorter: !h.engine.Traits.Remote}
	h.ticker, h.pace = time.NewTicker(lease.Renewal(h.Lease)), h.Lease
	defer h.ticker.Stop()
	h.trust.renew(h.self.Load(), time.Time{})
	for more := true; more; more = wake.Signal(nil).WaitUntil(ctx, h.ticker.C) {
		wasTrusted := h.self.Load().trusted()
		if !h.callWithin(ctx, heartbeatTask, 2*lease.Patience(h.Lease), h.beat) {
			continue
		}
		h.inspector.wake.Send()
		if !wasTrusted {
			h.roster.work.Send()
		}
		// A claim that failed is not tried again once the work has gone elsewhere.
		if l := h.roster.load(); !l.hasWork && l.attempts == l.running {
			h.health.Report(exchangeTask, nil)
		}
	}
}

// join registers the server under a new identity.
func (h *heartbeat) join(ctx context.Context) (err error) {
	self := &identity{id: job.NewID(), term: h.Lease}
	if self.started, err = h.engine.Now(ctx); err != nil {
		return err
	}
	if old := h.self.Load(); old != nil {
		self.started = old.started // Its code is no newer than it was.
	}
	self.renewed.Store(new(time.Now()))
	if err := cluster.Register(ctx, h.engine.DB, h.describe(self, h.catalog.Load()), h.news(self)); err != nil {
		return err
	}
	h.self.Store(self)
	return nil
}

// news returns what a heartbeat says now.
func (h *heartbeat) news(self *identity) *cluster.Heartbeat {
	now, l := h.engine.Estimate(), h.roster.load()
	beat := &cluster.Heartbeat{
		ID: uuid.UUID(self.id), At: now, Lease: h.Lease, Running: l.running, Stopping: l.stopping,
		Serves: h.serves(), Tally: h.statistics.total(), Failing: h.health.lasting(now),
	}
	if stuck := h.stuck.found.Load(); stuck != nil {
		beat.Stuck, beat.StuckFirst = len(*stuck), (*stuck)[:min(len(*stuck), mostNamed)]
	}
	for _, id := range h.roster.formerIDs(self.id) {
		beat.FormerIDs = append(beat.FormerIDs, uuid.UUID(id))
	}
	return beat
}

// beat renews the server's lease and, only if that succeeds, judges the others'.
func (h *heartbeat) beat(ctx context.Context) error {
	self := h.self.Load()
	// Busy handlers can hold up each round trip for long, so each gets the whole patience.
	reading, cancel := context.WithTimeout(ctx, lease.Patience(h.Lease))
	defer cancel()
	beats, err := h.engine.ScanAll(reading, keyspace.Heartbeat)
	if err != nil {
		return err
	}
	peers := make([]string, len(beats))
	for i, r := range beats {
		peers[i] = r.Key
	}
	own := slices.Index(peers, cluster.HeartbeatKey(self.id))
	ctx, cancel = context.WithTimeout(ctx, lease.Patience(h.Lease))
	defer cancel()
	news, sent := h.news(self), time.Now()
	if own < 0 {
		return h.rejoin(ctx, self, sent)
	}
	if err := cluster.Beat(ctx, h.engine.DB, beats[own], news); err != nil {
		return err
	}
	h.trust.renew(self, sent)

	if !slices.Equal(peers, h.peers) {
		h.peers = peers
		h.rescuer.wake.Send()
		h.declarer.wake.Send()
	}
	h.takeRoles(beats, own, news.Serves)
	h.keepPace(beats)
	if dead := h.judge.Look(slices.Delete(beats, own, own+1), h.termOf); len(dead) > 0 {
		h.rescuer.dead.Store(&dead)
		h.rescuer.wake.Send()
	}
	return nil
}

// rejoin is for a server that finds its heartbeat gone.
func (h *heartbeat) rejoin(ctx context.Context, old *identity, sent time.Time) error {
	if h.dead != old { // Joining may take many tries.
		h.dead = old
		if version, err := cluster.ServersVersion(ctx, h.engine.DB); err == nil && version == 0 {
			h.Logger.Error("errand: the store has been emptied under this server, and its jobs are gone; a Redis with no append-only file does that when it restarts")
		}
		h.Logger.Warn("errand: this server was judged dead; it joins again, and drops its jobs but for those with both a Limit and AtMostOnce")
	}
	h.roster.cancelWhere(refusal.ErrLeaseLost, func(a *Attempt) bool { return a.Job.Owner == old.id && !a.isSoleRun() })
	if err := h.join(ctx); err != nil {
		return err
	}
	h.trust.renew(h.self.Load(), sent)
	return nil
}

// termOf returns the lease that a heartbeat names, or this server's if it is damaged.
func (h *heartbeat) termOf(r store.Record) time.Duration {
	beat, _ := codec.Sound[cluster.Heartbeat](r.Value)
	return cmp.Or(beat.Lease, h.Lease)
}

// keepPace makes the heartbeat as frequent as the shortest lease of any server needs. Only a
// local store judges by that lease.
func (h *heartbeat) keepPace(beats []store.Record) {
	if !h.judge.ByShorter {
		return
	}
	shortest := h.Lease
	for _, r := range beats {
		shortest = min(shortest, max(h.termOf(r), lease.ShortestTerm))
	}
	if shortest != h.pace {
		h.pace = shortest
		h.ticker.Reset(lease.Renewal(shortest))
	}
}
