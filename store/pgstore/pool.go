package pgstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/errand/errand/store"
)

const (
	connectTimeout = 5 * time.Second
	pingTimeout    = 2 * time.Second
	// callTimeout ends a call on a connection that has gone silent.
	callTimeout = 30 * time.Second
	// Every idleCheck, connections that have not been used for idleTimeout are closed. Each
	// check makes the pool reuse other connections, so more frequent ones would keep all in use.
	idleTimeout, idleCheck = 3 * time.Second, 4 * time.Second
)

var errClosed = errors.New("pgstore: the store is closed")

// These are SQLSTATE codes and their classes.
const (
	classConnection    = "08"
	codeReadOnly       = "25006"
	classAuthorization = "28"
	codeNoPrivilege    = "42501"
	codeNoFunction     = "42883"
	codeLockTimeout    = "55P03"
	classShutdown      = "57P"
)

// hasCode reports whether err is from the server, with an SQLSTATE that starts with code.
func hasCode(err error, code string) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && strings.HasPrefix(pgErr.Code, code)
}

// ownPool is the session of the store's own connections.
type ownPool struct {
	pool      *pgxpool.Pool
	address   string
	bookmarks *bookmarks
	closed    atomic.Bool
}

func newOwnPool(ctx context.Context, config *pgxpool.Config) (*ownPool, error) {
	conn := config.ConnConfig
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "errand")
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, connectTimeout)
	addresses := addressesOf(&conn.Config)
	saysWhich := strings.Contains(config.ConnString(), "target_session_attrs") || os.Getenv("PGTARGETSESSIONATTRS") != ""
	if len(addresses) > 1 && conn.ValidateConnect == nil && !saysWhich {
		conn.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite // pgx would settle for a standby.
	}
	if !strings.Contains(config.ConnString(), "pool_max_conn_idle_time") {
		config.MaxConnIdleTime, config.HealthCheckPeriod = idleTimeout, idleCheck
	}
	// A program's hooks could take the store's hints or discard its prepared statements.
	conn.OnNotification, config.AfterRelease = nil, nil
	config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false } // transact pings.
	afterConnect := config.AfterConnect
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		if afterConnect != nil {
			if err := afterConnect(ctx, conn); err != nil {
				return err
			}
		}
		return greet(ctx, conn.PgConn())
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("pgstore: %w", err)
	}
	return &ownPool{pool: pool, address: strings.Join(addresses, ","), bookmarks: &bookmarks{}}, nil
}

// addressesOf returns the servers that a config names. Its fallbacks repeat each one without TLS.
func addressesOf(config *pgconn.Config) []string {
	addresses := []string{net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port)))}
	for _, fallback := range config.Fallbacks {
		addresses = append(addresses, net.JoinHostPort(fallback.Host, strconv.Itoa(int(fallback.Port))))
	}
	return slices.Compact(addresses)
}

func (p *ownPool) close() {
	p.closed.Store(true)
	p.pool.Close()
}

// status is what is known of a transaction.
type status int

const (
	settled   status = iota // It committed or, if there is an error, did not.
	unstarted               // The connection had died before it began.
	unknown                 // The connection died while it was under way.
)

func (p *ownPool) read(ctx context.Context, s statement) error {
	each, delivered := s.each, false
	s.each = func(r row) {
		delivered = true
		each(r)
	}
	status, err := p.transact(ctx, s)
	if status != settled && !delivered && ctx.Err() == nil {
		_, err = p.transact(ctx, s)
	}
	return err
}

func (p *ownPool) write(ctx context.Context, statements ...statement) error {
	status, err := p.transact(ctx, statements...)
	if status == unstarted && ctx.Err() == nil {
		status, err = p.transact(ctx, statements...)
	}
	if status == unknown {
		return fmt.Errorf("%w: %w", store.ErrUnknown, err)
	}
	return err
}

func (p *ownPool) transact(ctx context.Context, statements ...statement) (status, error) {
	timeout := callTimeout
	for _, s := range statements {
		timeout = max(timeout, s.timeout)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	lent, err := p.acquire(ctx)
	if err != nil {
		return settled, err
	}
	defer lent.Release()
	conn := connectionOf(lent.Conn().PgConn())
	reached, err := conn.transact(ctx, statements)
	if err == nil {
		return settled, nil
	}

	err = fmt.Errorf("pgstore: %w", err)
	if hasCode(err, codeNoFunction) {
		err = fmt.Errorf("%w; the store's format is not this errand's, so run errand migrate, or upgrade the program", err)
	}
	// A pooler reports the loss of its own connection on one that is still open.
	if !conn.IsClosed() && !hasCode(err, classConnection) {
		if hasCode(err, codeReadOnly) {
			p.reset() // After a failover, a new connection finds the new primary.
		} else if conn.TxStatus() != 'I' {
			_ = conn.Exec(ctx, "ROLLBACK").Close() // If this fails, the pool drops the connection.
		}
		return settled, err
	}
	drop(lent.Hijack())
	if !errors.Is(err, context.Canceled) || errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
		p.reset()
	}
	if reached {
		return unknown, err
	}
	return unstarted, err
}

// drop closes a connection at once, where pgx would give a silent one 15 s more.
func drop(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), pingTimeout)
	defer cancel()
	_ = conn.Close(ctx)
	_ = conn.PgConn().Conn().Close()
}

// reset follows the loss of a connection, whose cause has probably ended the others too.
func (p *ownPool) reset() {
	p.pool.Reset()
	p.bookmarks.forget()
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
	case hasCode(err, classAuthorization):
		return nil, fmt.Errorf("pgstore: the server at %s refused the user or password: %w", p.address, err)
	case answered:
		return nil, fmt.Errorf("pgstore: the server at %s refused the connection: %w", p.address, err)
	case connecting:
		return nil, fmt.Errorf("pgstore: cannot reach the server at %s: %w", p.address, err)
	}
	return nil, fmt.Errorf("pgstore: waiting for a connection to %s: %w", p.address, err)
}
