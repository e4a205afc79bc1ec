package pgstore_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/pgstore"
	"github.com/errand/errand/store/storetest"
)

func TestContract(t *testing.T) {
	t.Parallel()
	pg := testserver.SharedPostgres(t)
	storetest.Run(t, func(t *testing.T) store.Store { return open(t, pg.StoreURL()) })
}

func TestContractThroughPgBouncerWithOddDefaults(t *testing.T) {
	t.Parallel()
	pg := testserver.StartPostgres(t, "default_transaction_isolation=serializable", "synchronous_commit=off", "search_path=")
	bouncer := testserver.StartPgBouncer(t, pg)
	storetest.Run(t, func(t *testing.T) store.Store { return open(t, bouncer.StoreURL()) })
}

func TestOpenSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	pg := testserver.StartPostgres(t)
	silent := testserver.StartProxy(t, pg.Addr)
	silent.Partition()
	refuse := func(url, says string) {
		t.Helper()
		_, err := pgstore.Open(t.Context(), url)
		wantError(t, err, says)
		if text := err.Error(); strings.Contains(text, "hunter") || strings.Contains(text, pg.Password) {
			t.Errorf("the error shows a password: %v", err)
		}
	}
	refuse("", "URL is empty")
	refuse("postgres://errand:hunter2@127.0.0.1:port/postgres", "bad URL: invalid port")
	refuse("postgres://errand:hunter%zz@"+pg.Addr+"/postgres", "bad URL")
	refuse("postgres://errand:a@hunter@"+pg.Addr+"/postgres", "percent-encoded")
	refuse("postgres://errand:a@hunter,x@"+pg.Addr+"/postgres", "percent-encoded")
	refuse("postgres://errand:a@hunter?x=y@"+pg.Addr+"/postgres", "percent-encoded")
	refuse("postgres://errand:12/hunter@"+pg.Addr+"/postgres", "percent-encoded")
	refuse("host=127.0.0.1 password=two hunter", "bad URL")
	refuse(pg.URL+"&sslmode=maybe", "sslmode")
	refuse(pg.URL+"&schema=it's", "schema name")
	refuse(strings.Replace(pg.URL, pg.Password, "hunter2", 1), "refused the user or password")
	refuse(strings.Replace(pg.URL, "/postgres?", "/shop?", 1), `database "shop" does not exist`)
	refuse(pg.Via(silent.Addr).URL+"&connect_timeout=1", "cannot reach the server at "+silent.Addr)

	if name, want := open(t, pg.URL).Traits().Name, "postgres://"+pg.Addr+"/postgres?schema=errand"; name != want {
		t.Errorf("the store's name is %q; want %q", name, want)
	}
	pg.Stop()
	refuse(pg.URL, "cannot reach the server at "+pg.Addr)
}

func TestSchemasAreSeparateStores(t *testing.T) {
	pg := testserver.SharedPostgres(t)
	url, other := pg.StoreURL(), "Über-"+testserver.NewSchema()
	_, err := pgstore.Open(t.Context(), url, pgstore.MustExist())
	wantError(t, err, "there is no store")

	fill(t, open(t, url), 1, 1, mail.Kind)
	fill(t, open(t, url, pgstore.Schema(other)), 2, 2, mail.Kind)
	wantCount(t, open(t, url, pgstore.MustExist()), store.Enqueued, 1)
	wantCount(t, open(t, pg.URL, pgstore.Schema(other), pgstore.MustExist()), store.Enqueued, 2)
}

