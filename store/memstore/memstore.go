package memstore

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/internal/hub"
)

var errClosed = errors.New("memstore: the store is closed")

// Store is a store in memory. Make one with New and pass it to
// errand.NewClient; its methods are those of [store.Store].
type Store struct {
	lister
	hub hub.Hub

	mu      sync.Mutex
	closed  bool
	jobs    *jobTable
	records *recordTable
}

var _ store.Store = (*Store)(nil)

// New returns an empty store.
func New() *Store {
	s := &Store{jobs: newJobTable(), records: newRecordTable()}
	s.lister = s.list
	return s
}

// lock takes s.mu, unless it returns an error.
func (s *Store) lock(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return errClosed
	}
	return nil
}

// locked returns what read does with s.mu held.
func locked[T any](ctx context.Context, s *Store, read func() T) (result T, err error) {
	if err := s.lock(ctx); err != nil {
		return result, err
	}
	defer s.mu.Unlock()
	return read(), nil
}

// Now returns the time of this process.
func (s *Store) Now(ctx context.Context) (store.Time, error) {
	return locked(ctx, s, func() store.Time { return store.TimeOf(time.Now()) })
}

// Notify passes h to the store's watchers.
func (s *Store) Notify(h store.Hint) { s.hub.Notify(h) }

// Watch calls hear for each hint until stop is called.
func (s *Store) Watch(hear func(store.Hint)) (stop func()) { return s.hub.Watch(hear) }

// In always fails: the store takes no part in transactions.
func (s *Store) In(store.CallerTx) (store.Store, error) {
	return nil, errors.New("memstore: the in-memory store has no transactions; use the SQLite or PostgreSQL store to enqueue inside one")
}

// Check warns that nothing is durable.
func (s *Store) Check(ctx context.Context) (warnings []string, err error) {
	const warning = "nothing in the in-memory store is durable: jobs and schedules are lost when the process ends; use SQLite, PostgreSQL or Redis to keep them"
	return locked(ctx, s, func() []string { return []string{warning} })
}

// Traits describes the store.
func (s *Store) Traits() store.Traits {
	return store.Traits{Name: "memory", Writers: 1, InMemory: true}
}

// Close discards all that the store holds. Later calls fail, except of Close.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed, s.jobs, s.records = true, nil, nil
	return nil
}
