//go:build unix

package clustertest

import (
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/internal/dev/teststore"
	"github.com/errand/errand/store"
)

var networked = []teststore.Backend{teststore.Postgres, teststore.Redis}

// viaProxy returns a proxy to the cluster's store, and the store's URL through it.
func (c *cluster) viaProxy() (*testserver.Proxy, string) {
	c.t.Helper()
	u, err := url.Parse(c.url)
	c.check(err)
	proxy := testserver.StartProxy(c.t, u.Host)
	u.Host = proxy.Addr
	return proxy, u.String()
}

func TestOutageLongerThanTheLease(t *testing.T) {
	t.Parallel()
	t.Run("write lock", func(t *testing.T) {
		onStores(t, []teststore.Backend{teststore.SQLite}, func(_ *testing.T, c *cluster) {
			c.rideOut(c.url, 2*shortLease, c.lockSQLite)
		})
	})
	t.Run("partition", func(t *testing.T) {
		onStores(t, networked, func(_ *testing.T, c *cluster) {
			proxy, url := c.viaProxy()
			c.rideOut(url, shortLease, func() func() {
				proxy.Partition()
				return proxy.Heal
			})
		})
	})
}

// rideOut puts two servers that reach the store by url through an outage.
func (c *cluster) rideOut(url string, lease time.Duration, begin func() (end func())) {
	config := func(name string) nodeConfig {
		return nodeConfig{Name: name, URL: url, Lease: lease, Queues: []errand.QueueConfig{{Name: name}}}
	}
	a, b := c.spawn(config("a")), c.spawn(config("b"))
	servers := c.serverIDs(2)
	long := c.enqueue(held.With(none{}, errand.Queue("a")))
	alone := c.enqueue(held.With(none{}, errand.Queue("a"), errand.Limit("alone", 1)))
	brief := c.enqueue(held.With(none{}, errand.Queue("b")))
	for _, id := range []errand.ID{long, alone, brief} {
		c.await(started, id, 1)
	}

	end := begin()
	b.do(release)
	pass(lease * 3 / 2)
	// While a file's write lock is held nobody can be judged dead, so the holder of a slot goes on.
	starts := 1
	if c.Store().Traits().Remote {
		c.wasCancelled(alone, errand.ErrLeaseLost)
		starts++
	}
	end()

	back := time.Now()
	c.ends(brief, errand.Succeeded)
	c.t.Logf("an outcome was stored %s after the outage", time.Since(back))
	if again := c.await(started, alone, starts); again.Attempt != 1 {
		c.t.Errorf("the Limit job went on with attempt %d", again.Attempt)
	}
	c.ends(c.enqueue(quick.With(none{}, errand.Queue("b"))), errand.Succeeded)
	c.nobodyWasJudgedDead(servers)
	a.do(release)
	c.ends(long, errand.Succeeded)
	c.ends(alone, errand.Succeeded)
	c.happened(started, alone, starts)
	c.happened(started, long, 1)
	c.happened(started, brief, 1)
	c.happened(cancelled, long, 0)
}

func TestStoreRestart(t *testing.T) {
	t.Parallel()
	type restartable interface {
		StoreURL() string
		Stop()
		Start()
	}
	for name, start := range map[string]func(*testing.T) restartable{
		"postgres": func(t *testing.T) restartable { return testserver.StartPostgres(t) },
		"redis":    func(t *testing.T) restartable { return testserver.StartRedis(t) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := start(t)
			c := newCluster(t, server.StoreURL())
			c.rideOut(c.url, shortLease, func() func() {
				server.Stop()
				return server.Start
			})

			idle := newCluster(t, server.StoreURL())
			idle.pickupReturnsAfter(idle.url, func() {
				server.Stop()
				pass(2 * time.Second) // through several tries to reconnect
				server.Start()
			})
		})
	}
}

func TestListeningConnectionGoesSilent(t *testing.T) {
	onStores(t, networked, func(_ *testing.T, c *cluster) {
		proxy, url := c.viaProxy()
		c.pickupReturnsAfter(url, proxy.Stall)
	})
}

