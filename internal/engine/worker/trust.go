package worker

import (
	"context"
	"maps"
	"math"
	"sync"
	"time"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/lease"
	"github.com/errand/errand/internal/engine/refusal"
)

// A trust is how long a server may rely on its heartbeats. When it runs out, work
// that must be alone is cancelled, before another server may start any.
type trust struct {
	*env
	slots, grace *time.Timer
	mu           sync.Mutex
}

func newTrust(e *env, r *roster) *trust {
	t := &trust{env: e}
	t.slots = time.AfterFunc(math.MaxInt64, func() {
		r.cancelWhere(refusal.ErrLeaseLost, func(a *Attempt) bool {
			j := a.Decode()
			return j.HoldsSlot && !j.IsSoleRun()
		})
	})
	t.grace = time.AfterFunc(math.MaxInt64, func() { r.cancelWhere(refusal.ErrLeaseLost, (*Attempt).isSoleRun) })
	t.stop() // A timer that waits would keep a server that never runs in memory.
	return t
}

func (t *trust) stop() {
	t.slots.Stop()
	t.grace.Stop()
}

// renew extends the trust. The caller knows that no other server can judge self dead until a
// whole lease after from.
func (t *trust) renew(self *identity, from time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if last := *self.renewed.Load(); last.After(from) {
		from = last
	}
	self.renewed.Store(&from)
	t.slots.Reset(time.Until(from.Add(lease.Trust(self.term))))
	t.grace.Reset(time.Until(from.Add(cluster.SoleRunGrace(self.term))))
}

// run keeps the trust alive while a transaction holds a local store's write lock.
//
// To judge this server dead, another must watch it for a whole lease with no long gap
// between its own heartbeats. So once all heartbeats have stood still for such a gap,
// every watch must start again, and that is as good as a renewal. Only a local store
// can show this: one across a network may be a replica that has stopped following.
func (t *trust) run(ctx context.Context) {
	if t.engine.Traits.Remote {
		return
	}
	renewal := lease.Renewal(t.Lease)
	var versions map[string]int64 // It has those of all heartbeats.
	var still time.Time           // It is since when they are known to have been so.
	for tick := time.Tick(renewal / 2); wake.Signal(nil).WaitUntil(ctx, tick); {
		self, sent := t.self.Load(), time.Now()
		if sent.Sub(*self.renewed.Load()) < renewal*3/2 {
			continue
		}
		limited, cancel := context.WithTimeout(ctx, lease.Patience(t.Lease))
		beats, err := t.engine.ScanAll(limited, keyspace.Heartbeat)
		cancel()
		if err != nil {
			continue // The heartbeat reports it.
		}
		now := make(map[string]int64, len(beats))
		for _, r := range beats {
			now[r.Key] = r.Version
		}
		if !maps.Equal(now, versions) {
			versions, still = now, time.Now()
		}
		if sent.Sub(still) > lease.LongestGap(t.Lease) && self.trustedAt(still) && versions[cluster.HeartbeatKey(self.id)] != 0 {
			t.renew(self, sent)
		}
	}
}
