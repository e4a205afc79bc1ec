//go:build unix

package clustertest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/script"
	"github.com/errand/errand/store"
)

// padded is a quick job that takes up room.
type padded struct{ Padding string }

func paddedJob(bytes int, options ...errand.Option) errand.Request {
	return errand.Define[padded]("quick").With(padded{strings.Repeat("x", bytes)}, options...).With(errand.Lenient())
}

// fillWith enqueues until the store refuses, which it must do by naming the cause.
func (c *cluster) fillWith(r errand.Request, cause string) (acknowledged []errand.ID) {
	c.t.Helper()
	for {
		id, err := c.Enqueue(c.ctx, r)
		if err != nil {
			c.wantFull(err, cause)
			return acknowledged
		}
		acknowledged = append(acknowledged, id)
	}
}

func (c *cluster) wantFull(err error, cause string) {
	c.t.Helper()
	if !errors.Is(err, store.ErrFull) || errors.Is(err, store.ErrUnknown) || !strings.Contains(err.Error(), cause) {
		c.t.Fatalf("got the error %v; want a plain refusal that says %q", err, cause)
	}
}

func (c *cluster) serveQuietly(config errand.ServerConfig, handle func(*errand.Server)) {
	config.Logger = slog.New(slog.DiscardHandler)
	s := errand.NewServer(c.Client, config)
	handle(s)
	c.serve(s)
}

func handleQuick(s *errand.Server) { quick.Handle(s, func(context.Context, none) error { return nil }) }

// ownRedis returns a cluster on a Redis of its own, and a way to set its maxmemory.
func ownRedis(t *testing.T) (c *cluster, limit func(maxmemory string)) {
	t.Parallel()
	server := testserver.StartRedis(t)
	raw := redis.NewClient(&redis.Options{Addr: server.Addr, Password: server.Password})
	t.Cleanup(func() { _ = raw.Close() })
	c = newCluster(t, server.StoreURL())
	return c, func(maxmemory string) { c.check(raw.ConfigSet(c.ctx, "maxmemory", maxmemory).Err()) }
}

func TestServersWorkOnInAFullRedis(t *testing.T) {
	c, limit := ownRedis(t)
	a := c.spawn(nodeConfig{Name: "a", Lease: shortLease, Ticks: "@every 1s"})
	c.check(c.PauseQueue(c.ctx, "backlog"))
	servers := c.serverIDs(1)
	long := c.enqueue(held.With(none{}))
	c.await(started, long, 1)
	stored := []errand.ID{c.enqueue(quick.With(none{}, errand.After(long)))}
	for _, option := range []errand.Option{{}, errand.Delay(time.Second), errand.Limit("slot", 1), errand.Rate("rate", 1, 300*time.Millisecond)} {
		stored = append(stored, c.enqueueMany(5, quick.With(none{}, errand.Queue("backlog"), option))...)
	}

	limit("1")
	for _, option := range []errand.Option{{}, errand.Delay(time.Hour), errand.Unique("key"), errand.Limit("slot", 1)} {
		_, err := c.Enqueue(c.ctx, quick.With(none{}, option))
		c.wantFull(err, "out of memory")
	}
	b := c.spawn(nodeConfig{Name: "b", Lease: shortLease})
	servers = append(servers, slices.DeleteFunc(c.serverIDs(2), func(id errand.ID) bool { return id == servers[0] })...)
	c.check(c.ResumeQueue(c.ctx, "backlog"))
	pass(shortLease * 5 / 4)
	a.do(release)
	c.allSucceed(append(stored, long))
	c.happened(started, long, 1)

	ticks := len(c.told(started, anyJob))
	limit("0")
	c.ends(c.enqueue(quick.With(none{})), errand.Succeeded)
	c.await(started, anyJob, ticks+3)
	c.nobodyWasJudgedDead(servers)
	a.stop()
	b.stop()
}

func TestTheSweepMakesRoomInAFullRedis(t *testing.T) {
	c, limit := ownRedis(t)
	limit("6mb")
	big := paddedJob(20 << 10)
	stored := c.fillWith(big, "out of memory")
	if n := c.count(); n != len(stored) || n == 0 {
		t.Fatalf("%d jobs are stored and %d were acknowledged", n, len(stored))
	}
	ran := make(chan errand.ID, len(stored))
	c.serveQuietly(errand.ServerConfig{Retention: errand.Retention{Age: time.Millisecond}}, func(s *errand.Server) {
		quick.Handle(s, func(ctx context.Context, _ none) error {
			ran <- errand.Current(ctx).ID
			return nil
		})
	})
	c.eventually("all is swept", func() bool { return c.count() == 0 })
	if len(ran) != len(stored) {
		t.Errorf("%d of %d jobs ran", len(ran), len(stored))
	}
	c.enqueue(paddedJob(1<<19, errand.Delay(time.Hour)))
}

func TestALargeCallThatRedisCannotHoldLeavesItsRoomFree(t *testing.T) {
	c, limit := ownRedis(t)
	limit("24mb")
	_, err := c.EnqueueMany(c.ctx, slices.Repeat([]errand.Request{paddedJob(1 << 19)}, 80))
	c.wantFull(err, "out of memory")
	c.noRecords("stage")
	if n := c.count(); n != 0 {
		t.Errorf("%d jobs were stored", n)
	}
}

func (c *cluster) noRecords(prefix string) {
	c.t.Helper()
	found, err := txn.New(c.Store()).ScanAll(c.ctx, prefix)
	c.check(err)
	for _, r := range found {
		c.t.Errorf("the store has the record %q", r.Key)
	}
}

func TestAFullRedisTakesOnlyTheEndOfALog(t *testing.T) {
	c, limit := ownRedis(t)
	id := c.enqueue(held.With(none{}))
	limit("1")
	finish := make(chan struct{})
	c.serveQuietly(errand.ServerConfig{StopGrace: time.Millisecond}, func(s *errand.Server) {
		held.Handle(s, func(ctx context.Context, _ none) error {
			chatter := func(word string) {
				for n := range 5000 {
					errand.Logger(ctx).Info(fmt.Sprint(word, " ", n))
				}
			}
			chatter("running")
			select {
			case <-finish:
			case <-ctx.Done():
			}
			chatter("ending")
			return nil
		})
	})
	endsWith := func(last string) bool {
		page, err := c.Log(c.ctx, id, 0)
		c.check(err)
		lines := page.Lines
		return len(lines) > 1 && strings.Contains(lines[0].Text, "left out") && lines[len(lines)-1].Text == last
	}
	c.eventually("the log shows a gap and its last line", func() bool { return endsWith("running 4999") })
	close(finish)
	c.ends(id, errand.Succeeded)
	if !endsWith("ending 4999") {
		t.Error("the log lacks the mark of its gap, or its last line")
	}
	c.noRecords("job/")
}

func TestAFullRedisRefusesABundle(t *testing.T) {
	c, limit := ownRedis(t)
	scripts, ref := script.NewClient(c.Client), script.Ref{Name: "report", Type: script.Triggered}
	deploy := func() error {
		_, err := scripts.Deploy(c.ctx, ref, script.FromReader("run.sh", strings.NewReader("echo "+rand.Text())))
		return err
	}
	c.check(deploy())
	limit("1")
	c.wantFull(deploy(), "out of memory")
	c.check(scripts.Delete(c.ctx, ref))
	limit("0")
	c.check(deploy())
}
