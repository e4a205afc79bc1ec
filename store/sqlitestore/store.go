package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"modernc.org/sqlite"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/sqlitedb"
)

// An Option changes how Open works.
type Option func(*options)

type options struct{ mustExist bool }

// MustExist makes Open fail if there is no store at the path, rather than create one.
func MustExist() Option { return func(o *options) { o.mustExist = true } }

// Store is a [store.Store] in a SQLite file.
type Store struct {
	*sqlitedb.Store
	own, program *sql.DB
}

// Open opens the store in the file at path, creating or migrating it as
// needed. The folder must exist. A new file is for its owner only.
func Open(ctx context.Context, path string, opts ...Option) (*Store, error) {
	// This comes first and quotes nothing, since a URL may hold a password.
	if strings.Contains(path, "://") || strings.HasPrefix(path, "file:") || strings.Contains(path, "?_") {
		return nil, errors.New("sqlitestore: Open takes the path of a file, not a URL or a driver's settings; anystore.Open takes URLs")
	}
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	s, err := open(ctx, path, o)
	if err != nil {
		return nil, fmt.Errorf("opening %q: %w", path, err)
	}
	return s, nil
}

func open(ctx context.Context, path string, o options) (*Store, error) {
	uri, err := prepareFile(ctx, path, o.mustExist)
	if err != nil {
		return nil, err
	}
	own, err := sqlite.NewConnector(uri + "?mode=rw")
	if err != nil {
		return nil, err
	}
	program, err := sqlite.NewConnector(uri + "?mode=rw&" + programSettings)
	if err != nil {
		return nil, err
	}
	opts := []sqlitedb.Option{sqlitedb.Dedicated()}
	if o.mustExist {
		opts = append(opts, sqlitedb.MustExist())
	}
	s := &Store{own: sql.OpenDB(own)}
	if s.Store, err = sqlitedb.Open(ctx, s.own, opts...); err != nil {
		return nil, errors.Join(err, s.own.Close())
	}
	s.program = sql.OpenDB(&programConnector{program, s.Store})
	return s, nil
}

// Tx wraps a transaction begun on [Store.DB] for Client.In.
func Tx(tx *sql.Tx) store.CallerTx { return sqlitedb.Tx(tx) }

// DB returns a pool on the same file, for the program's own tables. Its
// transactions take the write lock as they begin, unless they are read-only,
// and its commits are synced. Closing the store closes it.
func (s *Store) DB() *sql.DB { return s.program }

// Close waits for the calls in progress and closes the file.
func (s *Store) Close() error {
	return errors.Join(s.Store.Close(), s.program.Close(), s.own.Close())
}
