package pgstore_test

import (
	"database/sql"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/lib/pq"

	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/pgstore"
	"github.com/errand/errand/store/storetest"
)

// transaction is a program's transaction, whatever its driver.
type transaction struct {
	handle           any
	exec             func(sql string) error
	commit, rollback func() error
}

type driver func(t *testing.T, url string) transaction

func nativeTx(t *testing.T, url string) transaction {
	ctx := t.Context()
	tx, err := connect(t, url).Begin(ctx)
	must(t, err)
	return transaction{
		handle:   tx,
		exec:     func(sql string) error { _, err := tx.Exec(ctx, sql); return err },
		commit:   func() error { return tx.Commit(ctx) },
		rollback: func() error { return tx.Rollback(ctx) },
	}
}

func sqlTx(name string) driver {
	return func(t *testing.T, url string) transaction {
		db, err := sql.Open(name, url)
		must(t, err)
		t.Cleanup(func() { _ = db.Close() })
		tx, err := db.BeginTx(t.Context(), nil)
		must(t, err)
		return transaction{tx, func(sql string) error { _, err := tx.Exec(sql); return err }, tx.Commit, tx.Rollback}
	}
}

func eachDriver(t *testing.T, test func(t *testing.T, begin driver)) {
	for name, begin := range map[string]driver{"pgx": nativeTx, "stdlib": sqlTx("pgx"), "pq": sqlTx("postgres")} {
		t.Run(name, func(t *testing.T) { test(t, begin) })
	}
}

func in(t *testing.T, s store.Store, tx transaction) store.Store {
	t.Helper()
	view, err := s.In(pgstore.Tx(tx.handle))
	must(t, err)
	return view
}

func wantConflict(t *testing.T, s store.Store, c store.Change) {
	t.Helper()
	if err := s.Commit(t.Context(), c); !errors.Is(err, store.ErrConflict) {
		t.Fatalf("Commit returned %v; want a conflict", err)
	}
}

func TestEnqueueInTransaction(t *testing.T) {
	pg := testserver.SharedPostgres(t)
	bouncer := testserver.StartPgBouncer(t, pg)
	eachDriver(t, func(t *testing.T, begin driver) {
		s := open(t, pg.StoreURL())
		undone := begin(t, pg.URL)
		fill(t, in(t, s, undone), 3, 3, mail.Kind)
		late := begin(t, bouncer.URL)
		fill(t, in(t, s, late), 1, 1, mail.Kind)
		if now, err := in(t, s, late).Now(t.Context()); err != nil || now == 0 {
			t.Errorf("Now returned %d, %v", now, err)
		}

		// Two open transactions in the lane stall nobody, and the claims move past their jobs.
		fill(t, s, 600, 1, mail.Kind)
		drain(t, s, 100, mail.Kind)
		wantCount(t, s, store.FirstEnded, 600)
		wantCount(t, s, store.Enqueued, 0)

		must(t, undone.rollback())
		must(t, late.commit())
		wantCount(t, s, store.Enqueued, 1)
		if claimed := claim(t, s, 10, mail.Kind); len(claimed) != 1 {
			t.Errorf("claimed %d jobs after the late commit; want 1", len(claimed))
		}
	})
}

