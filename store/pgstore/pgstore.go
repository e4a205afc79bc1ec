package pgstore

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/store"
)

const defaultConnections = 8

// Store is a store in one schema of a PostgreSQL database.
type Store struct {
	operations
	pool  *ownPool
	hints *hints
	name  string
	// database and identity tell this store from any other.
	database, identity string

	stop       context.CancelFunc
	background sync.WaitGroup
}

var _ store.Store = (*Store)(nil)

// Option changes how a store is opened.
type Option func(*options)

type options struct {
	schema    string
	mustExist bool
}

// Schema names the schema that holds the store. It overrides the URL's schema
// parameter. The default is "errand".
func Schema(name string) Option { return func(o *options) { o.schema = name } }

// MustExist makes opening fail where there is no store, rather than create one.
// It also leaves the format of an existing one as it is, and writes to a store of an
// older format fail until it is migrated.
func MustExist() Option { return func(o *options) { o.mustExist = true } }

// Open connects to the database at url and creates the store unless it exists.
// The url is any that pgxpool takes, and may have a schema parameter. Of
// several hosts it takes one that can write, unless target_session_attrs says otherwise.
// The store opens up to 8 connections, or pool_max_conns, and one more to listen on.
func Open(ctx context.Context, url string, opts ...Option) (*Store, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	return open(ctx, config, opts)
}

// OpenPool is Open with the settings and connection hooks of the program's pool.
// The store opens connections of its own, as Open does, so that handlers that
// hold all of the pool's cannot starve a server's heartbeat. It never closes pool.
func OpenPool(ctx context.Context, pool *pgxpool.Pool, opts ...Option) (*Store, error) {
	if pool == nil {
		return nil, errors.New("pgstore: the pool is nil")
	}
	config := pool.Config()
	config.MaxConns, config.MinConns, config.MinIdleConns = defaultConnections, 0, 0
	return open(ctx, config, opts)
}

func open(ctx context.Context, config *pgxpool.Config, opts []Option) (*Store, error) {
	conn := config.ConnConfig
	o := options{schema: conn.RuntimeParams["schema"]}
	delete(conn.RuntimeParams, "schema")
	for _, opt := range opts {
		opt(&o)
	}
	schema, err := parseSchema(o.schema)
	if err != nil {
		return nil, err
	}
	pool, err := newOwnPool(ctx, config)
	if err != nil {
		return nil, err
	}
	s := &Store{
		operations: operations{session: pool, schema: schema, bookmarks: pool.bookmarks, folder: &folder{requested: wake.New()}},
		pool:       pool,
		name:       fmt.Sprintf("postgres://%s/%s?schema=%s", pool.address, conn.Database, schema),
	}
	s.lister = s.list
	if err := s.prepare(ctx, o.mustExist); err != nil {
		pool.close()
		return nil, err
	}

	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.hints = startHints(ctx, s.pool, s.name, s.identity)
	s.background.Go(func() { s.foldOnRequest(ctx) })
	return s, nil
}

// parseURL keeps every part of url out of its errors: in a malformed one, any
// part may be the password.
func parseURL(url string) (*pgxpool.Config, error) {
	const advice = "write postgres://user:password@host:port/database, with special characters percent-encoded"
	if url == "" {
		return nil, errors.New("pgstore: the URL is empty; " + advice)
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		reason := "it cannot be parsed"
		if parseErr, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
			parseErr.ConnString = ""
			if text := strings.TrimPrefix(parseErr.Error(), "cannot parse ``: "); !strings.HasPrefix(text, "failed to parse") {
				reason = text
			}
		}
		return nil, fmt.Errorf("pgstore: bad URL: %s; %s", reason, advice)
	}
	// A bare @ or / in a password spills the rest of it into the host or the database.
	spilled := config.ConnConfig.Host + "/" + config.ConnConfig.Database
	if _, after, found := strings.Cut(spilled, "@"); found && !strings.Contains(url, "%40"+after) ||
		strings.Contains(url, "://") && strings.Count(url, "@") > 1 && !strings.Contains(config.ConnConfig.Password+config.ConnConfig.User, "@") {
		return nil, errors.New("pgstore: bad URL: it has an @ in its host, database or parameters; " + advice)
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = defaultConnections
	}
	return config, nil
}

// Notify implements [store.Store].
func (s *Store) Notify(h store.Hint) { s.hints.Notify(h) }

// Watch implements [store.Store].
func (s *Store) Watch(hear func(store.Hint)) (stop func()) { return s.hints.Watch(hear) }

// Traits implements [store.Store].
func (s *Store) Traits() store.Traits { return store.Traits{Name: s.name, Writers: 2, Remote: true} }

// Close sends the last hints and closes the store's connections.
func (s *Store) Close() error {
	s.stop()
	s.hints.Close()
	s.background.Wait()
	s.pool.close()
	return nil
}
