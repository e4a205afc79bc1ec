package redisstore_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/redisstore"
)

// recoveryLimit is how long after Redis errand may recover. It allows for a
// crowded machine, and is well short of go-redis's own reload after a minute.
const recoveryLimit = 15 * time.Second

func withAndWithoutTLS(t *testing.T, test func(*testing.T, *testserver.Certificate)) {
	t.Run("plain", func(t *testing.T) {
		t.Parallel()
		test(t, nil)
	})
	t.Run("TLS", func(t *testing.T) {
		t.Parallel()
		test(t, testserver.NewCertificate(t))
	})
}

func awaitInfo(t *testing.T, node *redis.Client, text string) {
	t.Helper()
	eventually(t, text, func() bool { return strings.Contains(node.Info(t.Context(), "replication").Val(), text) })
}

func startReplica(t *testing.T, primary *testserver.Redis) *testserver.Redis {
	replica := testserver.StartRedisWith(t, primary.Password, primary.Certificate, "replicaof="+strings.Replace(primary.Addr, ":", " ", 1))
	awaitInfo(t, connect(t, replica.RedisEndpoint), "master_link_status:up")
	return replica
}

// failoverCluster is the smallest Cluster that can fail over. The voters hold
// slots 0 and 1, and the primary holds the rest.
type failoverCluster struct {
	primary, replica *testserver.Redis
	voters           []*testserver.Redis
}

func startFailoverCluster(t *testing.T, certificate *testserver.Certificate, settings ...string) failoverCluster {
	ctx, password := t.Context(), rand.Text()
	settings = append(settings, "cluster-enabled=yes", "cluster-node-timeout=1000", "cluster-announce-ip=127.0.0.1", "cluster-replica-validity-factor=0")
	var servers []*testserver.Redis
	var nodes []*redis.Client
	for i := range 4 {
		server := testserver.StartRedisWith(t, password, certificate, settings...)
		node := connect(t, server.RedisEndpoint)
		must(t, node.Do(ctx, "cluster", "set-config-epoch", i+1).Err())
		host, port, _ := strings.Cut(server.Addr, ":")
		for _, earlier := range nodes {
			must(t, earlier.Do(ctx, "cluster", "meet", host, port, node.ConfigGet(ctx, "cluster-port").Val()["cluster-port"]).Err())
		}
		servers, nodes = append(servers, server), append(nodes, node)
	}
	primary, replica := nodes[2], nodes[3]
	must(t, nodes[0].ClusterAddSlots(ctx, 0).Err())
	must(t, nodes[1].ClusterAddSlots(ctx, 1).Err())
	must(t, primary.ClusterAddSlotsRange(ctx, 2, 16383).Err())
	primaryID := primary.ClusterMyID(ctx).Val()
	eventually(t, "the replica to know its primary", func() bool { return replica.ClusterReplicate(ctx, primaryID).Err() == nil })
	awaitInfo(t, replica, "master_link_status:up")
	for _, node := range nodes {
		eventually(t, "the cluster", func() bool {
			return strings.Contains(node.ClusterInfo(ctx).Val(), "cluster_state:ok") &&
				strings.Contains(node.ClusterNodes(ctx).Val(), "slave "+primaryID)
		})
	}
	return failoverCluster{primary: servers[2], replica: servers[3], voters: servers[:2]}
}

// hasFailedOver returns a test of whether all the other nodes have the replica as a primary.
func (c failoverCluster) hasFailedOver(t *testing.T) func() bool {
	survivors := []*redis.Client{connect(t, c.replica.RedisEndpoint), connect(t, c.voters[0].RedisEndpoint), connect(t, c.voters[1].RedisEndpoint)}
	return func() bool {
		for _, node := range survivors {
			if strings.Contains(node.ClusterNodes(t.Context()).Val(), "slave") || !strings.Contains(node.ClusterInfo(t.Context()).Val(), "cluster_state:ok") {
				return false
			}
		}
		return true
	}
}

// prefixAtPrimary returns a new prefix whose slot is the primary's.
func (c failoverCluster) prefixAtPrimary(t *testing.T) string {
	node := connect(t, c.primary.RedisEndpoint)
	for {
		if prefix := testserver.NewSchema(); node.ClusterKeySlot(t.Context(), prefix).Val() > 1 {
			return prefix
		}
	}
}

var numberedJob = errand.Define[int]("numbered")

// traffic is a server and a producer that keep jobs flowing through one store.
type traffic struct {
	name string

	mu       sync.Mutex
	accepted []int // the numbers of the jobs whose enqueue succeeded
	ran      map[int]bool
}

func startTraffic(t *testing.T, name string, s store.Store) *traffic {
	tr := &traffic{name: name, ran: map[int]bool{}}
	client := errand.NewClient(s)
	server := errand.NewServer(client, errand.ServerConfig{Logger: slog.New(slog.DiscardHandler)})
	numberedJob.Handle(server, func(_ context.Context, n int) error {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		tr.ran[n] = true
		return nil
	})

	var loops sync.WaitGroup
	t.Cleanup(loops.Wait)
	ctx := t.Context()
	loops.Go(func() {
		if err := server.Run(ctx); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	})
	loops.Go(func() {
		for n, pace := 0, time.Tick(20*time.Millisecond); ctx.Err() == nil; n++ {
			<-pace
			if _, err := client.Enqueue(ctx, numberedJob.With(n)); err == nil {
				tr.mu.Lock()
				tr.accepted = append(tr.accepted, n)
				tr.mu.Unlock()
			}
		}
	})
	return tr
}

// mark returns how many jobs have been accepted.
func (tr *traffic) mark() int {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return len(tr.accepted)
}

