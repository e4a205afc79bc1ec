package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"

	"github.com/errand/errand/internal/dev/testserver"
)

// A backend is a type of store.
type backend string

const (
	onSQLite   backend = "sqlite"
	onPostgres backend = "postgres"
	onRedis    backend = "redis"
	inMemory   backend = "memory"
)

var (
	durableStores = []backend{onSQLite, onPostgres, onRedis}
	allStores     = []backend{onSQLite, onPostgres, onRedis, inMemory}
)

func storeNames() string { return strings.Trim(fmt.Sprint(allStores), "[]") }

// storeURL returns the URL of the trial's store. It starts out empty and is gone
// after the trial, so that no run leaves upkeep for the next.
func (t *trial) storeURL() string {
	if t.url == "" {
		t.url = t.freshStore()
	}
	return t.url
}

func (t *trial) freshStore() string {
	switch t.store {
	case onSQLite:
		return filepath.Join(t.tempDir(), "jobs.db")
	case onPostgres:
		return t.freshDatabase()
	case onRedis:
		return t.freshRedis()
	}
	return "memory:"
}

func (s *scope) tempDir() string {
	dir, err := os.MkdirTemp("", "errand-bench-")
	s.must(err)
	s.Cleanup(func() { s.must(os.RemoveAll(dir)) })
	return dir
}

func (t *trial) freshDatabase() string {
	r := t.runner
	if r.postgres == nil {
		r.postgres = testserver.StartPostgres(&r.servers, "fsync=on", "synchronous_commit=on", "max_connections=600")
	}
	admin := t.connect(r.postgres.URL)
	var settings string
	t.must(admin.QueryRow(t.ctx, `SELECT 'PostgreSQL ' || current_setting('server_version') || ': ' ||
		string_agg(name || '=' || current_setting(name), ', ' ORDER BY name) FROM pg_settings
		WHERE name IN ('fsync', 'synchronous_commit', 'full_page_writes', 'autovacuum', 'shared_buffers')`).Scan(&settings))
	r.settings[onPostgres] = settings

	exec := func(statements string) {
		_, err := admin.Exec(context.Background(), statements)
		t.must(err)
	}
	exec("CHECKPOINT") // so that none falls due in the timed part
	t.Cleanup(func() { exec("DROP SCHEMA IF EXISTS errand, graphile_worker, public CASCADE; CREATE SCHEMA public") })
	return r.postgres.URL
}

func (t *trial) connect(url string) *pgx.Conn {
	conn, err := pgx.Connect(t.ctx, url)
	t.must(err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func (t *trial) freshRedis() string {
	url := testserver.StartRedis(t).URL
	client := t.redisClient(url)
	t.redis = client
	info, err := client.InfoMap(t.ctx, "server").Result()
	t.must(err)
	config, err := client.ConfigGet(t.ctx, "append*").Result()
	t.must(err)
	t.runner.settings[onRedis] = fmt.Sprintf("Redis %s: appendonly=%s, appendfsync=%s",
		info["Server"]["redis_version"], config["appendonly"], config["appendfsync"])
	return url
}

// settle has Redis rewrite its append-only file, so that a rewrite which the
// set-up brought near does not fall in the timed part. Later ones still do.
func (t *trial) settle() {
	if t.redis == nil {
		return
	}
	rewritten := func() bool {
		info, err := t.redis.InfoMap(t.ctx, "persistence").Result()
		t.must(err)
		return info["Persistence"]["aof_rewrite_in_progress"] == "0" && info["Persistence"]["aof_rewrite_scheduled"] == "0"
	}
	t.until(rewritten)
	if err := t.redis.BgRewriteAOF(t.ctx).Err(); !redis.HasErrorPrefix(err, "Background append only file rewriting already") {
		t.must(err)
	}
	t.until(rewritten)
}

func (t *trial) redisClient(url string) *redis.Client {
	opts, err := redis.ParseURL(url)
	t.must(err)
	client := redis.NewClient(opts)
	t.Cleanup(func() { _ = client.Close() })
	return client
}
