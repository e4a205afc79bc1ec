//go:build unix

package clustertest

import (
	"context"
	"database/sql"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/internal/dev/teststore"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/pgstore"
	"github.com/errand/errand/store/sqlitedb"
	"github.com/errand/errand/store/sqlitestore"
)

// database is a cluster on a program's own database, which has a table of orders.
type database struct {
	*cluster
	db    *sql.DB
	table string
	open  func(ctx context.Context) (*transaction, error)
	// postgres says that transactions run beside other writers, and snapshot
	// that they do not see what those commit.
	postgres, snapshot bool
}

type transaction struct {
	store.CallerTx
	exec             func(query string) error
	commit, rollback func() error
}

func sqlTransactions(db *sql.DB, level sql.IsolationLevel, wrap func(*sql.Tx) store.CallerTx) func(ctx context.Context) (*transaction, error) {
	return func(ctx context.Context) (*transaction, error) {
		tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: level})
		return &transaction{wrap(tx), func(query string) error {
			_, err := tx.ExecContext(ctx, query)
			return err
		}, tx.Commit, tx.Rollback}, err
	}
}

func onSQLiteStore(t *testing.T) *database {
	c := newCluster(t, teststore.SQLite.NewURL(t))
	db := c.Store().(*sqlitestore.Store).DB()
	return &database{cluster: c, db: db, open: sqlTransactions(db, sql.LevelDefault, sqlitestore.Tx)}
}

func onSQLiteDB(t *testing.T) *database {
	db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "app.db")+"?_txlock=immediate&_pragma=busy_timeout(60000)&_pragma=journal_mode(wal)")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	s, err := sqlitedb.Open(t.Context(), db)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	c := clusterOn(t, s)
	return &database{cluster: c, db: db, open: sqlTransactions(db, sql.LevelDefault, sqlitedb.Tx)}
}

func onPostgres(t *testing.T, usePgx bool, level sql.IsolationLevel) *database {
	c := newCluster(t, teststore.Postgres.NewURL(t))
	pool, err := pgxpool.New(c.ctx, testserver.SharedPostgres(t).URL)
	c.check(err)
	t.Cleanup(pool.Close)
	d := &database{cluster: c, db: stdlib.OpenDBFromPool(pool), postgres: true, snapshot: level != sql.LevelReadCommitted}
	t.Cleanup(func() { _ = d.db.Close() })
	d.open = sqlTransactions(d.db, level, func(tx *sql.Tx) store.CallerTx { return pgstore.Tx(tx) })
	if usePgx {
		d.open = func(ctx context.Context) (*transaction, error) {
			tx, err := pool.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.TxIsoLevel(level.String())})
			return &transaction{pgstore.Tx(tx), func(query string) error {
				_, err := tx.Exec(ctx, query)
				return err
			}, func() error { return tx.Commit(ctx) }, func() error { return tx.Rollback(ctx) }}, err
		}
	}
	return d
}

// A txCase gets a database that other cases have used.
type txCase struct {
	name string
	test func(*testing.T, *database)
	// needsWriters says that others write while a transaction is open, which SQLite rules out.
	needsWriters bool
}

const everywhere, postgresOnly = false, true

func onEveryDatabase(t *testing.T, cases ...txCase) {
	t.Parallel()
	databases := map[string]func(*testing.T) *database{"sqlitestore": onSQLiteStore, "sqlitedb": onSQLiteDB}
	for _, level := range []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable} {
		databases[fmt.Sprint("pgx ", level)] = func(t *testing.T) *database { return onPostgres(t, true, level) }
		databases[fmt.Sprint("sql ", level)] = func(t *testing.T) *database { return onPostgres(t, false, level) }
	}
	for name, open := range databases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := open(t)
			d.table = testserver.NewSchema()
			_, err := d.db.ExecContext(d.ctx, "CREATE TABLE "+d.table+" (n integer)")
			d.check(err)
			for _, test := range cases {
				if test.needsWriters && !d.postgres {
					continue
				}
				t.Run(test.name, func(t *testing.T) {
					own := *d
					own.cluster = clusterOn(t, d.Store())
					test.test(t, &own)
				})
			}
		})
	}
}

// order begins a transaction that adds an order, and returns it with a client in it.
func (d *database) order() (*transaction, *cluster) {
	d.t.Helper()
	tx, err := d.open(d.ctx)
	d.check(err)
	d.t.Cleanup(func() { _ = tx.rollback() }) // it has usually ended
	d.check(tx.exec("INSERT INTO " + d.table + " VALUES (1)"))
	return tx, &cluster{Client: d.In(tx.CallerTx), t: d.t, ctx: d.ctx}
}

func (d *database) orders() (n int) {
	d.t.Helper()
	d.check(d.db.QueryRowContext(d.ctx, "SELECT count(*) FROM "+d.table).Scan(&n))
	return n
}

// commit makes sure that the transaction is still good, and commits it.
func (d *database) commit(tx *transaction) {
	d.t.Helper()
	d.check(tx.exec("SELECT 1"))
	d.check(tx.commit())
}

func (d *database) work() *node { return d.embed(nodeConfig{Name: "worker"}, d.Store()) }

func (c *cluster) enqueueBatch(requests ...errand.Request) (batch errand.ID, members []errand.ID) {
	c.t.Helper()
	b := errand.NewBatch("batch")
	for _, r := range requests {
		members = append(members, b.Add(r))
	}
	batch, err := c.EnqueueBatch(c.ctx, b)
	c.check(err)
	return batch, members
}
