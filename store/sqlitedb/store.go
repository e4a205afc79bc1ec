package sqlitedb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/internal/hub"
)

var errClosed = errors.New("the store is closed")

// An Option changes how Open works.
type Option func(*options)

type options struct{ mustExist, dedicated bool }

// MustExist makes Open fail if the database holds no store, rather than create one.
func MustExist() Option { return func(o *options) { o.mustExist = true } }

// Dedicated says that the pool is for the store alone, which makes it faster:
// it switches the file to WAL, and keeps up to nine connections, with their
// prepared statements, until Close. The pool must allow that many. Without it
// the store borrows one connection for each call and returns it as it was.
func Dedicated() Option { return func(o *options) { o.dedicated = true } }

// Store is a [store.Store] in a SQLite database.
type Store struct {
	operations
	db     *database
	shared *sharedHints // It is nil if hints stay in this process.
	local  hub.Hub      // It has the watchers that hear only this process.
}

// Open creates or migrates errand's tables in db, which needs SQLite 3.37 or
// later. Closing the store leaves db open.
func Open(ctx context.Context, db *sql.DB, opts ...Option) (*Store, error) {
	if db == nil {
		return nil, errors.New("sqlite: the *sql.DB is nil")
	}
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	d := newDatabase(db, o.dedicated)
	if err := d.open(ctx, o); err != nil {
		return nil, errors.Join(err, d.close())
	}
	s := &Store{operations: newOperations(d), db: d}
	if d.file != "" && !inBubble() {
		s.shared = startSharedHints(ctx, d.file)
	}
	return s, nil
}

// Tx wraps a transaction of the program's for Client.In. It should have begun
// with BEGIN IMMEDIATE: one that read before it wrote fails if another
// connection has written since.
func Tx(tx *sql.Tx) store.CallerTx { return store.CallerTx{Handle: tx, Exclusive: true} }

// TakeTurn lets a transaction of the program's wait in order with the store's
// writes, which then wait until done is called. Without it, a busy
// store and a busy program can keep each other from SQLite's write lock.
func (s *Store) TakeTurn(ctx context.Context) (done func(), err error) {
	if err := s.db.lockWrites(ctx); err != nil {
		return nil, explain(err)
	}
	s.db.pace.stepAside()
	return sync.OnceFunc(func() {
		s.db.pace.wrote()
		s.db.unlockWrites()
	}), nil
}

// MakeWay makes the store pause briefly before each of its writes, until done
// is called. It never waits, so unlike TakeTurn it suits a statement that may
// or may not be within a transaction.
func (s *Store) MakeWay() (done func()) { return s.db.pace.makeWay() }

// Traits implements [store.Store].
func (s *Store) Traits() store.Traits {
	return store.Traits{Name: s.db.name(), Writers: 1, InMemory: s.db.file == ""}
}

// Now implements [store.Store]. All users of a file are on one machine.
func (s *Store) Now(ctx context.Context) (store.Time, error) {
	if err := s.db.usable(ctx); err != nil {
		return 0, err
	}
	return store.TimeOf(time.Now()), nil
}

// Close sends the last hints and waits for the calls in progress. Later ones fail.
func (s *Store) Close() error {
	if s.shared != nil {
		s.shared.Close()
	}
	return s.db.close()
}

// transactor runs a function in a transaction, perhaps more than once.
type transactor interface {
	read(ctx context.Context, fn func(*session) error) error
	write(ctx context.Context, fn func(*session) error) error
}

// operations are the reads and writes that a store and its views share.
type operations struct {
	transactor
	lister
}

func newOperations(t transactor) operations { return operations{t, operations{transactor: t}.list} }

// fetch returns what fn reads in one snapshot.
func fetch[T any](ctx context.Context, t transactor, fn func(*session) (T, error)) (result T, err error) {
	err = t.read(ctx, func(s *session) (err error) {
		result, err = fn(s)
		return err
	})
	return result, err
}

// explain says where an error came from and what to do about it, unless it is
// one that callers expect.
func explain(err error) error {
	switch {
	case err == nil, errors.Is(err, store.ErrConflict):
		return err
	case full(err):
		return fmt.Errorf("sqlite: %w; free some space on its disk: %w", store.ErrFull, err)
	case readOnly(err):
		return fmt.Errorf("sqlite: %w; this user must be able to write the file, its folder and any -wal and -shm file beside it", err)
	case failedIO(err):
		return fmt.Errorf("sqlite: %w; look for a full or failing disk, a quota or a file size limit", err)
	}
	return fmt.Errorf("sqlite: %w", err)
}
