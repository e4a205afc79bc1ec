package worker

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/errand/errand/internal/base/machine"
	"github.com/errand/errand/internal/engine/lease"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/store"
)

const heartbeatTask = "sending the heartbeat"

// membership is a server's identity in the store. A server that was judged dead
// takes a new one, so that nothing it once claimed is its own again, apart from
// the sole runs that its pulse vouches for.
type membership struct {
	id      store.ID
	started store.Time
	term    time.Duration
	renewed atomic.Pointer[time.Time]
	// published is the catalog that the store has. Only declare uses it.
	published *Catalog
}

func (m *membership) trusted() bool { return m.trustedAt(time.Now()) }

func (m *membership) trustedAt(t time.Time) bool {
	return t.Sub(*m.renewed.Load()) < lease.Trust(m.term)
}

func (s *Server) describe(m *membership, c *Catalog) *lifecycle.Server {
	d := &lifecycle.Server{
		ID: lifecycle.RunID(m.id), Name: s.Name, Program: s.Program, Retention: s.Retention,
		Process: machine.Process{Space: machine.Space(), PID: os.Getpid()},
		Started: m.started, Workers: s.Workers, Kinds: slices.Sorted(maps.Keys(c.Handlers)),
	}
	for _, q := range s.Queues {
		d.Queues = append(d.Queues, q.Name)
	}
	for _, schedule := range c.Schedules {
		d.Schedules = append(d.Schedules, schedule.Name)
	}
	slices.Sort(d.Schedules)
	return d
}

func (s *Server) pulse(m *membership) *lifecycle.Pulse {
	p := &lifecycle.Pulse{ID: lifecycle.RunID(m.id), At: s.engine.Estimate(), Lease: s.Lease, Tally: s.tally()}
	p.Failing = s.health.lasting(p.At)
	if stuck := s.stuck.Load(); stuck != nil {
		p.Stuck, p.StuckFirst = len(*stuck), (*stuck)[:min(len(*stuck), mostNamed)]
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	p.Running, p.Stopping = s.running, s.stopping
	for _, id := range s.formerIDs(m) {
		p.FormerIDs = append(p.FormerIDs, lifecycle.RunID(id))
	}
	return p
}

// formerIDs returns the IDs, other than m's, under which the server claimed the sole
// runs that it has. The caller holds s.mu.
func (s *Server) formerIDs(m *membership) (ids []store.ID) {
	for _, a := range s.attempts {
		if a.Job.Owner != m.id && !slices.Contains(ids, a.Job.Owner) && a.isSoleRun() {
			ids = append(ids, a.Job.Owner)
		}
	}
	return ids
}

// termOf returns the lease that a pulse names, or this server's if it is damaged.
func (s *Server) termOf(pulse store.Record) time.Duration {
	p := lifecycle.Pulse{Lease: s.Lease}
	_ = json.Unmarshal(pulse.Value, &p)
	return p.Lease
}

// join registers the server under a new ID.
func (s *Server) join(ctx context.Context) (err error) {
	m := &membership{id: lifecycle.NewID(), term: s.Lease}
	if m.started, err = s.engine.Now(ctx); err != nil {
		return err
	}
	if old := s.member.Load(); old != nil {
		m.started = old.started // its code is no newer than it was
	}
	m.renewed.Store(new(time.Now()))
	if err := s.engine.Register(ctx, s.describe(m, s.catalog.Load()), s.pulse(m)); err != nil {
		return err
	}
	s.member.Store(m)
	return nil
}

// Leave undoes Start, and hands back what the server claimed without hearing of it.
func (s *Server) Leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWrites)
	defer cancel()
	m := s.member.Load()
	strays, err := s.runningJobs(ctx, m.id)
	if err == nil {
		err = errors.Join(s.handBack(ctx, strays), s.flushTally(ctx), s.flushRuns(ctx))
	}
	if err == nil {
		err = s.engine.Unregister(ctx, m.id, 0)
	}
	// With nothing at stake, a store that is away is no reason to fail the stop.
	if err != nil {
		s.Logger.Warn("errand: the server could not sign off; others will notice within its lease", "error", err)
	}
}

