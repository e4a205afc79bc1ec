package worker

import (
	"context"
	"maps"
	"math"
	"sync"
	"time"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/lease"
	"github.com/errand/errand/internal/engine/lifecycle"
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

// standstillLoop keeps the trust alive while a transaction holds a local store's write lock.
//
// To judge this server dead, another must watch it for a whole lease with no long gap
// between its own heartbeats. So once all heartbeats have stood still for such a gap,
// every watch must start again, and that is as good as a renewal. Only a local store
// can show this: one across a network may be a replica that has stopped following.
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
		if sent.Sub(still) > lease.LongestGap(s.Lease) && m.trustedAt(still) && versions[lifecycle.PulseKey(m.id)] != 0 {
			t.renew(m, sent)
		}
	}
}
