package testserver_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/errand/errand/internal/dev/testserver"
)

func connect(t *testing.T, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func run(t *testing.T, url, sql string) {
	t.Helper()
	if _, err := connect(t, url).Exec(t.Context(), sql); err != nil {
		t.Fatal(err)
	}
}

func TestPostgres(t *testing.T) {
	pg := testserver.StartPostgres(t)
	run(t, pg.URL, "CREATE TABLE kept ()")

	t.Run("keeps its port and data", func(t *testing.T) {
		for _, end := range []func(){pg.Stop, pg.Kill} {
			conn := connect(t, pg.URL)
			end()
			if conn.Ping(t.Context()) == nil {
				t.Fatal("the server still answers")
			}
			pg.Start()
			run(t, pg.URL, "TABLE kept")
		}
	})

	t.Run("behind PgBouncer", func(t *testing.T) {
		run(t, testserver.StartPgBouncer(t, pg).URL, "TABLE kept")
	})

	t.Run("behind a proxy", func(t *testing.T) {
		proxy := testserver.StartProxy(t, pg.Addr)
		url := pg.Via(proxy.Addr).URL

		conn := connect(t, url)
		proxy.Cut()
		if conn.Ping(t.Context()) == nil {
			t.Error("a cut connection answered")
		}

		conn = connect(t, url)
		proxy.DropReplies()
		if _, err := conn.Exec(t.Context(), "CREATE TABLE unanswered ()"); err == nil {
			t.Error("a dropped reply arrived")
		}
		run(t, url, "TABLE unanswered")

		conn = connect(t, url)
		release := proxy.Hold()
		late := conn.PgConn().Exec(t.Context(), "CREATE TABLE late ()")
		_, early := connect(t, url).Exec(t.Context(), "TABLE late")
		release()
		if err := late.Close(); early == nil || err != nil {
			t.Errorf("the held request gave %v; before its release, its table gave %v", err, early)
		}

		conn = connect(t, url)
		proxy.Partition()
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		if err := conn.Ping(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("ping on a stalled connection: %v", err)
		}
		proxy.Heal()
		run(t, url, "TABLE kept")
	})
}
