package pgstore

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// A connection idle for this long is pinged before use, so that its death does
// not leave a write in doubt.
const pingAfter = time.Second

// The functions rely on this level, whatever the database's default. A direct connection
// is set to it once, and there the statements sent together are a transaction by themselves.
var begin, commit = statement{sql: "BEGIN ISOLATION LEVEL READ COMMITTED"}, statement{sql: "COMMIT"}

var binaryFormat = []int16{pgtype.BinaryFormatCode}

// connection is one of the store's own connections.
type connection struct {
	*pgconn.PgConn
	// pooled says that a pooler is in between, so that nothing stays in the session.
	pooled   bool
	prepared map[string]*pgconn.StatementDescription
	lastUsed time.Time
}

const connectionKey = "errand"

// greet sets up a new connection. It detects a pooler by the process ID, which a pooler makes up.
func greet(ctx context.Context, conn *pgconn.PgConn) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	results, err := conn.Exec(ctx, "SELECT pg_backend_pid()").ReadAll()
	if err != nil {
		return err
	}
	pooled := string(results[0].Rows[0][0]) != strconv.FormatUint(uint64(conn.PID()), 10)
	if !pooled {
		if err := conn.Exec(ctx, "SET default_transaction_isolation = 'read committed'").Close(); err != nil {
			return err
		}
	}
	conn.CustomData()[connectionKey] = &connection{conn, pooled, map[string]*pgconn.StatementDescription{}, time.Now()}
	return nil
}

func connectionOf(conn *pgconn.PgConn) *connection {
	return conn.CustomData()[connectionKey].(*connection)
}

func (c *connection) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	return c.Ping(ctx)
}

// transact runs statements as one transaction in one round trip. With an error,
// reached says whether the server may have acted on it.
func (c *connection) transact(ctx context.Context, statements []statement) (reached bool, err error) {
	if time.Since(c.lastUsed) > pingAfter {
		if err := c.ping(ctx); err != nil {
			return false, err
		}
	}
	if c.pooled {
		statements = slices.Concat([]statement{begin}, statements, []statement{commit})
	}
	batch, err := c.batch(ctx, statements)
	if err != nil {
		return false, err
	}
	results := c.ExecBatch(ctx, batch)
	answered := 0
	for ; results.NextResult(); answered++ {
		rows := results.ResultReader()
		for rows.NextRow() {
			if each := statements[answered].each; each != nil {
				each(rows.Values())
			}
		}
		_, _ = rows.Close() // results.Close returns the error.
	}
	err = results.Close()
	c.lastUsed = time.Now()
	serverHadLeft := answered == 0 && hasCode(err, classShutdown)
	return !serverHadLeft && !pgconn.SafeToRetry(err), err
}

func (c *connection) batch(ctx context.Context, statements []statement) (*pgconn.Batch, error) {
	batch := &pgconn.Batch{}
	for _, s := range statements {
		values, oids, err := s.encode(pgtype.BinaryFormatCode)
		if err != nil {
			return nil, err
		}
		if c.pooled {
			batch.ExecParams(s.sql, values, oids, binaryFormat, binaryFormat)
			continue
		}
		if c.prepared[s.sql] == nil {
			description, err := c.Prepare(ctx, "errand_"+strconv.Itoa(len(c.prepared)), s.sql, oids)
			if err != nil {
				return nil, err
			}
			c.prepared[s.sql] = description
		}
		batch.ExecStatement(c.prepared[s.sql], values, binaryFormat, binaryFormat)
	}
	return batch, nil
}
