//go:build unix

package clustertest

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/dev/teststore"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/memstore"
)

func soleRun() errand.Request {
	return held.With(none{}, errand.Limit("alone", 1), errand.AtMostOnce())
}

// cutOffSoleRun starts a sole run with another behind it, and cuts its server off.
func cutOffSoleRun(c *cluster) (line *cable, victim *node, first, second errand.ID) {
	line = newCable(c.Store())
	victim = c.embed(nodeConfig{Name: "victim"}, line)
	first, second = c.enqueue(soleRun()), c.enqueue(soleRun())
	c.await(started, first, 1)
	c.embed(nodeConfig{Name: "heir"}, c.Store())
	pass(3 * time.Second)
	line.cut.Store(true)
	c.bePatient(time.Hour)
	return line, victim, first, second
}

// bePatient is for a test on a fake clock that lets more than patience go by.
func (c *cluster) bePatient(d time.Duration) {
	ctx, cancel := context.WithTimeout(c.t.Context(), d)
	c.t.Cleanup(cancel)
	c.ctx = ctx
}

func TestACutOffSoleRunIsCancelledBeforeItsSlotIsFreed(t *testing.T) {
	t.Parallel()
	for _, clockStep := range []time.Duration{0, time.Hour, -24 * time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			clock := &oddStore{Store: memstore.New(), onRescue: func() {}}
			c := clusterOn(t, clock)
			line, _, first, second := cutOffSoleRun(c)
			defer line.cut.Store(false)
			cut := time.Now()
			pass(30 * time.Second)
			clock.shift.Store(int64(clockStep))
			pass(4*time.Minute + 25*time.Second)
			c.happened(cancelled, first, 0)
			c.happened(started, second, 0)
			c.wasCancelled(first, errand.ErrLeaseLost)
			c.within(7*time.Minute, "the next run's start", cut, c.await(started, second, 1).At)
			if margin := c.await(started, second, 1).At.Sub(c.await(cancelled, first, 1).At); margin < time.Minute {
				t.Errorf("the holder of the slot had %s to stop", margin)
			}
			c.ends(first, errand.Failed)
		})
	}
}

func TestASoleRunOutlivesItsServersBeingJudgedDead(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c := clusterOn(t, memstore.New())
		line, victim, first, second := cutOffSoleRun(c)
		pass(time.Minute)
		line.cut.Store(false)
		pass(7 * time.Minute)
		c.happened(cancelled, first, 0)
		c.happened(started, second, 0)
		victim.do(release)
		c.ends(first, errand.Succeeded)
		c.await(started, second, 1)
	})
}

func TestASoleRunsSlotIsFreedAtOnceWhenItsProcessIsGone(t *testing.T) {
	onStores(t, teststore.Durable, func(_ *testing.T, c *cluster) {
		// Without knowing that, the wait would be 36 leases, which is beyond the test's patience.
		victim := c.spawn(nodeConfig{Name: "victim", Lease: shortLease})
		first, second := c.enqueue(soleRun()), c.enqueue(soleRun())
		c.await(started, first, 1)
		victim.kill()
		c.spawn(nodeConfig{Name: "heir", Lease: shortLease}).do(release)
		if job := c.ends(first, errand.Failed); job.Attempts != 1 {
			c.t.Errorf("the lost run counts as %d attempts", job.Attempts)
		}
		c.ends(second, errand.Succeeded)
	})
}

// writeLock is a local store on which a transaction can keep every writer out.
type writeLock struct {
	store.Store
	released atomic.Pointer[chan struct{}]
}

func (w *writeLock) holdFor(d time.Duration) {
	released := make(chan struct{})
	w.released.Store(&released)
	pass(d)
	close(released)
}

func (w *writeLock) Commit(ctx context.Context, change store.Change) error {
	if released := w.released.Load(); released != nil {
		wake.Signal(*released).Wait(ctx)
	}
	return w.Store.Commit(ctx, change)
}

func TestNothingIsCancelledWhileALocalStoresWriteLockIsHeld(t *testing.T) {
	atEveryPhase(t, func(c *cluster, phase time.Duration) {
		file := &writeLock{Store: c.Store()}
		for _, name := range []string{"a", "b"} {
			c.embed(nodeConfig{Name: name}, file)
			c.embed(nodeConfig{Name: "single " + name, Single: true}, file)
			pass(300 * time.Millisecond)
		}
		c.embed(nodeConfig{Name: "patient", Lease: time.Minute, Queues: []errand.QueueConfig{{Name: "other"}}}, file)
		servers := c.serverIDs(3)
		c.enqueue(held.With(none{}, errand.Limit("alone", 1)))
		for _, d := range []time.Duration{4 * time.Second, 5900 * time.Millisecond, 8 * time.Second, 40 * time.Second} {
			pass(3*time.Second + phase)
			file.holdFor(d)
		}
		pass(15 * time.Second)
		c.happened(cancelled, anyJob, 0)
		c.happened(started, anyJob, 2)
		c.nobodyWasJudgedDead(servers)
	})
}