func TestManyOpenAtOnce(t *testing.T) {
	url := testserver.SharedPostgres(t).StoreURL()
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			s, err := pgstore.Open(t.Context(), url)
			if err == nil {
				defer s.Close()
				err = s.Insert(t.Context(), []store.Job{newJob(mail)})
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	wantCount(t, open(t, url), store.Enqueued, 8)
}

func TestRoleThatCannotCreate(t *testing.T) {
	pg, name := testserver.SharedPostgres(t), testserver.NewSchema()
	execute(t, pg.URL, fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD 'secret'", name))
	url := fmt.Sprintf("postgres://%s:secret@%s/postgres?schema=%[1]s", name, pg.Addr)
	_, err := pgstore.Open(t.Context(), url)
	wantError(t, err, "errand migrate")

	script, err := pgstore.MigrationSQL(name)
	must(t, err)
	execute(t, pg.URL, script)
	execute(t, pg.URL, script)
	_, err = pgstore.Open(t.Context(), url)
	wantError(t, err, "grant this role USAGE")

	execute(t, pg.URL, fmt.Sprintf("GRANT USAGE ON SCHEMA %[1]s TO %[1]s; GRANT SELECT ON ALL TABLES IN SCHEMA %[1]s TO %[1]s", name))
	s := open(t, url)
	wantWarning(t, s, "lacks INSERT, UPDATE, DELETE")
	wantWarning(t, s, "lacks USAGE on the sequence")

	execute(t, pg.URL, fmt.Sprintf(`GRANT INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA %[1]s TO %[1]s;
		GRANT USAGE ON ALL SEQUENCES IN SCHEMA %[1]s TO %[1]s`, name))
	fill(t, s, 2, 2, mail.Kind)
	claimed := claim(t, s, 2, mail.Kind)
	must(t, s.Commit(t.Context(), store.Change{PutJobs: finished(claimed[:1]), DeleteJobs: claimed[1:], PutRecords: []store.Record{{Key: "k"}}}))
	wantCount(t, s, store.FirstEnded, 1)
}

func TestRoleThatOwnsOnlyItsSchema(t *testing.T) {
	pg, name := testserver.SharedPostgres(t), testserver.NewSchema()
	execute(t, pg.URL, fmt.Sprintf("CREATE ROLE %[1]s LOGIN PASSWORD 'secret'; CREATE SCHEMA AUTHORIZATION %[1]s", name))
	s := open(t, fmt.Sprintf("postgres://%s:secret@%s/postgres?schema=%[1]s", name, pg.Addr))
	fill(t, s, 1, 1, mail.Kind)
	wantCount(t, s, store.Enqueued, 1)
}

func TestNewerFormats(t *testing.T) {
	pg, schema := testserver.SharedPostgres(t), testserver.NewSchema()
	open(t, pg.URL, pgstore.Schema(schema))
	execute(t, pg.URL, "UPDATE "+schema+".errand_format SET version = 7")
	open(t, pg.URL, pgstore.Schema(schema))

	execute(t, pg.URL, "UPDATE "+schema+".errand_format SET oldest_reader = 7")
	_, err := pgstore.Open(t.Context(), pg.URL, pgstore.Schema(schema))
	wantError(t, err, schema+" to format 7")
}

func TestProgramsPoolCannotStarveTheStore(t *testing.T) {
	config, err := pgxpool.ParseConfig(testserver.SharedPostgres(t).URL + "&pool_max_conns=1")
	must(t, err)
	var greeted atomic.Int32
	config.AfterConnect = func(context.Context, *pgx.Conn) error {
		greeted.Add(1)
		return nil
	}
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	must(t, err)
	defer pool.Close()
	held, err := pool.Acquire(t.Context())
	must(t, err)
	defer held.Release()

	s, err := pgstore.OpenPool(t.Context(), pool, pgstore.Schema(testserver.NewSchema()))
	must(t, err)
	fill(t, s, 1, 1, mail.Kind)
	must(t, s.Commit(t.Context(), store.Change{PutJobs: finished(claim(t, s, 1, mail.Kind))}))
	wantCount(t, s, store.FirstEnded, 1)
	if greeted.Load() < 2 {
		t.Error("the store's connection skipped the pool's hook")
	}
	must(t, s.Close())
	must(t, held.Ping(t.Context()))
}

func TestCommitsAreSynchronous(t *testing.T) {
	pg, schema := testserver.SharedPostgres(t), testserver.NewSchema()
	s := open(t, pg.URL+"&synchronous_commit=off", pgstore.Schema(schema))
	execute(t, pg.URL, `SET search_path = `+schema+`;
		CREATE TABLE seen (setting text);
		CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT
			AS $$ BEGIN INSERT INTO seen VALUES (current_setting('synchronous_commit')); RETURN NULL; END $$;
		CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT OR UPDATE ON errand_jobs INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION see();
		CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON errand_records INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION see()`)

	fill(t, s, 1, 1, mail.Kind)
	_, _, err := s.Exchange(t.Context(), store.Exchange{Put: finished(claim(t, s, 1, mail.Kind))})
	must(t, err)
	must(t, s.Commit(t.Context(), store.Change{PutRecords: []store.Record{{Key: "k"}}}))
	if got := queryOne[string](t, connect(t, pg.URL), "SELECT string_agg(setting, ' ') FROM "+schema+".seen"); got != "on on on on" {
		t.Errorf("synchronous_commit at the four commits: %s", got)
	}
}

func wantWarning(t *testing.T, s store.Store, says string) {
	t.Helper()
	warnings, err := s.Check(t.Context())
	must(t, err)
	if !slices.ContainsFunc(warnings, func(w string) bool { return strings.Contains(w, says) }) {
		t.Errorf("no warning says %q: %q", says, warnings)
	}
}

func TestCheck(t *testing.T) {
	t.Parallel()
	wantNoWarning(t, open(t, testserver.SharedPostgres(t).StoreURL()))

	pg := testserver.StartPostgres(t, "fsync=off", "autovacuum=off")
	s := open(t, pg.URL)
	wantWarning(t, s, "fsync = off")
	wantWarning(t, s, "autovacuum = off")
	execute(t, pg.URL, "ALTER TABLE errand.errand_labels SET UNLOGGED")
	wantWarning(t, s, "errand_labels is unlogged")

	holdSnapshot(t, pg.URL)
	if warnings, err := pgstore.CheckWithAge(s, t.Context(), "0"); !strings.Contains(strings.Join(warnings, "\n"), "is old") {
		t.Errorf("with an old transaction: %q, %v", warnings, err)
	}

	readOnly := open(t, pg.URL+"&default_transaction_read_only=on")
	wantWarning(t, readOnly, "read-only")
	wantError(t, readOnly.Insert(t.Context(), []store.Job{newJob(mail)}), "read-only")
	wantCount(t, readOnly, store.Enqueued, 0)
}
