package sqlitedb

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"testing"
	"testing/synctest"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/store"
)

func begin(t *testing.T, db *sql.DB, s *Store) (*sql.Tx, store.Store) {
	t.Helper()
	tx, err := db.Begin()
	must(t, err)
	view, err := s.In(Tx(tx))
	must(t, err)
	return tx, view
}

func TestViewEndsWithItsTransaction(t *testing.T) {
	db := newPool(t, newPath(t), 1)
	s := open(t, db)
	defer s.Watch(func(store.Hint) { t.Error("a view passed on a hint") })()
	for want, end := range []func(*sql.Tx) error{(*sql.Tx).Rollback, (*sql.Tx).Commit} {
		tx, view := begin(t, db, s)
		must(t, view.Insert(t.Context(), newJobs(1)))
		view.Notify(store.Hint{Topic: store.Work})
		wantJobs(t, view, 1)
		must(t, end(tx))
		wantJobs(t, s, want)
		if err := view.Insert(t.Context(), newJobs(1)); !errors.Is(err, sql.ErrTxDone) {
			t.Fatalf("after the transaction: %v", err)
		}
	}
}

func TestFailedWritesLeaveTheTransactionUsable(t *testing.T) {
	db := newPool(t, newPath(t), 1)
	s := open(t, db)
	tx, view := begin(t, db, s)
	taken := newJobs(1)
	must(t, view.Insert(t.Context(), taken))
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := view.Insert(cancelled, newJobs(1)); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	var wg sync.WaitGroup
	for range 8 {
		view, err := s.In(Tx(tx))
		must(t, err)
		wg.Go(func() {
			if err := view.Commit(t.Context(), store.Change{PutJobs: append(newJobs(70), taken...)}); !errors.Is(err, store.ErrConflict) {
				t.Errorf("got %v, want a conflict", err)
			}
			if err := view.Insert(t.Context(), newJobs(1)); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	must(t, tx.Commit())
	wantJobs(t, s, 9)
}

func TestTransactionOfAnotherPoolOnTheSameFile(t *testing.T) {
	path := newPath(t)
	s := open(t, newPool(t, path, 0))
	tx, view := begin(t, newPool(t, path, 0), s)
	must(t, view.Insert(t.Context(), newJobs(1)))
	must(t, tx.Commit())
	wantJobs(t, s, 1)
}

func TestTransactionOfAnotherDatabase(t *testing.T) {
	for _, dsn := range []func(*testing.T) string{newPath, func(*testing.T) string { return ":memory:" }} {
		s := open(t, newPool(t, dsn(t), 1))
		for _, hasStore := range []bool{false, true} {
			other := newPool(t, dsn(t), 1)
			if hasStore {
				open(t, other)
			}
			tx, view := begin(t, other, s)
			wantError(t, view.Insert(t.Context(), newJobs(1)), "another database")
			run(t, tx, "CREATE TABLE users (name)")
			must(t, tx.Commit())
		}
		_, err := s.In(store.CallerTx{Handle: "text"})
		wantError(t, err, "another database")
		_, err = s.In(Tx(nil))
		wantError(t, err, "nil")
		wantJobs(t, s, 0)
	}
}

func TestTransactionOfPostgres(t *testing.T) {
	other, err := sql.Open("pgx", testserver.StartPostgres(t).URL)
	must(t, err)
	defer other.Close()
	tx, view := begin(t, other, open(t, newPool(t, newPath(t), 1)))
	wantError(t, view.Insert(t.Context(), newJobs(1)), "another database")
	run(t, tx, "CREATE TABLE users (name text)")
	must(t, tx.Commit())
}

func TestDeferredTransactions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newPool(t, newPath(t)+wal, 0)
		s := open(t, db)
		stale, staleView := begin(t, db, s)
		wantAnswer(t, stale, "SELECT count(*) FROM errand_jobs", "0")

		first, firstView := begin(t, db, s)
		wantJobs(t, firstView, 0) // even a read takes the lock
		second, secondView := begin(t, db, s)
		inserted := make(chan error, 1)
		go func() { inserted <- secondView.Insert(t.Context(), newJobs(1)) }()
		synctest.Wait()
		if len(inserted) > 0 {
			t.Fatalf("the second writer did not wait: %v", <-inserted)
		}
		must(t, first.Commit())
		must(t, <-inserted)
		must(t, second.Commit())

		wantError(t, staleView.Insert(t.Context(), newJobs(1)), "BEGIN IMMEDIATE")
		must(t, stale.Commit())
		wantJobs(t, s, 1)
	})
}
