package redisstore_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/store"
)

// idleUntilClosed fills the store's pool, and waits for Redis to close it all.
func idleUntilClosed(t *testing.T, server *testserver.Redis, s store.Store, connections int) {
	admin := connect(t, server.RedisEndpoint)
	others := func() int { return strings.Count(admin.ClientList(t.Context()).Val(), "\n") - 1 }
	for others() < connections {
		var calls sync.WaitGroup
		for range connections {
			calls.Go(func() { _, _ = s.Now(t.Context()) })
		}
		calls.Wait()
	}
	must(t, admin.ConfigSet(t.Context(), "timeout", "1").Err())
	eventually(t, "Redis to close idle connections", func() bool { return others() == 0 })
	must(t, admin.ConfigSet(t.Context(), "timeout", "0").Err())
}

func TestNoWriteGoesIntoATLSConnectionThatRedisClosed(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedisWith(t, "password", testserver.NewCertificate(t))
	s := open(t, server.StoreURL())
	idleUntilClosed(t, server, s, 5)
	must(t, s.Insert(t.Context(), newJobs(1)))

	// Connections that are sound must not be taken for closed ones.
	admin := connect(t, server.RedisEndpoint)
	before := connectionsReceived(t, admin)
	for range 20 {
		must(t, s.Insert(t.Context(), newJobs(1)))
	}
	if after := connectionsReceived(t, admin); after != before {
		t.Errorf("Redis had received %s connections, and after more writes %s", before, after)
	}
}

func connectionsReceived(t *testing.T, admin *redis.Client) string {
	info, err := admin.InfoMap(t.Context(), "stats").Result()
	must(t, err)
	return info["Stats"]["total_connections_received"]
}

// The program's own client cannot tell that a TLS connection is closed.
func TestEnqueueAfterRedisClosedAnOwnClientsTLSConnections(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedisWith(t, "password", testserver.NewCertificate(t))
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr, Password: server.Password, TLSConfig: server.TLSConfig(), PoolSize: 80})
	t.Cleanup(func() { must(t, rdb.Close()) })
	s := openClient(t, rdb)
	client := errand.NewClient(s)
	_, err := client.Enqueue(t.Context(), numberedJob.With(1))
	must(t, err)

	idleUntilClosed(t, server, s, 60)
	_, err = client.Enqueue(t.Context(), numberedJob.With(2))
	must(t, err)
	if jobs := list(t, s, everyJob, false); len(jobs) != 2 {
		t.Errorf("%d jobs are stored; want 2", len(jobs))
	}
}
