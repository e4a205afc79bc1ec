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
	"github.com/errand/errand/internal/wake"
	"github.com/errand/errand/store"
)

// A trust is how long a server may rely on its heartbeats. When it runs out, work
// that must be alone is cancelled, before another server may start any.
type trust struct {
	server       *Server
	slots, grace *time.Timer
	mu           sync.Mutex
}

func (s *Server) newTrust() *trust {
	t := &trust{server: s}
	t.slots = time.AfterFunc(math.MaxInt64, func() {
		s.cancelAll(lifecycle.ErrLeaseLost, func(a *Attempt) bool {
			j := a.Decode()
			return j.HoldsSlot && !j.IsSoleRun()
		})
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

// standstillLoop is for a local store. While the server's own heartbeat is overdue, it
// renews the trust if all heartbeats have stood still for a while, as they do while a
// transaction holds the write lock: a server that has missed its own starts its watch of
// the others afresh. A store across a network proves nothing, as it may be a stale replica.
func (t *trust) standstillLoop(ctx context.Context) {
	s, renewal := t.server, lease.Renewal(t.server.Lease)
	var versions map[string]int64 // of all pulses
	var still time.Time           // since when they are known to have been so
	for tick := time.Tick(renewal / 2); wake.Signal(nil).WaitUntil(ctx, tick); {
		m, sent := s.member.Load(), time.Now()
		if sent.Sub(*m.renewed.Load()) < renewal*3/2 {
			continue
		}
		limited, cancel := context.WithTimeout(ctx, lease.Patience(s.Lease))
		pulses, err := s.engine.ScanAll(limited, lifecycle.PulsePrefix)
		cancel()
		if err != nil {
			continue // the heartbeat reports it
		}
		now := make(map[string]int64, len(pulses))
		for _, r := range pulses {
			now[r.Key] = r.Version
		}
		if !maps.Equal(now, versions) {
			versions, still = now, time.Now()
		}
		mayStillWatch := func(r store.Record) bool { return sent.Sub(still) <= lease.LongestGap(s.termOf(r)) }
		if versions[lifecycle.PulseKey(m.id)] != 0 && m.trustedAt(still) && !slices.ContainsFunc(pulses, mayStillWatch) {
			t.renew(m, sent)
		}
	}
}
