package redisstore_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/store/redisstore"
)

func TestSilentPoolIsNotFoundOutOneCallAtATime(t *testing.T) {
	t.Parallel()
	const idle = 50
	server := testserver.SharedRedis(t)
	proxy := testserver.StartProxy(t, server.Addr)
	client := redis.NewClient(&redis.Options{Addr: proxy.Addr, Password: server.Password, PoolSize: 2 * idle, ContextTimeoutEnabled: true})
	defer client.Close()
	s, err := redisstore.OpenClient(t.Context(), client, redisstore.Prefix(testserver.NewSchema()))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	for client.PoolStats().IdleConns < idle {
		var busy sync.WaitGroup
		for range idle {
			busy.Go(func() { client.Do(t.Context(), "blpop", "nothing", "0.2") })
		}
		busy.Wait()
	}

	proxy.Stall()
	for range idle / 2 {
		ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		_, err = s.Now(ctx)
		cancel()
		if err == nil {
			return
		}
	}
	t.Errorf("calls still fail: %v", err)
}
