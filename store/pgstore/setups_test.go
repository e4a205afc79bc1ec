package pgstore_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/pgstore"
)

// restrictedURL makes a role with only the documented rights on the store in a schema.
func restrictedURL(t *testing.T, pg testserver.Endpoint, schema string) string {
	execute(t, pg.URL, fmt.Sprintf(`CREATE ROLE %[1]s LOGIN PASSWORD 'secret';
		GRANT USAGE ON SCHEMA %[1]s TO %[1]s;
		GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA %[1]s TO %[1]s;
		GRANT USAGE ON ALL SEQUENCES IN SCHEMA %[1]s TO %[1]s`, schema))
	return fmt.Sprintf("postgres://%s:secret@%s/postgres?schema=%[1]s", schema, pg.Addr)
}

func wantNoWarning(t *testing.T, s store.Store) {
	t.Helper()
	if warnings, err := s.Check(t.Context()); err != nil || len(warnings) > 0 {
		t.Errorf("Check gave %q and %v", warnings, err)
	}
}

func TestPublicationOfAllTables(t *testing.T) {
	t.Parallel()
	pg := testserver.StartPostgres(t, "wal_level=logical")
	execute(t, pg.URL, "CREATE PUBLICATION everything FOR ALL TABLES")
	s, conn := open(t, pg.URL), connect(t, pg.URL)
	for table := range strings.FieldsSeq(queryOne[string](t, conn, "SELECT string_agg(tablename, ' ') FROM pg_publication_tables")) {
		execute(t, pg.URL, "DELETE FROM errand."+table+" WHERE false")
	}
	fill(t, s, 150, 1, mail.Kind)
	wantCount(t, s, store.Enqueued, 150)
	await(t, conn, "SELECT count(*) = 1 FROM errand.errand_counts")
	wantNoWarning(t, s)
}

func TestStatementTimeoutIsNoConflict(t *testing.T) {
	t.Parallel()
	pg, schema := testserver.SharedPostgres(t), testserver.NewSchema()
	s := open(t, pg.URL, pgstore.Schema(schema))
	execute(t, pg.URL, `SET search_path = `+schema+`;
		CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(60); RETURN NULL; END $$;
		CREATE TRIGGER slow AFTER INSERT ON errand_records EXECUTE FUNCTION dawdle()`)
	change := store.Change{PutRecords: []store.Record{{Key: "k"}}}
	const impatient = "&statement_timeout=500"

	wantError(t, open(t, pg.URL+impatient, pgstore.Schema(schema)).Commit(t.Context(), change), "statement timeout")
	tx, err := connect(t, pg.URL+impatient).Begin(t.Context())
	must(t, err)
	view, err := s.In(pgstore.Tx(tx))
	must(t, err)
	wantError(t, view.Commit(t.Context(), change), "statement timeout")
	must(t, tx.Rollback(t.Context()))

	// This is how a lock timeout looks when it falls between two waits.
	execute(t, pg.URL, `CREATE OR REPLACE FUNCTION `+schema+`.dawdle() RETURNS trigger LANGUAGE plpgsql
		AS $$ BEGIN PERFORM pg_sleep(0.05); RAISE query_canceled; END $$`)
	for _, setting := range []string{"", "&statement_timeout=1min"} {
		if err := open(t, pg.URL+setting, pgstore.Schema(schema)).Commit(t.Context(), change); !errors.Is(err, store.ErrConflict) {
			t.Errorf("a late lock timeout gave %v", err)
		}
	}
}

func TestOfSeveralHostsTheWritableOneIsTaken(t *testing.T) {
	t.Parallel()
	primary := testserver.StartPostgres(t)
	must(t, open(t, primary.URL).Close())
	standby := testserver.StartStandby(t, primary)
	url := primary.Via(standby.Addr + "," + primary.Addr).URL
	s := open(t, url)
	fill(t, s, 1, 1, mail.Kind)
	wantWarning(t, open(t, url+"&target_session_attrs=any"), "read-only")

	await(t, connect(t, standby.URL), "SELECT count(*) = 1 FROM errand.errand_jobs")
	primary.Stop()
	wantError(t, s.Insert(t.Context(), []store.Job{newJob(mail)}), "read only")
	execute(t, standby.URL, "SELECT pg_promote()")
	fill(t, s, 1, 1, mail.Kind)
	wantCount(t, s, store.Enqueued, 2)
}

func TestCheckAdmitsWhatItsRoleCannotSee(t *testing.T) {
	t.Parallel()
	pg, schema := testserver.StartPostgres(t), testserver.NewSchema()
	open(t, pg.URL, pgstore.Schema(schema))
	s := open(t, restrictedURL(t, pg.Endpoint, schema))
	wantNoWarning(t, s)

	holdSnapshot(t, pg.URL)
	wantWarning(t, s, "cannot see the age of the open transaction of process")
	execute(t, pg.URL, "GRANT pg_read_all_stats TO "+schema)
	wantNoWarning(t, s) // it is young
}

// A logTap passes on the lines of a log.
type logTap chan string

func (l logTap) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

// await does something again and again, until a line says all that is wanted.
func (l logTap) await(t *testing.T, do func(), says ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for tick := time.Tick(10 * time.Millisecond); ; {
		select {
		case line := <-l:
			if strings.Contains(line, says[0]) && strings.Contains(line, says[1]) {
				return
			}
		case <-tick:
			do()
		case <-ctx.Done():
			t.Fatalf("no line said %q", says)
		}
	}
}

func TestFailingUpkeepIsLoggedAndChecked(t *testing.T) {
	log := make(logTap, 1000)
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(log, nil)))
	pg, schema := testserver.StartPostgres(t), testserver.NewSchema()
	must(t, open(t, pg.URL, pgstore.Schema(schema)).Close())
	url := restrictedURL(t, pg.Endpoint, schema)
	s := open(t, url)

	execute(t, pg.URL, "REVOKE EXECUTE ON FUNCTION pg_notify, "+schema+".errand_fold_counts FROM PUBLIC")
	fill(t, s, 150, 1, mail.Kind)
	poll := func() { wantCount(t, s, store.Enqueued, 150) }
	log.await(t, poll, "keeps failing", "permission denied for function errand_fold_counts")
	log.await(t, func() { s.Notify(store.Hint{Topic: store.Work}) }, "keeps failing", "permission denied for function pg_notify")
	doctor := open(t, url)
	wantWarning(t, doctor, "permission denied for function errand_fold_counts")
	wantWarning(t, doctor, "may not call pg_notify")

	execute(t, pg.URL, "GRANT EXECUTE ON FUNCTION "+schema+".errand_fold_counts TO PUBLIC")
	log.await(t, poll, "works again", "errand_counts")

	execute(t, pg.URL, "ALTER ROLE "+schema+" NOLOGIN; SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE usename = '"+schema+"'")
	defer s.Watch(func(store.Hint) {})()
	log.await(t, func() {}, "listening for", "not permitted to log in")
}
