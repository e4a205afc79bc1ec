package pgstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/errand/errand/store"
)

// Tx wraps a transaction of the program's own for errand's Client.In. It takes a
// [pgx.Tx], or a *[sql.Tx] from pgx's driver or lib/pq.
func Tx(tx any) store.CallerTx { return store.CallerTx{Handle: tx} }

// In implements [store.Store].
func (s *Store) In(tx store.CallerTx) (store.Store, error) {
	caller := &callerTx{store: s}
	switch handle := tx.Handle.(type) {
	case pgx.Tx:
		caller.query = func(ctx context.Context, sql string, args []any) (rows, func(), error) {
			rows, err := handle.Query(ctx, sql, append([]any{pgx.QueryExecModeExec}, args...)...)
			return rows, func() { rows.Close() }, err
		}
	case *sql.Tx:
		if handle == nil {
			return nil, errors.New("pgstore: the transaction is nil")
		}
		caller.query = func(ctx context.Context, sql string, args []any) (rows, func(), error) {
			rows, err := handle.QueryContext(ctx, sql, args...) //nolint:rowserrcheck // run checks it
			return rows, func() { _ = rows.Close() }, err
		}
	default:
		return nil, fmt.Errorf("pgstore: a transaction must be a pgx.Tx or a *sql.Tx, not %T", handle)
	}
	// What the transaction sees may be old or may roll back, so it gets no bookmarks.
	v := &view{operations{session: caller, schema: s.schema, folder: s.folder}, s}
	v.lister = v.list
	return v, nil
}

// view is a store inside a caller's transaction.
type view struct {
	operations
	store *Store
}

func (v *view) Notify(store.Hint)                           {}
func (v *view) Watch(hear func(store.Hint)) func()          { return v.store.Watch(hear) }
func (v *view) In(tx store.CallerTx) (store.Store, error)   { return v.store.In(tx) }
func (v *view) Check(ctx context.Context) ([]string, error) { return v.store.Check(ctx) }
func (v *view) Traits() store.Traits                        { return v.store.Traits() }
func (v *view) Close() error                                { return nil }

// rows is what pgx's and database/sql's results share.
type rows interface {
	Next() bool
	Scan(dest ...any) error
	Err() error
}

// callerTx is the session of a caller's transaction. Every driver can send text
// and receive bytes, so arguments go as text and each row comes back as one value.
type callerTx struct {
	store *Store
	query func(ctx context.Context, sql string, args []any) (result rows, done func(), err error)

	mu       sync.Mutex
	verified bool
}

func (c *callerTx) read(ctx context.Context, s statement) error { return c.write(ctx, s) }

func (c *callerTx) write(ctx context.Context, statements ...statement) error {
	if c.store.pool.closed.Load() {
		return errClosed
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.verify(ctx); err != nil {
		return err
	}
	for _, s := range statements {
		if err := c.run(ctx, s); err != nil {
			return fmt.Errorf("pgstore: %w", err)
		}
	}
	return nil
}

// verify makes sure of the transaction's database, with a query that cannot abort it.
func (c *callerTx) verify(ctx context.Context) error {
	if c.verified {
		return nil
	}
	var database string
	var found, permitted bool
	err := c.run(ctx, statement{
		sql: `SELECT current_database()::text, (
			SELECT has_schema_privilege(relnamespace, 'USAGE') FROM pg_catalog.pg_class
			WHERE relname = $1 AND relnamespace = to_regnamespace(quote_ident($2)))`,
		args: []any{c.store.identity, string(c.store.schema)},
		each: func(r row) { database, found, permitted = r.text(0), !r.null(1), r.bool(1) },
	})
	switch {
	case err != nil:
		return fmt.Errorf("pgstore: %w (the transaction must be open, and in the database of %s)", err, c.store.name)
	case !found || database != c.store.database:
		return fmt.Errorf("pgstore: the transaction belongs to another database (%q) than the store %s", database, c.store.name)
	case !permitted:
		return fmt.Errorf("pgstore: the transaction's role has no USAGE on the schema %s", c.store.schema)
	}
	c.verified = true
	return nil
}

func (c *callerTx) run(ctx context.Context, s statement) error {
	texts, _, err := s.encode(pgtype.TextFormatCode)
	if err != nil {
		return err
	}
	args := column(texts, func(text *[]byte) any { return string(*text) })
	for i, arg := range s.args {
		if b, ok := arg.([]byte); ok {
			args[i] = blob(&b) // lib/pq would encode their text once more.
		}
	}
	result, done, err := c.query(ctx, "SELECT record_send(r) FROM ("+s.sql+") r", args)
	if err != nil {
		return err
	}
	defer done()
	for result.Next() {
		var record []byte
		if err := result.Scan(&record); err != nil {
			return err
		}
		var r row
		for fields := pgtype.NewCompositeBinaryScanner(nil, record); fields.Next(); {
			r = append(r, fields.Bytes())
		}
		if s.each != nil {
			s.each(r)
		}
	}
	return result.Err()
}