// pickupReturnsAfter checks that an idle server is told of new work again,
// rather than left to find it by polling, which is what makes pickup quick.
func (c *cluster) pickupReturnsAfter(url string, fault func()) {
	s := teststore.Open(c.t, url)
	var hints atomic.Int32
	defer s.Watch(func(h store.Hint) {
		if h.Topic&store.Work != 0 {
			hints.Add(1)
		}
	})()
	c.embed(nodeConfig{Name: "idle", Lease: shortLease}, s)
	awaitHints := func() {
		inARow := 0
		c.eventually("each new job comes with a hint", func() bool {
			before := hints.Load()
			id, err := c.Enqueue(c.ctx, quick.With(none{}))
			if err == nil {
				c.ends(id, errand.Succeeded)
			}
			inARow++
			if hints.Load() == before {
				inARow = 0
			}
			return inARow == 3
		})
	}
	awaitHints()
	fault()
	awaitHints()
}

func TestThroughPgBouncer(t *testing.T) {
	t.Parallel()
	c := newCluster(t, testserver.StartPgBouncer(t, testserver.SharedPostgres(t)).StoreURL())
	worker := c.spawn(nodeConfig{Name: "worker", Ticks: "@every 1s"})
	parent := c.enqueue(quick.With(none{}, errand.Delay(time.Millisecond)))
	c.ends(c.enqueue(quick.With(none{}, errand.After(parent))), errand.Succeeded)

	long := c.enqueue(held.With(none{}))
	c.await(started, long, 1)
	c.check(c.Cancel(c.ctx, long))
	c.wasCancelled(long, errand.ErrCancelled)
	c.ends(long, errand.Cancelled)

	c.await(started, anyJob, 5)
	c.ticksFiredOnce()
	worker.stop()
}

func TestDamagedRedisDataIsReportedAndBlocksNoOtherJob(t *testing.T) {
	t.Parallel()
	server := testserver.SharedRedis(t)
	raw := redis.NewClient(&redis.Options{Addr: server.Addr, Password: server.Password})
	t.Cleanup(func() { _ = raw.Close() })
	for name, damage := range map[string][]any{
		"deleted": {"hdel", "jobs"}, "overwritten": {"hset", "jobs", "oops"}, "arguments deleted": {"hdel", "args"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			prefix := testserver.NewSchema()
			c := newCluster(t, server.URL+"?prefix="+prefix)
			spoil := func(id errand.ID) {
				c.check(raw.Do(c.ctx, append([]any{damage[0], "{" + prefix + "}:" + damage[1].(string), id[:]}, damage[2:]...)...).Err())
			}
			var damaged, sound []errand.ID
			parent := c.enqueue(quick.With(none{}))
			for _, option := range []errand.Option{
				{}, errand.Priority(1), errand.Delay(time.Millisecond), errand.Limit("alone", 1), errand.Limit("alone", 1),
				errand.Rate("rate", 1, time.Millisecond), errand.After(parent),
			} {
				ids := c.enqueueMany(2, quick.With(none{}, option))
				damaged, sound = append(damaged, ids[0]), append(sound, ids[1])
			}
			unique := c.enqueue(quick.With(none{}, errand.Unique("key")))
			batch, members := c.enqueueBatch(quick.With(none{}), quick.With(none{}))
			damaged = append(damaged, unique, members[0])
			sound = append(sound, members[1],
				c.enqueue(quick.With(none{}, errand.AfterEnd(damaged[0]))), c.enqueue(quick.With(none{}, errand.AfterEnd(batch))))
			for _, id := range damaged {
				spoil(id)
			}

			c.embed(nodeConfig{Name: "worker"}, c.Store())
			c.allSucceed(sound)
			for _, id := range damaged {
				c.reaches(id, errand.Failed)
				if reason := c.job(id).Error; !strings.Contains(reason, "damaged") {
					t.Errorf("a damaged job failed with %q", reason)
				}
			}
			c.ends(c.enqueue(quick.With(none{}, errand.Unique("key"))), errand.Succeeded)
		})
	}
}
