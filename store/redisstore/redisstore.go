package redisstore

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/singleflight"

	"github.com/errand/errand/store"
)

var errClosed = errors.New("the Redis store is closed")

// Store is a [store.Store] in Redis.
type Store struct {
	lister
	client     redis.UniversalClient
	ownsClient bool
	name       string
	keys       keys
	hints      *hints
	closed     atomic.Bool
	pushed     atomic.Int64 // This counts the jobs pushed to the inbox.

	reconnection singleflight.Group
}

var _ store.Store = (*Store)(nil)

// Now implements [store.Store].
func (s *Store) Now(ctx context.Context) (store.Time, error) {
	r, err := s.read(ctx, "time")
	if err != nil {
		return 0, err
	}
	clock := r.column(0)
	return store.Time(clock.number(0)*1e6 + clock.number(1)), nil
}

// In always fails.
func (s *Store) In(store.CallerTx) (store.Store, error) {
	return nil, errors.New("a Redis store cannot join a transaction, since Redis has none that can be rolled back; " +
		"enqueue after the commit, or use PostgreSQL or SQLite")
}

// Traits implements [store.Store].
func (s *Store) Traits() store.Traits {
	// With two writers, Go prepares one write while Redis runs the other.
	return store.Traits{Name: s.name, Writers: 2, InMemory: true, Remote: true}
}

// Close sends the last hints and closes the store's connections. A client given
// to [OpenClient] stays open.
func (s *Store) Close() error {
	if s.closed.Swap(true) {
		return nil
	}
	s.hints.Close()
	if s.ownsClient {
		return s.client.Close()
	}
	return nil
}
