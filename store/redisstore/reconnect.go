package redisstore

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// reloadTimeout is how long a Cluster has to say where its slots are. The
	// question goes to a random node, so one that is silent is worth more tries.
	reloadTimeout = 2 * time.Second
	reloadTries   = 5
	// probeTimeout is how long an idle connection has to show that it works.
	probeTimeout = time.Second
	// reconnectWait is the longest that a failed call waits for a reconnection.
	reconnectWait = 6 * time.Second
)

// send runs a command. If the way to Redis fails, it reconnects, and then tries
// once more if that can help and mayRepeat allows it.
func (s *Store) send(ctx context.Context, cmd redis.Cmder, mayRepeat func() bool) error {
	if s.closed.Load() {
		return errClosed
	}
	err := s.client.Process(ctx, cmd)
	if err == nil || isAnswer(err) || errors.Is(err, context.Canceled) || errors.Is(err, redis.ErrPoolTimeout) {
		return err
	}
	var failure *net.OpError
	_, isCluster := s.client.(*redis.ClusterClient)
	if errors.As(err, &failure) && failure.Op == "dial" && !isCluster {
		return err // There is no other node to try.
	}
	select {
	case <-s.reconnection.DoChan("", s.reconnect): // Calls that fail together share the work.
	case <-time.After(reconnectWait):
	case <-ctx.Done():
	}
	// After a time-out the caller has waited as long as it wants to.
	if ctx.Err() != nil || failure != nil && failure.Timeout() || !mayRepeat() {
		return err
	}
	return s.client.Process(ctx, cmd)
}

// sendRead is send for a command that changes nothing.
func (s *Store) sendRead(ctx context.Context, cmd *redis.Cmd) error {
	always := func() bool { return true }
	if _, isCluster := s.client.(*redis.ClusterClient); isCluster {
		// go-redis would wait for a silent primary four times over, and never look for its successor.
		return s.send(ctx, sentOnce{cmd}, always)
	}
	return s.send(ctx, cmd, always)
}

// reconnect finds the store's primary and drops the dead connections to it.
func (s *Store) reconnect() (any, error) {
	s.reloadSlots()
	s.probeIdleConnections()
	return nil, nil
}

// reloadSlots has a Cluster's client learn of a failover. By itself, go-redis
// can go on sending to a dead primary for a minute.
func (s *Store) reloadSlots() {
	cluster, isCluster := s.client.(*redis.ClusterClient)
	if !isCluster {
		return
	}
	for range reloadTries {
		ctx, cancel := context.WithTimeout(context.Background(), reloadTimeout)
		// ForEachMaster reloads first and, unlike ReloadState, waits for the result.
		_ = cluster.ForEachMaster(ctx, func(context.Context, *redis.Client) error { return nil })
		deadline, _ := ctx.Deadline()
		cancel()
		if time.Now().Before(deadline) {
			return
		}
	}
}

// probeIdleConnections pings them all at once. When one has been closed or has
// gone silent the others usually have too, and finding that out one call at a
// time could use up an enqueue's tries, or take a server longer than its lease.
func (s *Store) probeIdleConnections() {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	primary, err := primaryOf(ctx, s.client, s.keys.format)
	if err != nil {
		return
	}
	var pings sync.WaitGroup
	for range primary.PoolStats().IdleConns {
		pings.Go(func() { primary.Ping(ctx) }) // go-redis drops a connection that fails.
	}
	pings.Wait()
}

// primaryOf returns the client of the node that holds key. A Cluster's client
// would send a command that has no key to any node.
func primaryOf(ctx context.Context, client redis.UniversalClient, key string) (redis.UniversalClient, error) {
	if cluster, isCluster := client.(*redis.ClusterClient); isCluster {
		return cluster.MasterForKey(ctx, key)
	}
	return client, nil
}