// awaitRuns waits until the jobs between two marks have been accepted and have run.
func (tr *traffic) awaitRuns(t *testing.T, from, to int) {
	t.Helper()
	eventually(t, fmt.Sprintf("jobs %d to %d of %s", from, to, tr.name), func() bool {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		for i := from; i < to; i++ {
			if i >= len(tr.accepted) || !tr.ran[tr.accepted[i]] {
				return false
			}
		}
		return true
	})
}

// rideOutFailover kills the primary while jobs flow through each of the stores.
// Those that idle sit it out, and must then work at their first call.
func rideOutFailover(t *testing.T, primary *testserver.Redis, recovered func() bool, stores map[string]func() store.Store) {
	var flows []*traffic
	idle := map[string]store.Store{}
	for name, open := range stores {
		flows, idle[name] = append(flows, startTraffic(t, name, open())), open()
	}
	replicated := make([]int, len(flows))
	for i, flow := range flows {
		flow.awaitRuns(t, 0, 5)
		replicated[i] = flow.mark()
	}
	// WAIT covers all that the primary took before this connection's write.
	barrier := connect(t, primary.RedisEndpoint)
	must(t, barrier.Set(t.Context(), "barrier", 1, 0).Err())
	if replicas, err := barrier.Wait(t.Context(), 1, time.Minute).Result(); replicas != 1 {
		t.Fatalf("%d replicas caught up: %v", replicas, err)
	}

	primary.Kill()
	killed := time.Now()
	eventually(t, "Redis to fail over", recovered)
	back := time.Now()
	marks := make([]int, len(flows))
	for i, flow := range flows {
		marks[i] = flow.mark()
	}
	for i, flow := range flows {
		flow.awaitRuns(t, marks[i], marks[i]+5)
	}
	late := time.Since(back)
	t.Logf("Redis recovered in %s, and jobs ran again %s later", back.Sub(killed), late)
	if late > recoveryLimit {
		t.Errorf("errand recovered %s after Redis", late)
	}
	for name, s := range idle {
		if _, err := errand.NewClient(s).Enqueue(t.Context(), numberedJob.With(0)); err != nil {
			t.Errorf("%s, after idling: %v", name, err)
		}
	}
	for i, flow := range flows {
		flow.awaitRuns(t, 0, replicated[i])
	}
}

func TestClusterFailover(t *testing.T) {
	t.Parallel()
	withAndWithoutTLS(t, func(t *testing.T, certificate *testserver.Certificate) {
		c := startFailoverCluster(t, certificate)
		seeds := c.primary.StoreURL() + "&addr=" + c.voters[0].Addr
		byURL := func(url string) func() store.Store {
			return func() store.Store { return open(t, url, redisstore.Prefix(c.prefixAtPrimary(t))) }
		}
		ownClient := func() store.Store {
			// go-redis stops reloading once as many dials have failed as its pool is large,
			// so a small pool does to a short failover what a longer one does to any.
			client := redis.NewClusterClient(&redis.ClusterOptions{
				Addrs: []string{c.primary.Addr}, Password: c.primary.Password, TLSConfig: c.primary.TLSConfig(), PoolSize: 2,
			})
			t.Cleanup(func() { must(t, client.Close()) })
			s, err := redisstore.OpenClient(t.Context(), client, redisstore.Prefix(c.prefixAtPrimary(t)))
			must(t, err)
			t.Cleanup(func() { must(t, s.Close()) })
			return s
		}
		prefix := redisstore.Prefix(c.prefixAtPrimary(t))
		rideOutFailover(t, c.primary, c.hasFailedOver(t), map[string]func() store.Store{
			"the primary's URL": byURL(c.primary.StoreURL() + "&pool_size=2"), "another node's URL": byURL(c.voters[0].URL), "own client": ownClient,
		})
		insert(t, open(t, seeds, prefix), newJobs(1)) // although the first node that it names is dead
	})
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	withAndWithoutTLS(t, func(t *testing.T, certificate *testserver.Certificate) {
		primary := testserver.StartRedisWith(t, rand.Text(), certificate)
		replica := startReplica(t, primary)
		sentinel, stopped := testserver.StartSentinel(t, primary), testserver.StartSentinel(t, primary)
		stopped.Kill()
		watcher := redis.NewSentinelClient(&redis.Options{Addr: sentinel.Addr, Password: sentinel.Password, TLSConfig: sentinel.TLSConfig()})
		defer watcher.Close()
		eventually(t, "the Sentinel to know the replica", func() bool {
			replicas := watcher.Replicas(t.Context(), testserver.SentinelMaster).Val()
			return len(replicas) == 1 && replicas[0]["master-link-status"] == "ok"
		})

		byURL := func() store.Store { // whose first Sentinel is dead
			return open(t, fmt.Sprintf("%s&addr=%s&master_name=%s&password=%s",
				sentinel.Via(stopped.Addr).StoreURL(), sentinel.Addr, testserver.SentinelMaster, primary.Password))
		}
		ownClient := func() store.Store {
			client := redis.NewFailoverClient(&redis.FailoverOptions{
				MasterName: testserver.SentinelMaster, SentinelAddrs: []string{sentinel.Addr}, SentinelPassword: sentinel.Password,
				Password: primary.Password, TLSConfig: primary.TLSConfig(),
			})
			t.Cleanup(func() { must(t, client.Close()) })
			return openClient(t, client)
		}
		recovered := func() bool {
			return strings.Join(watcher.GetMasterAddrByName(t.Context(), testserver.SentinelMaster).Val(), ":") == replica.Addr
		}
		rideOutFailover(t, primary, recovered, map[string]func() store.Store{"URL": byURL, "own client": ownClient})
	})
}
