package sqlitestore_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/sqlitestore"
)

// signUp reads and writes the program's table, and stores a job, in one transaction.
func signUp(ctx context.Context, s *sqlitestore.Store) error {
	tx, err := s.DB().BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // fails after Commit
	var n int
	if err := tx.QueryRow("SELECT count(*) FROM users").Scan(&n); err != nil {
		return err
	}
	if _, err := tx.Exec("INSERT INTO users VALUES (?)", n); err != nil {
		return err
	}
	view, err := s.In(sqlitestore.Tx(tx))
	if err != nil {
		return err
	}
	jobs := newJobs(1)
	jobs[0].State = done
	if err := view.Insert(ctx, jobs); err != nil {
		return err
	}
	return tx.Commit()
}

func TestProgramWritesBesideABusyStore(t *testing.T) {
	s := open(t, newPath(t))
	_, err := s.DB().Exec("CREATE TABLE users (n INTEGER UNIQUE); CREATE TABLE visits (n)")
	must(t, err)
	for range 2 {
		repeat(t, func(ctx context.Context) error { return s.Insert(ctx, newJobs(10)) })
	}
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range 10 {
				_, err := s.DB().Exec("INSERT INTO visits VALUES (1)")
				if err := errors.Join(err, signUp(t.Context(), s)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	wantCount(t, s, done, 40)
}

func TestWritersWaitUntilTheirContextEnds(t *testing.T) {
	path := newPath(t)
	holder, other := open(t, path), open(t, path)
	tx, err := holder.DB().Begin()
	must(t, err)
	for _, s := range []*sqlitestore.Store{holder, other} {
		for _, write := range []func(context.Context) error{
			func(ctx context.Context) error { return s.Insert(ctx, newJobs(1)) },
			func(ctx context.Context) error { return signUp(ctx, s) },
		} {
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
			if err := write(ctx); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("got %v, want the context's error", err)
			}
			cancel()
		}
		wantCount(t, s, store.Enqueued, 0) // readers never wait
	}
	inserted := make(chan error)
	go func() { inserted <- other.Insert(t.Context(), newJobs(1)) }()
	must(t, tx.Commit())
	must(t, <-inserted)
	wantCount(t, holder, store.Enqueued, 1)
}

func TestCloseEndsWaitsForATransaction(t *testing.T) {
	path := newPath(t)
	holder, other := open(t, path), open(t, path)
	tx, err := holder.DB().Begin()
	must(t, err)
	for _, s := range []*sqlitestore.Store{other, holder} {
		inserted := make(chan error)
		go func() { inserted <- s.Insert(t.Context(), newJobs(1)) }()
		must(t, s.Close())
		wantError(t, <-inserted, "closed")
	}
	must(t, tx.Rollback())
}

func TestCancelledTransactionGivesUpItsTurn(t *testing.T) {
	s := open(t, newPath(t))
	ctx, cancel := context.WithCancel(t.Context())
	_, err := s.DB().BeginTx(ctx, nil)
	must(t, err)
	cancel()
	must(t, s.Insert(t.Context(), newJobs(1)))
}
