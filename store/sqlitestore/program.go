package sqlitestore

import (
	"context"
	"database/sql/driver"
	"errors"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/errand/errand/store/sqlitedb"
)

const (
	statementWaitMillis = "60000"
	programSettings     = "_txlock=immediate&_synchronous=FULL&_busy_timeout=" + statementWaitMillis
)

// programConnector opens the connections of Store.DB. They get their share of
// the write lock, for which SQLite alone would try only ten times a second.
type programConnector struct {
	driver.Connector
	jobs      *sqlitedb.Store
	beginning chan struct{} // held by the one transaction that tries for the lock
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
	return programConn{conn.(sqliteConn), p}, nil
}

type programConn struct {
	sqliteConn
	pool *programConnector
}

// Unwrap is for the driver's functions that need its own connection.
func (c programConn) Unwrap() driver.Conn { return c.sqliteConn }

func (c programConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	defer c.pool.jobs.MakeWay()()
	return c.sqliteConn.ExecContext(ctx, query, args)
}

// BeginTx waits for the write lock until ctx ends, first come first served.
func (c programConn) BeginTx(ctx context.Context, opts driver.TxOptions) (tx driver.Tx, err error) {
	if opts.ReadOnly {
		return c.sqliteConn.BeginTx(ctx, opts)
	}
	select {
	case c.pool.beginning <- struct{}{}:
		defer func() { <-c.pool.beginning }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	defer c.pool.jobs.MakeWay()()
	if err := c.setWait("1"); err != nil {
		return nil, err
	}
	for {
		if tx, err = c.sqliteConn.BeginTx(ctx, opts); !busy(err) {
			break
		}
	}
	if c.setWait(statementWaitMillis) != nil {
		return nil, driver.ErrBadConn // closing the connection rolls tx back
	}
	return tx, err
}

func (c programConn) setWait(millis string) error {
	_, err := c.sqliteConn.ExecContext(context.Background(), "PRAGMA busy_timeout = "+millis, nil)
	return err
}

func busy(err error) bool {
	failure, ok := errors.AsType[*sqlite.Error](err)
	return ok && failure.Code()&0xff == sqlite3.SQLITE_BUSY
}