func TestViewKeepsEveryByte(t *testing.T) {
	pg := testserver.SharedPostgres(t)
	eachDriver(t, func(t *testing.T, begin driver) {
		s, tx := open(t, pg.StoreURL()), begin(t, pg.URL)
		view := in(t, s, tx)
		const odd = "\x00\xff\"\\'{,} $1"
		job := newJob(store.Lane{Queue: "NULL", Kind: `"é\, {x}'`})
		job.Labels, job.Priority, job.Args, job.Meta = []string{" a ", `b"\`}, -5, []byte(odd), []byte("NULL")
		must(t, view.Commit(t.Context(), store.Change{
			PutJobs: []store.Job{job}, PutRecords: []store.Record{{Key: odd, Value: []byte(odd), Due: 7}, {Key: "empty"}},
		}))
		job.Version, job.Was = 1, job.State

		for _, reader := range []store.Store{view, s} {
			jobs, err := reader.JobsByID(t.Context(), []store.ID{job.ID}, true, 0)
			if err != nil || !reflect.DeepEqual(jobs, []store.Job{job}) {
				t.Errorf("JobsByID = %+v, %v; want %+v", jobs, err, job)
			}
			for _, l := range []storetest.Listing{storetest.JobsByLabel(" a ", store.Filter{}), storetest.Jobs(store.Filter{Kinds: []string{job.Kind}})} {
				jobs, _, err := l.Read(t.Context(), reader, store.Page{WithArgs: true, Limit: 5})
				if err != nil || !reflect.DeepEqual(jobs, []store.Job{job}) {
					t.Errorf("%s = %+v, %v; want %+v", l.Name, jobs, err, job)
				}
			}
			scanned, err := reader.Scan(t.Context(), "", "z", 5)
			must(t, err)
			read, err := reader.Records(t.Context(), []string{odd, "empty"})
			must(t, err)
			if !reflect.DeepEqual(scanned, read) || string(read[0].Value) != odd || read[0].Due != 7 || len(read[1].Value) > 0 {
				t.Errorf("scanned %+v and read %+v", scanned, read)
			}
			if reader == view {
				must(t, tx.commit())
			}
		}
		if _, err := view.Now(t.Context()); err == nil {
			t.Error("a view outlived its transaction")
		}
	})
}

func TestConflictLeavesTransactionUsable(t *testing.T) {
	pg := testserver.SharedPostgres(t)
	eachDriver(t, func(t *testing.T, begin driver) {
		s := open(t, pg.StoreURL())
		for i, level := range []string{"READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"} {
			fill(t, s, 3, 3, mail.Kind)
			jobs := finished(claim(t, s, 3, mail.Kind))
			stale, locked, free := jobs[:1], jobs[1:2], jobs[2:]
			tx, holder := begin(t, pg.URL), begin(t, pg.URL)
			must(t, tx.exec("SET TRANSACTION ISOLATION LEVEL "+level+"; SELECT 1"))
			taken := store.Change{PutRecords: []store.Record{{Key: level}}}
			must(t, s.Commit(t.Context(), store.Change{PutJobs: stale, PutRecords: taken.PutRecords}))
			must(t, in(t, s, holder).Commit(t.Context(), store.Change{CheckJobs: locked}))

			view := in(t, s, tx)
			wantConflict(t, view, store.Change{PutJobs: slices.Concat(free, stale)})
			wantConflict(t, view, store.Change{PutJobs: slices.Concat(free, locked)})
			wantConflict(t, view, taken)
			must(t, view.Commit(t.Context(), store.Change{PutJobs: free}))
			must(t, tx.exec("DO $$ BEGIN ASSERT current_setting('lock_timeout') = '0' AND current_setting('enable_seqscan') = 'on'; END $$"))
			must(t, tx.commit())
			must(t, holder.rollback())
			wantCount(t, s, store.FirstEnded, 2*(i+1))
		}
	})
}

func TestRowsThatATransactionHolds(t *testing.T) {
	pg := testserver.SharedPostgres(t)
	s, tx := open(t, pg.StoreURL()), nativeTx(t, pg.URL)
	fill(t, s, 2, 2, mail.Kind)
	jobs := finished(claim(t, s, 2, mail.Kind))
	fill(t, s, 30, 30, kinds(2)...)
	waiting, _, err := s.Jobs(t.Context(), store.Filter{States: []store.State{store.Enqueued}, Order: store.Oldest}, store.Page{Limit: 30})
	must(t, err)
	absent := []store.Record{{Key: "new"}, {Key: "absent"}}
	must(t, in(t, s, tx).Commit(t.Context(), store.Change{
		PutJobs: jobs[:1], CheckJobs: waiting[:28], PutRecords: absent[:1], CheckRecords: absent[1:],
	}))

	refused, claimed, err := s.Exchange(t.Context(), exchange(jobs, 1, kinds(2)...))
	must(t, err)
	if !slices.Equal(refused, ids(jobs[:1])) || !slices.Equal(ids(claimed), ids(waiting[28:29])) {
		t.Errorf("refused %x and claimed %x", refused, ids(claimed))
	}
	wantConflict(t, s, store.Change{DeleteJobs: jobs[:1]})
	wantConflict(t, s, store.Change{PutRecords: absent[:1]})
	wantConflict(t, s, store.Change{PutRecords: absent[1:]})

	must(t, tx.rollback())
	must(t, s.Commit(t.Context(), store.Change{PutJobs: jobs[:1], PutRecords: absent}))
	wantCount(t, s, store.FirstEnded, 2)
	if got := ids(claim(t, s, 28, kinds(2)...)); !slices.Equal(got, ids(waiting[:28])) {
		t.Errorf("after the rollback, claimed %x", got)
	}
}

func TestTransactionOfAnotherDatabase(t *testing.T) {
	pg, other := testserver.SharedPostgres(t), testserver.NewSchema()
	execute(t, pg.URL, "CREATE DATABASE "+other)
	otherURL := strings.Replace(pg.URL, "/postgres?", "/"+other+"?", 1)
	eachDriver(t, func(t *testing.T, begin driver) {
		schema := pgstore.Schema(testserver.NewSchema())
		s := open(t, pg.URL, schema)
		refuse := func() {
			tx := begin(t, otherURL)
			wantError(t, in(t, s, tx).Insert(t.Context(), []store.Job{newJob(mail)}), "another database")
			must(t, tx.exec("SELECT 1"))
			must(t, tx.commit())
		}
		refuse()
		twin := open(t, otherURL, schema)
		refuse()
		wantCount(t, twin, store.Enqueued, 0)
	})

	s := open(t, pg.StoreURL())
	for _, notTx := range []any{nil, (*sql.Tx)(nil), connect(t, pg.URL)} {
		_, err := s.In(pgstore.Tx(notTx))
		wantError(t, err, "transaction")
	}
}
