package sqlitedb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"sync"
)

// pragma is a setting of one connection.
type pragma struct {
	name  string
	value int
}

var (
	// The store waits for locks itself, more fairly than SQLite does.
	noWaiting = pragma{"busy_timeout", 0}
	// The level EXTRA is the same as FULL under WAL, and a rollback journal needs it to be durable.
	syncCommits = pragma{"synchronous", 3}
	// On macOS a plain fsync leaves writes in the drive's cache. Other systems ignore these.
	flushCommits     = pragma{"fullfsync", 1}
	flushCheckpoints = pragma{"checkpoint_fullfsync", 1}

	sortInMemory = pragma{"temp_store", 2}
	writerCache  = pragma{"cache_size", -8 << 10} // The unit is KiB, and modernc's allocator takes twice that.
	shrinkWAL    = pragma{"journal_size_limit", walLimit / 2}
	// The unit is pages. At the default, each bulk write to many lanes would set off a checkpoint.
	checkpointAt = pragma{"wal_autocheckpoint", 2000}
)

// conn is a connection that the store has taken from the pool.
type conn struct {
	session
	raw    *sql.Conn
	undo   []pragma // These are the settings that it came with.
	broken bool
}

// set changes a setting until the connection goes back to the pool.
func (c *conn) set(p pragma) error {
	was := pragma{name: p.name}
	if err := c.raw.QueryRowContext(context.Background(), "PRAGMA "+p.name).Scan(&was.value); err != nil || was == p {
		return err
	}
	c.undo = append(c.undo, was)
	return c.apply(p)
}

// apply prepares anew each time, as SQLite acts on some pragmas while preparing them.
func (c *conn) apply(p pragma) error {
	_, err := c.raw.ExecContext(context.Background(), fmt.Sprintf("PRAGMA %s = %d", p.name, p.value))
	return err
}

// rollback ends the transaction, unless SQLite has already done so after an error.
func (c *conn) rollback() {
	if err := c.exec("ROLLBACK"); err != nil && !mentions(err, "no transaction is active") {
		c.broken = true
	}
}

// release returns the connection to the pool as it was, or else closes it.
func (c *conn) release() error {
	err := c.closeStatements()
	for _, p := range slices.Backward(c.undo) {
		err = errors.Join(err, c.apply(p))
	}
	if err != nil || c.broken {
		_ = c.raw.Raw(func(any) error { return driver.ErrBadConn }) // This makes the pool drop it.
		return err
	}
	return c.raw.Close()
}

// conns hands out connections with certain settings, to a few users at a
// time and in their order of arrival.
type conns struct {
	pool     *sql.DB
	settings []pragma
	keep     bool
	users    chan struct{}

	mu   sync.Mutex
	idle []*conn
}

func newConns(pool *sql.DB, users int, keep bool, settings ...pragma) *conns {
	return &conns{pool: pool, settings: settings, keep: keep, users: make(chan struct{}, users)}
}

func (cs *conns) take(ctx context.Context) (*conn, error) {
	if c := cs.lastIdle(); c != nil {
		return c, nil
	}
	raw, err := cs.pool.Conn(ctx)
	if err != nil {
		return nil, err
	}
	c := &conn{session: session{conn: raw}, raw: raw}
	for _, p := range cs.settings {
		if err := c.set(p); err != nil {
			_ = c.release() // The first error says more.
			return nil, err
		}
	}
	return c, nil
}

func (cs *conns) lastIdle() *conn {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if len(cs.idle) == 0 {
		return nil
	}
	c := cs.idle[len(cs.idle)-1]
	cs.idle = cs.idle[:len(cs.idle)-1]
	return c
}

func (cs *conns) put(c *conn) {
	if !cs.keep || c.broken {
		_ = c.release() // A failure here does not change the call's result.
		return
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.idle = append(cs.idle, c)
}

// close waits for the users ahead of it, and releases the kept connections.
func (cs *conns) close() error {
	for range cap(cs.users) {
		cs.users <- struct{}{}
		defer func() { <-cs.users }()
	}
	return cs.releaseIdle(false)
}

// releaseIdle gives the kept connections back to the pool, which closes broken ones.
func (cs *conns) releaseIdle(broken bool) (err error) {
	for c := cs.lastIdle(); c != nil; c = cs.lastIdle() {
		c.broken = broken
		err = errors.Join(err, c.release())
	}
	return err
}
