package sqlitedb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/errand/errand/store"
)

// lockPatience bounds the wait for the write lock in a caller's transaction.
// One that has already read may never get it.
const lockPatience = 2 * time.Second

var errOtherDatabase = errors.New("the transaction belongs to another database")

// view is a store within a caller's transaction.
type view struct {
	operations
	store *Store
}

// In implements [store.Store].
func (s *Store) In(tx store.CallerTx) (store.Store, error) {
	handle, ok := tx.Handle.(*sql.Tx)
	if !ok {
		return nil, explain(fmt.Errorf("%w: it is a %T, not a *sql.Tx", errOtherDatabase, tx.Handle))
	}
	if handle == nil {
		return nil, explain(errors.New("the transaction is nil"))
	}
	return view{newOperations(&callerTx{db: s.db, tx: handle}), s}, nil
}

func (v view) In(tx store.CallerTx) (store.Store, error)   { return v.store.In(tx) }
func (v view) Now(ctx context.Context) (store.Time, error) { return v.store.Now(ctx) }
func (v view) Watch(hear func(store.Hint)) (stop func())   { return v.store.Watch(hear) }
func (v view) Traits() store.Traits                        { return v.store.Traits() }
func (view) Notify(store.Hint)                             {}
func (view) Close() error                                  { return nil }

// callerTx runs functions within a transaction that the store does not own.
type callerTx struct {
	db     *database
	tx     *sql.Tx
	joined bool
}

func (c *callerTx) read(ctx context.Context, fn func(*session) error) error {
	defer occupy(c.tx)()
	s := &session{conn: c.tx}
	defer s.closeStatements() //nolint:errcheck // the transaction closes them again at its end
	if err := c.join(ctx, s); err != nil {
		return explain(err)
	}
	return explain(fn(s))
}

func (c *callerTx) write(ctx context.Context, fn func(*session) error) error {
	return c.read(ctx, func(s *session) error {
		if err := s.exec("SAVEPOINT errand"); err != nil {
			return err
		}
		err := fn(s)
		if err != nil {
			if undoErr := s.exec("ROLLBACK TO errand"); undoErr != nil {
				return fmt.Errorf("%s, and the transaction is lost: %w", err.Error(), undoErr)
			}
		}
		if releaseErr := s.exec("RELEASE errand"); releaseErr != nil {
			return releaseErr
		}
		return err
	})
}

// join makes sure that the transaction is on this store's database and holds its write lock.
func (c *callerTx) join(ctx context.Context, s *session) error {
	if err := c.db.usable(ctx); err != nil || c.joined {
		return err
	}
	// A failed statement ruins a PostgreSQL transaction. This one it answers, with "true".
	var truth string
	if err := s.row("SELECT 1 = 1", nil, &truth); err != nil {
		return err
	}
	if truth != "1" {
		return fmt.Errorf("%w, which is not SQLite", errOtherDatabase)
	}
	file, err := s.file()
	if err != nil {
		return fmt.Errorf("%w: %w", errOtherDatabase, err)
	}
	if !sameFile(file, c.db.file) {
		return fmt.Errorf("%w: %q, not %q", errOtherDatabase, file, c.db.file)
	}
	var identity string
	if err = c.lock(ctx, s); err == nil {
		identity, err = s.identity()
	}
	if mentions(err, "no such table") || err == nil && identity != c.db.identity {
		return errOtherDatabase
	}
	c.joined = err == nil
	return err
}

func (c *callerTx) lock(ctx context.Context, s *session) error {
	defer c.db.pace.makeWay()()
	patience, cancel := context.WithTimeout(ctx, lockPatience)
	defer cancel()
	err := c.db.whileLocked(patience, func() error { return s.exec("DELETE FROM errand_store WHERE 0") })
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return errors.New("the transaction cannot write, because another connection is writing or has written since it first read: " +
			"begin it with BEGIN IMMEDIATE (_txlock=immediate)")
	}
	return err
}

func sameFile(a, b string) bool {
	if a == b {
		return true
	}
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// occupied maps each *sql.Tx that is in use to a channel that closes when it is free.
var occupied sync.Map

// occupy keeps other views out of tx, as savepoints must not interleave.
func occupy(tx *sql.Tx) (free func()) {
	mine := make(chan struct{})
	for {
		theirs, taken := occupied.LoadOrStore(tx, mine)
		if !taken {
			return func() {
				occupied.Delete(tx)
				close(mine)
			}
		}
		<-theirs.(chan struct{})
	}
}
