//go:build unix

package clustertest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/intercept"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/memstore"
)

// The tests of this file use the default settings, on a fake clock.

// cable is one node's way to a store. While it is cut, calls get no answer.
type cable struct {
	store.Store
	cut atomic.Bool
}

func newCable(s store.Store) *cable {
	c := new(cable)
	c.Store = intercept.BeforeJobReads(s, c.carry)
	return c
}

func (c *cable) carry(ctx context.Context) error {
	if c.cut.Load() {
		<-ctx.Done()
	}
	return ctx.Err()
}

func over[T any](ctx context.Context, c *cable, call func() (T, error)) (v T, err error) {
	if err := c.carry(ctx); err != nil {
		return v, err
	}
	return call()
}

func (c *cable) Commit(ctx context.Context, change store.Change) error {
	if err := c.carry(ctx); err != nil {
		return err
	}
	return c.Store.Commit(ctx, change)
}

func (c *cable) Exchange(ctx context.Context, x store.Exchange) ([]store.ID, []store.Job, error) {
	if err := c.carry(ctx); err != nil {
		return nil, nil, err
	}
	return c.Store.Exchange(ctx, x)
}

func (c *cable) Records(ctx context.Context, keys []string) ([]store.Record, error) {
	return over(ctx, c, func() ([]store.Record, error) { return c.Store.Records(ctx, keys) })
}

func (c *cable) Scan(ctx context.Context, from, to string, limit int) ([]store.Record, error) {
	return over(ctx, c, func() ([]store.Record, error) { return c.Store.Scan(ctx, from, to, limit) })
}

func (c *cable) DueRecords(ctx context.Context, until store.Time, limit int) ([]store.Record, error) {
	return over(ctx, c, func() ([]store.Record, error) { return c.Store.DueRecords(ctx, until, limit) })
}

func (c *cable) Lanes(ctx context.Context) ([]store.Lane, error) {
	return over(ctx, c, func() ([]store.Lane, error) { return c.Store.Lanes(ctx) })
}

func (c *cable) Now(ctx context.Context) (store.Time, error) {
	return over(ctx, c, func() (store.Time, error) { return c.Store.Now(ctx) })
}

// atEveryPhase runs test with its fault at several points between two heartbeats.
func atEveryPhase(t *testing.T, test func(c *cluster, phase time.Duration)) {
	t.Parallel()
	for _, phase := range []time.Duration{0, time.Millisecond, 500 * time.Millisecond, 999 * time.Millisecond} {
		t.Run(fmt.Sprint(phase), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(clusterOn(t, memstore.New()), phase) })
		})
	}
}

func (c *cluster) within(limit time.Duration, what string, from, to time.Time) {
	c.t.Helper()
	if took := to.Sub(from); took < 0 || took > limit {
		c.t.Errorf("%s took %s, want at most %s", what, took, limit)
	}
}

func TestCutOffServersJobsRestartWithin15s(t *testing.T) {
	atEveryPhase(t, func(c *cluster, phase time.Duration) {
		line := newCable(c.Store())
		victim := c.embed(nodeConfig{Name: "victim"}, line)
		plain, alone := c.enqueue(held.With(none{})), c.enqueue(held.With(none{}, errand.Limit("alone", 1)))
		c.await(started, anyJob, 2)
		pass(phase)
		heir := c.embed(nodeConfig{Name: "heir"}, c.Store())
		pass(3 * time.Second)

		line.cut.Store(true)
		cut := time.Now()
		c.within(15*time.Second, "the restart", cut, c.await(started, plain, 2).At)
		c.within(15*time.Second, "the restart under a Limit", cut, c.await(started, alone, 2).At)
		c.wasCancelled(alone, errand.ErrLeaseLost)
		if margin := c.await(started, alone, 2).At.Sub(c.await(cancelled, alone, 1).At); margin < 3*time.Second {
			c.t.Errorf("the holder of the slot had %s to stop", margin)
		}
		c.happened(cancelled, plain, 0)

		// Back in touch, the server drops what it has lost and works again.
		line.cut.Store(false)
		c.wasCancelled(plain, errand.ErrLeaseLost)
		heir.do(release)
		c.ends(plain, errand.Succeeded)
		c.ends(alone, errand.Succeeded)
		heir.stop()
		c.ends(c.enqueue(quick.With(none{})), errand.Succeeded)
		victim.stop()
	})
}

// A reading of the clock that gets no answer must not stop claims for good.
func TestServerWorksAgainAfterCallsThatNeverReturn(t *testing.T) {
	atEveryPhase(t, func(c *cluster, phase time.Duration) {
		line := newCable(c.Store())
		worker := c.embed(nodeConfig{Name: "worker"}, line)
		id := c.enqueue(held.With(none{}))
		c.await(started, id, 1)
		line.cut.Store(true)
		pass(6*time.Second + phase)
		worker.do(release)
		pass(20 * time.Second)
		line.cut.Store(false)
		c.ends(id, errand.Succeeded)
		c.happened(started, id, 1)
	})
}

type failingClaims struct{ store.Store }

func (failingClaims) Exchange(context.Context, store.Exchange) ([]store.ID, []store.Job, error) {
	return nil, nil, errors.New("no claims today")
}

func TestServerIsReadyAgainOnceTheWorkItFailedToClaimHasGone(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c := clusterOn(t, memstore.New())
		server := errand.NewServer(errand.NewClient(failingClaims{c.Store()}), errand.ServerConfig{Logger: slog.New(slog.DiscardHandler)})
		quick.Handle(server, func(context.Context, none) error { return nil })
		c.serve(server)
		id := c.enqueue(quick.With(none{}))
		c.eventually("the server is not ready", func() bool { return server.Ready(c.ctx) != nil })
		c.check(c.Cancel(c.ctx, id))
		c.eventually("the server is ready", func() bool { return server.Ready(c.ctx) == nil })
	})
}

// serve runs a server until the test's end.
func (c *cluster) serve(server *errand.Server) {
	c.t.Helper()
	c.check(server.Start(c.ctx))
	done := make(chan error)
	go func() { done <- server.Run(c.ctx) }()
	c.t.Cleanup(func() { c.check(<-done) })
}