func (s *Server) heartbeatLoop(ctx context.Context, t *trust) {
	ticker := time.NewTicker(lease.Renewal(s.Lease))
	defer ticker.Stop()
	b := beater{Server: s, judge: lease.Judge{Term: s.Lease, ByShorter: !s.engine.Traits.Remote}, trust: t, ticker: ticker, pace: s.Lease}
	for {
		wasTrusted := s.member.Load().trusted()
		if s.call(ctx, heartbeatTask, lease.Patience(s.Lease), b.beat) {
			s.wakeInspect.Send()
			s.forgetFailedClaims()
			if !wasTrusted {
				s.wakeClaim.Send()
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// forgetFailedClaims clears the error of a claim that will not be tried again,
// because the work has gone elsewhere.
func (s *Server) forgetFailedClaims() {
	s.mu.Lock()
	idle := len(s.lanes.active) == 0 && len(s.attempts) == s.running
	s.mu.Unlock()
	if idle {
		s.health.Report(exchangeTask, nil)
	}
}

type beater struct {
	*Server
	judge  lease.Judge
	trust  *trust
	ticker *time.Ticker
	pace   time.Duration // the lease for which the ticker is set
	peers  []string
	lost   *membership // the last one found dead
}

// beat renews the server's lease and, only if that succeeds, judges the others'.
func (b *beater) beat(ctx context.Context) error {
	m, sent := b.member.Load(), time.Now()
	pulses, err := b.engine.ScanAll(ctx, lifecycle.PulsePrefix)
	if err != nil {
		return err
	}
	peers := make([]string, len(pulses))
	for i, r := range pulses {
		peers[i] = r.Key
	}
	own := slices.Index(peers, lifecycle.PulseKey(m.id))
	if own < 0 {
		if b.lost != m { // joining may take many tries
			b.lost = m
			if version, err := b.engine.ServersVersion(ctx); err == nil && version == 0 {
				b.Logger.Error("errand: the store has been emptied under this server, and its jobs are gone; a Redis with no append-only file does that when it restarts")
			}
			b.Logger.Warn("errand: this server was judged dead; it joins again, and drops its jobs but for those with both a Limit and AtMostOnce")
		}
		b.cancelAll(lifecycle.ErrLeaseLost, func(a *Attempt) bool { return a.Job.Owner == m.id && !a.isSoleRun() })
		if err := b.join(ctx); err != nil {
			return err
		}
		b.trust.renew(b.member.Load(), sent)
		return nil
	}
	if pulses[own].Value, err = json.Marshal(b.pulse(m)); err != nil {
		return err
	}
	if err := b.store.Commit(ctx, store.Change{PutRecords: pulses[own : own+1]}); err != nil {
		return err
	}
	b.trust.renew(m, sent)

	if !slices.Equal(peers, b.peers) {
		b.peers = peers
		b.wakeRescue.Send()
		b.wakeDeclare.Send()
	}
	b.keepPace(pulses)
	dead := b.judge.Look(slices.Delete(pulses, own, own+1), b.termOf)
	if len(dead) > 0 {
		b.dead.Store(&dead)
		b.wakeRescue.Send()
	}
	return nil
}

// keepPace has a judge that goes by the shorter term look often enough for the shortest.
func (b *beater) keepPace(pulses []store.Record) {
	if !b.judge.ByShorter {
		return
	}
	shortest := b.Lease
	for _, r := range pulses {
		shortest = min(shortest, max(b.termOf(r), lease.ShortestTerm))
	}
	if shortest != b.pace {
		b.pace = shortest
		b.ticker.Reset(lease.Renewal(shortest))
	}
}
