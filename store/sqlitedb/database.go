package sqlitedb

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"runtime"
	"sync"

	"github.com/errand/errand/store"
)

const maxReaders = 8

// database runs the store's own transactions: one writer at a time, and
// readers beside it.
type database struct {
	readers, writer *conns
	writeLock       chan struct{} // Whoever in this process writes next holds it.
	pace            pace
	wal             walTrimmer

	file     string // It is empty for a database in memory.
	identity string // It tells stores in memory apart.

	closed    context.Context
	markClose context.CancelFunc
	closeOnce func() error
}

func newDatabase(pool *sql.DB, dedicated bool) *database {
	reading, writing := []pragma{noWaiting}, []pragma{noWaiting, syncCommits}
	// A borrowed connection is set and reset at each call, so it is spared what has no effect.
	if dedicated || runtime.GOOS == "darwin" {
		writing = append(writing, flushCommits, flushCheckpoints)
	}
	if dedicated {
		reading = append(reading, sortInMemory, flushCheckpoints) // The last connection to close runs a checkpoint.
		writing = append(writing, sortInMemory, writerCache, shrinkWAL, checkpointAt)
	}
	d := &database{
		readers:   newConns(pool, maxReaders, dedicated, reading...),
		writer:    newConns(pool, 1, dedicated, writing...),
		writeLock: make(chan struct{}, 1),
	}
	d.closed, d.markClose = context.WithCancel(context.Background())
	d.closeOnce = sync.OnceValue(func() error { return errors.Join(d.readers.close(), d.writer.close()) })
	return d
}

func (d *database) name() string { return "sqlite:" + cmp.Or(d.file, ":memory:") }

func (d *database) close() error {
	d.markClose()
	return explain(d.closeOnce())
}

func (d *database) usable(ctx context.Context) error {
	if d.closed.Err() != nil {
		return errClosed
	}
	return ctx.Err()
}

// use runs fn on one of cs, again and again while the database is locked.
func (d *database) use(ctx context.Context, cs *conns, fn func(*conn) error) error {
	select {
	case cs.users <- struct{}{}:
		defer func() { <-cs.users }()
	case <-ctx.Done():
		return explain(ctx.Err())
	}
	return explain(d.whileLocked(ctx, func() error {
		c, err := cs.take(ctx)
		if err != nil {
			return err
		}
		defer cs.put(c)
		return fn(c)
	}))
}

func (d *database) read(ctx context.Context, fn func(*session) error) error {
	return d.use(ctx, d.readers, func(c *conn) error {
		if err := c.exec("BEGIN"); err != nil {
			return err
		}
		defer c.rollback()
		return fn(&c.session)
	})
}

func (d *database) write(ctx context.Context, fn func(*session) error) error {
	if err := d.lockWrites(ctx); err != nil {
		return explain(err)
	}
	defer d.unlockWrites()
	try := func(c *conn) error {
		d.wal.trim(c, d.file)
		err := d.transact(ctx, c, fn)
		if full(err) && checkpoint(c, "RESTART") == nil {
			err = d.transact(ctx, c, fn)
		}
		c.broken = c.broken || readOnly(err)
		return err
	}
	err := d.use(ctx, d.writer, try)
	if readOnly(err) {
		// The files may be writable by now. SQLite looks again only once it has
		// closed every connection to them.
		_ = d.readers.releaseIdle(true) // The write's error says more.
		err = d.use(ctx, d.writer, try)
	}
	return err
}

func (d *database) transact(ctx context.Context, c *conn, fn func(*session) error) (err error) {
	d.pace.stepAside()
	if err := c.exec("BEGIN IMMEDIATE"); err != nil {
		return err
	}
	defer d.pace.wrote()
	committed := false
	defer func() {
		if !committed {
			c.rollback()
		}
	}()
	if err := fn(&c.session); err != nil {
		return err
	}
	err = d.commit(ctx, c)
	committed = err == nil
	return err
}

// commit waits for readers, which block it only under a rollback journal.
func (d *database) commit(ctx context.Context, c *conn) error {
	err := d.whileLocked(ctx, func() error { return c.exec("COMMIT") })
	if failedIO(err) {
		// If it was the sync that failed, recovery may still find the commit.
		return fmt.Errorf("%w: %w", store.ErrUnknown, err)
	}
	return err
}
