package sqlitestore

import (
	"context"
	"database/sql/driver"
	"errors"
	"math/rand/v2"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/errand/errand/store/sqlitedb"
)

const (
	statementWaitMillis = "60000"
	programSettings     = "_txlock=immediate&_synchronous=FULL&_pragma=fullfsync(1)&_pragma=checkpoint_fullfsync(1)&_busy_timeout=" + statementWaitMillis
)

// programConnector opens the connections of Store.DB. They get their share of
// the write lock, for which SQLite alone would try only ten times a second.
type programConnector struct {
	driver.Connector
	jobs *sqlitedb.Store
}

// sqliteConn is what database/sql uses of the driver's connections.
type sqliteConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.Pinger
	driver.SessionResetter
	driver.Validator
}

func (p *programConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := p.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return programConn{conn.(sqliteConn), p.jobs}, nil
}

type programConn struct {
	sqliteConn
	jobs *sqlitedb.Store
}

// Unwrap is for the driver's functions that need its own connection.
func (c programConn) Unwrap() driver.Conn { return c.sqliteConn }

func (c programConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	defer c.jobs.MakeWay()()
	return c.sqliteConn.ExecContext(ctx, query, args)
}

// BeginTx waits for the write lock until ctx ends, in one queue with the store's writes.
func (c programConn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	if opts.ReadOnly {
		return c.sqliteConn.BeginTx(ctx, opts)
	}
	unlock, err := c.jobs.TakeTurn(ctx)
	if err != nil {
		return nil, err
	}
	tx, err := c.beginOnceUnlocked(ctx, opts)
	if err != nil {
		unlock()
		return nil, err
	}
	return programTx{tx, unlock}, nil
}

func (c programConn) beginOnceUnlocked(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	if err := c.setWait("0"); err != nil {
		return nil, err
	}
	tx, err := c.sqliteConn.BeginTx(ctx, opts)
	for ; busy(err); tx, err = c.sqliteConn.BeginTx(ctx, opts) {
		time.Sleep(rand.N(time.Millisecond))
	}
	if c.setWait(statementWaitMillis) != nil {
		return nil, driver.ErrBadConn // Closing the connection rolls tx back.
	}
	return tx, err
}

func (c programConn) setWait(millis string) error {
	_, err := c.sqliteConn.ExecContext(context.Background(), "PRAGMA busy_timeout = "+millis, nil)
	return err
}

func busy(err error) bool {
	failure, ok := errors.AsType[*sqlite.Error](err)
	return ok && (failure.Code() == sqlite3.SQLITE_BUSY || failure.Code() == sqlite3.SQLITE_BUSY_RECOVERY)
}

type programTx struct {
	driver.Tx
	unlock func()
}

func (t programTx) Commit() error {
	defer t.unlock()
	return t.Tx.Commit()
}

func (t programTx) Rollback() error {
	defer t.unlock()
	return t.Tx.Rollback()
}
