package worker

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/errand/errand/internal/lease"
	"github.com/errand/errand/internal/lifecycle"
	"github.com/errand/errand/store"
)

// A trust is how long a server may rely on its heartbeats. When it runs out, work
// that must be alone is cancelled, before another server may start any.
type trust struct {
	server       *Server
	slots, grace *time.Timer

	mu sync.Mutex
	// versions are those of all pulses at the last look. They have not changed since still.
	versions map[string]int64
	still    time.Time
}

func (s *Server) newTrust(ctx context.Context) *trust {
	t := &trust{server: s}
	t.slots = time.AfterFunc(math.MaxInt64, func() {
		if !t.lookAgain(ctx) {
			s.cancelAll(lifecycle.ErrLeaseLost, func(a *Attempt) bool {
				j := a.Decode()
				return j.HoldsSlot && !j.IsSoleRun()
			})
		}
	})
	t.grace = time.AfterFunc(math.MaxInt64, func() { s.cancelAll(lifecycle.ErrLeaseLost, (*Attempt).isSoleRun) })
	t.renew(s.member.Load(), time.Time{})
	return t
}

func (t *trust) stop() {
	t.slots.Stop()
	t.grace.Stop()
}

// renew takes a moment from which no other server can judge m dead for a whole lease.
func (t *trust) renew(m *membership, from time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if last := *m.renewed.Load(); last.After(from) {
		from = last
	}
	m.renewed.Store(&from)
	t.slots.Reset(time.Until(from.Add(lease.Trust(m.term))))
	t.grace.Reset(time.Until(from.Add(lifecycle.SoleRunGrace(m.term))))
}

// readPulses returns all servers' heartbeats. On a local store it also renews the
// trust if they have all stood still for a while, as they do while a transaction holds
// the write lock: a server that has missed its own heartbeats starts its watch of the
// others afresh. A store across a network proves nothing, as it may be a stale replica.
func (t *trust) readPulses(ctx context.Context) ([]store.Record, error) {
	m, sent := t.server.member.Load(), time.Now()
	pulses, err := t.server.engine.ScanAll(ctx, lifecycle.PulsePrefix)
	if err == nil && t.server.engine.Traits.Local && t.stoodStill(m, sent, pulses) {
		t.renew(m, sent)
	}
	return pulses, err
}

func (t *trust) stoodStill(m *membership, sent time.Time, pulses []store.Record) bool {
	versions := make(map[string]int64, len(pulses))
	for _, r := range pulses {
		versions[r.Key] = r.Version
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !maps.Equal(versions, t.versions) {
		t.versions, t.still = versions, time.Now()
		return false
	}
	mayStillWatch := func(r store.Record) bool { return sent.Sub(t.still) <= lease.LongestGap(t.server.termOf(r)) }
	return versions[lifecycle.PulseKey(m.id)] != 0 && m.trustedAt(t.still) && !slices.ContainsFunc(pulses, mayStillWatch)
}

// lookAgain reports whether a last look at the pulses has renewed the trust.
func (t *trust) lookAgain(ctx context.Context) bool {
	if !t.server.engine.Traits.Local {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, lease.Renewal(t.server.Lease))
	defer cancel()
	_, err := t.readPulses(ctx)
	return err == nil && t.server.member.Load().trusted()
}
