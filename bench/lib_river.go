package main

import (
	"context"
	"database/sql"
	"log/slog"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
	_ "modernc.org/sqlite"
)

const (
	riverPoolSize = 16
	// River's index on the state serves this.
	riverUnfinished = `SELECT count(*) FROM river_job
		WHERE state IN ('available', 'pending', 'retryable', 'running', 'scheduled')`
)

var riverLogger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))

// Kind makes args a River job.
func (args) Kind() string { return kindName }

type riverLibrary[Tx any] struct {
	t            *trial
	driver       riverdriver.Driver[Tx]
	pollInterval time.Duration     // 0 for River's default
	client       *river.Client[Tx] // the server's, once there is one
}

// riverPolling opens River with a FetchPollInterval; 0 is its default.
func riverPolling(interval time.Duration) opener {
	return func(t *trial) library {
		if t.store == onSQLite {
			return openRiver(t, riverOnSQLite(t), interval)
		}
		return openRiver(t, riverOnPostgres(t), interval)
	}
}

func riverOnSQLite(t *trial) riverdriver.Driver[*sql.Tx] {
	db, err := sql.Open("sqlite", "file:"+t.freshURL()+"?_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)")
	t.must(err)
	t.Cleanup(func() { t.must(db.Close()) })
	db.SetMaxOpenConns(1)
	var version, journal string
	var synchronous int
	t.must(db.QueryRowContext(t.ctx, `SELECT sqlite_version(), journal_mode, synchronous
		FROM pragma_journal_mode, pragma_synchronous`).Scan(&version, &journal, &synchronous))
	if journal != "wal" || synchronous != 2 {
		t.Fatalf("SQLite has journal_mode=%s and synchronous=%d, want wal and 2", journal, synchronous)
	}
	t.runner.settings[onSQLite] = "SQLite " + version + ": WAL, synchronous=FULL"
	return riversqlite.New(db)
}

func riverOnPostgres(t *trial) riverdriver.Driver[pgx.Tx] {
	config, err := pgxpool.ParseConfig(t.freshURL())
	t.must(err)
	config.MinConns, config.MaxConns = riverPoolSize, riverPoolSize
	pool, err := pgxpool.NewWithConfig(t.ctx, config)
	t.must(err)
	t.Cleanup(pool.Close)
	t.until(func() bool { return pool.Stat().IdleConns() == riverPoolSize }) // signing in is not timed
	return riverpgxv5.New(pool)
}

func openRiver[Tx any](t *trial, driver riverdriver.Driver[Tx], pollInterval time.Duration) library {
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: riverLogger})
	t.must(err)
	_, err = migrator.Migrate(t.ctx, rivermigrate.DirectionUp, nil)
	t.must(err)
	r := &riverLibrary[Tx]{t: t, driver: driver, pollInterval: pollInterval}
	r.configure(nil, nil)
	return r
}

func (r *riverLibrary[Tx]) configure(queues map[string]river.QueueConfig, workers *river.Workers) {
	client, err := river.NewClient(r.driver, &river.Config{
		FetchCooldown: time.Millisecond, FetchPollInterval: r.pollInterval,
		Logger: riverLogger, Queues: queues, Workers: workers,
	})
	r.t.must(err)
	r.client = client
}

func (r *riverLibrary[Tx]) enqueue(ctx context.Context, i int) error {
	_, err := r.client.Insert(ctx, argsFor(i), nil)
	return err
}

func (r *riverLibrary[Tx]) enqueueMany(first, end int) {
	jobs := make([]river.InsertManyParams, 0, end-first)
	for i := first; i < end; i++ {
		jobs = append(jobs, river.InsertManyParams{Args: argsFor(i)})
	}
	_, err := r.client.InsertManyFast(r.t.ctx, jobs)
	r.t.must(err)
}

func (r *riverLibrary[Tx]) serve(workers int, handle func(args)) {
	handlers := river.NewWorkers()
	river.AddWorker(handlers, river.WorkFunc(func(_ context.Context, job *river.Job[args]) error {
		handle(job.Args)
		return nil
	}))
	r.configure(map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: workers}}, handlers)
	r.t.must(r.client.Start(r.t.ctx))
	r.t.Cleanup(func() { r.t.must(r.client.Stop(context.Background())) })
}

func (r *riverLibrary[Tx]) unfinished() (n int) {
	r.t.must(r.driver.GetExecutor().QueryRow(r.t.ctx, riverUnfinished).Scan(&n))
	return n
}
