//go:build unix

package main

import (
	"context"
	"database/sql"
	"net/url"
	"path/filepath"
	"time"

	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/store/sqlitestore"
)

var storeNames = []string{"sqlite", "postgres", "redis"}

// backend is a throwaway store. It has either a server or a file.
type backend struct {
	url    string
	server interface {
		Start()
		Stop()
		Kill()
	}
	file *sql.DB
}

func startBackend(ctx context.Context, tb testserver.TB, name, dir string) backend {
	switch name {
	case "postgres":
		// A shutdown waits this long for a connection that stalled before it logged in.
		pg := testserver.StartPostgres(tb, "authentication_timeout=5s")
		return backend{url: pg.StoreURL(), server: pg}
	case "redis":
		redis := testserver.StartRedis(tb, "appendfsync=always")
		return backend{url: redis.StoreURL(), server: redis}
	}
	path := filepath.Join(dir, "errand.db")
	s, err := sqlitestore.Open(ctx, path)
	must(tb, err)
	tb.Cleanup(func() { _ = s.Close() })
	return backend{url: "sqlite:" + path, file: s.DB()}
}

// route returns a URL for one node, and the proxy that it leads through, if any.
func (b backend) route(tb testserver.TB) (string, *testserver.Proxy) {
	if b.server == nil {
		return b.url, nil
	}
	u, err := url.Parse(b.url)
	must(tb, err)
	proxy := testserver.StartProxy(tb, u.Host)
	u.Host = proxy.Addr
	return u.String(), proxy
}

// takeAway begins an outage, of a sort that outages lists.
func (b backend) takeAway(ctx context.Context, how faultSort) (bringBack func(), err error) {
	switch how {
	case storeRestart:
		b.server.Stop()
	case storeKill:
		b.server.Kill()
	default:
		tx, err := b.file.BeginTx(ctx, nil)
		return func() { _ = tx.Rollback() }, err // The transaction wrote nothing.
	}
	return b.server.Start, nil
}

// outages returns the sorts of outage that the store can have, the hardest first.
func (b backend) outages() []faultSort {
	if b.server == nil {
		return []faultSort{storeLock}
	}
	return []faultSort{storeKill, storeRestart}
}

// locked reports whether the file's write lock stays taken for d.
func (b backend) locked(ctx context.Context, d time.Duration) bool {
	if b.file == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	unlock, err := b.takeAway(ctx, storeLock)
	if err == nil {
		unlock()
	}
	return err != nil
}
