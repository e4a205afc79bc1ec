package redisstore

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"
)

// probeTimeout is how long an idle connection has to show that it works.
const probeTimeout = time.Second

// probeAfter pings the idle connections, all at once, if err says that one has
// gone silent. After a failover or a partition they all have, and finding that
// out one call at a time could take a server longer than its lease.
func (s *Store) probeAfter(err error) {
	if !errors.Is(err, os.ErrDeadlineExceeded) || !s.probing.CompareAndSwap(false, true) {
		return
	}
	go func() {
		defer s.probing.Store(false)
		ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
		defer cancel()
		var pings sync.WaitGroup
		for range s.client.PoolStats().IdleConns {
			pings.Go(func() { s.client.Ping(ctx) }) // go-redis drops a connection that fails
		}
		pings.Wait()
	}()
}
