package redisstore_test

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/store"
)

const allTopics = store.Work | store.JobDue | store.RecordDue | store.Ended | store.Control

func watch(t *testing.T, s store.Store) (heard <-chan store.Hint, stop func()) {
	hints := make(chan store.Hint, 1000)
	stop = s.Watch(func(h store.Hint) { hints <- h })
	t.Cleanup(stop)
	return hints, stop
}

func expect(t *testing.T, heard <-chan store.Hint, want store.Hint) {
	t.Helper()
	select {
	case got := <-heard:
		if got != want {
			t.Fatalf("heard %+v; want %+v", got, want)
		}
	case <-time.After(time.Minute):
		t.Fatalf("never heard %+v", want)
	}
}

func awaitSubscribers(t *testing.T, client *redis.Client, n int64) {
	t.Helper()
	const channel = "{errand}:hints"
	eventually(t, "subscribers", func() bool { return client.PubSubNumSub(t.Context(), channel).Val()[channel] == n })
}

func TestHintsBetweenProcesses(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	s, producer, client := open(t, server.URL), open(t, server.URL), connect(t, server.RedisEndpoint)
	heard, stop := watch(t, s)
	_, stopSecond := watch(t, s)
	awaitSubscribers(t, client, 1)
	stopSecond()

	// The producer has the topic alone, and once it does, any echo is ahead of its own hint.
	heardByProducer, stopProducer := watch(t, producer)
	awaitSubscribers(t, client, 2)
	s.Notify(store.Hint{Topic: store.Work, Lane: mail})
	expect(t, heard, store.Hint{Topic: store.Work, Lane: mail})
	expect(t, heardByProducer, store.Hint{Topic: store.Work})
	stopProducer()

	producer.Notify(store.Hint{Topic: store.JobDue, At: 1})
	must(t, producer.Close())
	expect(t, heard, store.Hint{Topic: store.JobDue})

	stop()
	awaitSubscribers(t, client, 0)
}

func TestTheSubscriptionIsMended(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*testserver.Redis, *testserver.Proxy){
		"restart": func(server *testserver.Redis, _ *testserver.Proxy) {
			server.Kill()
			server.Start()
		},
		"silence": func(_ *testserver.Redis, proxy *testserver.Proxy) { proxy.Stall() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testserver.StartRedis(t)
			proxy := testserver.StartProxy(t, server.Addr)
			heard, _ := watch(t, open(t, server.Via(proxy.Addr).URL))
			awaitSubscribers(t, connect(t, server.RedisEndpoint), 1)

			fault(server, proxy)
			expect(t, heard, store.Hint{Topic: allTopics})
			open(t, server.URL).Notify(store.Hint{Topic: store.Control})
			expect(t, heard, store.Hint{Topic: store.Control})
		})
	}
}
