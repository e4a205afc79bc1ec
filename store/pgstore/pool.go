package pgstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/errand/errand/store"
)

// callTimeout ends a call on a connection that has gone silent.
const callTimeout = 30 * time.Second

var errClosed = errors.New("pgstore: the store is closed")

// ownPool is the session of the store's own connections.
type ownPool struct {
	pool         *pgxpool.Pool
	address      string
	disconnected func()
	closed       atomic.Bool
}

func (p *ownPool) close() {
	p.closed.Store(true)
	p.pool.Close()
}

// outcome is what is known of a transaction.
type outcome int

const (
	settled   outcome = iota // it committed, or with an error, it did not
	unstarted                // the connection had died before it
	unknown                  // the connection died with it under way
)

func (p *ownPool) read(ctx context.Context, s statement) error {
	each, delivered := s.each, false
	s.each = func(r row) {
		delivered = true
		each(r)
	}
	outcome, err := p.transact(ctx, s)
	if outcome != settled && !delivered && ctx.Err() == nil {
		_, err = p.transact(ctx, s)
	}
	return err
}

func (p *ownPool) write(ctx context.Context, statements ...statement) error {
	outcome, err := p.transact(ctx, statements...)
	if outcome == unstarted {
		outcome, err = p.transact(ctx, statements...)
	}
	if outcome == unknown {
		return fmt.Errorf("%w: %w", store.ErrUnknown, err)
	}
	return err
}

// transact runs statements as one transaction in one round trip.
func (p *ownPool) transact(ctx context.Context, statements ...statement) (outcome, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	pooled, err := p.acquire(ctx)
	if err != nil {
		return settled, err
	}
	defer pooled.Release()
	conn := pooled.Conn().PgConn()

	batch, err := batchOf(ctx, conn, statements)
	sent, begun := err == nil, false
	if sent {
		results := conn.ExecBatch(ctx, batch)
		begun = results.NextResult()
		err = deliver(results, statements)
	}
	if err == nil {
		return settled, nil
	}

	err = fmt.Errorf("pgstore: %w", err)
	// A pooler reports the loss of its own connection in class 08.
	if pgconn.SafeToRetry(err) || !conn.IsClosed() && !hasCode(err, "08") {
		if conn.TxStatus() != 'I' {
			_ = conn.Exec(ctx, "ROLLBACK").Close() // on failure the pool drops the connection
		}
		return settled, err
	}
	if !errors.Is(err, context.Canceled) {
		p.pool.Reset() // whatever ended this connection has probably ended the others
		p.disconnected()
	}
	if !sent || !begun && hasCode(err, "57P") { // the server's goodbye was already waiting
		return unstarted, err
	}
	return unknown, err
}

func deliver(results *pgconn.MultiResultReader, statements []statement) error {
	for i := 0; i < len(statements) && results.NextResult(); i++ {
		rows := results.ResultReader()
		for rows.NextRow() {
			if each := statements[i].each; each != nil {
				each(rows.Values())
			}
		}
		_, _ = rows.Close() // results keeps the error
	}
	return results.Close()
}

// The functions rely on this level, whatever the database's default.
var begin, commit = statement{sql: "BEGIN ISOLATION LEVEL READ COMMITTED"}, statement{sql: "COMMIT"}

var binaryFormat = []int16{pgtype.BinaryFormatCode}

// connection is what the store remembers about one of its connections.
type connection struct {
	// pooled says that a pooler is in between, so that nothing stays in the session.
	pooled   bool
	prepared map[string]*pgconn.StatementDescription
}

const connectionKey = "errand"

// greet looks at a new connection. A pooler makes up the process ID that it gives its clients.
func greet(ctx context.Context, conn *pgconn.PgConn) error {
	results, err := conn.Exec(ctx, "SELECT pg_backend_pid()").ReadAll()
	if err != nil {
		return err
	}
	pooled := string(results[0].Rows[0][0]) != strconv.FormatUint(uint64(conn.PID()), 10)
	conn.CustomData()[connectionKey] = &connection{pooled, map[string]*pgconn.StatementDescription{}}
	return nil
}

func connectionOf(conn *pgconn.PgConn) *connection {
	return conn.CustomData()[connectionKey].(*connection)
}

func batchOf(ctx context.Context, conn *pgconn.PgConn, statements []statement) (*pgconn.Batch, error) {
	c, batch := connectionOf(conn), &pgconn.Batch{}
	for _, s := range slices.Concat([]statement{begin}, statements, []statement{commit}) {
		values, oids := make([][]byte, len(s.args)), make([]uint32, len(s.args))
		for i, a := range s.args {
			values[i], oids[i] = a.value, a.oid
		}
		if c.pooled {
			batch.ExecParams(s.sql, values, oids, binaryFormat, binaryFormat)
			continue
		}
		if c.prepared[s.sql] == nil {
			description, err := conn.Prepare(ctx, "errand_"+strconv.Itoa(len(c.prepared)), s.sql, oids)
			if err != nil {
				return nil, err
			}
			c.prepared[s.sql] = description
		}
		batch.ExecStatement(c.prepared[s.sql], values, binaryFormat, binaryFormat)
	}
	return batch, nil
}

func (p *ownPool) acquire(ctx context.Context) (*pgxpool.Conn, error) {
	conn, err := p.pool.Acquire(ctx)
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	_, answered := errors.AsType[*pgconn.PgError](err)
	switch {
	case err == nil:
		return conn, nil
	case p.closed.Load():
		return nil, errClosed
	case hasCode(err, "28"):
		return nil, fmt.Errorf("pgstore: the server at %s refused the user or password: %w", p.address, err)
	case answered:
		return nil, fmt.Errorf("pgstore: the server at %s refused the connection: %w", p.address, err)
	case connecting:
		return nil, fmt.Errorf("pgstore: cannot reach the server at %s: %w", p.address, err)
	}
	return nil, fmt.Errorf("pgstore: waiting for a connection to %s: %w", p.address, err)
}
