package main

import (
	"context"
	"database/sql"
	"log/slog"
	"math"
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

// riverArgs makes args a River job of any kind.
type riverArgs struct {
	args
	kind string
}

func (a riverArgs) Kind() string { return a.kind }

// A riverPace is River's FetchCooldown and FetchPollInterval. Zero is the default of each.
type riverPace struct{ cooldown, poll time.Duration }

type riverLibrary[Tx any] struct {
	t      *trial
	driver riverdriver.Driver[Tx]
	pace   riverPace
	client *river.Client[Tx] // the server's, once there is one
}

func openRiver(t *trial, pace riverPace) library {
	if t.store == onSQLite {
		return migrateRiver(t, riverOnSQLite(t), pace)
	}
	return migrateRiver(t, riverOnPostgres(t), pace)
}

func riverOnSQLite(t *trial) riverdriver.Driver[*sql.Tx] {
	// The first two settings make a process wait for another's write rather than fail.
	const settings = "?_txlock=immediate&_pragma=busy_timeout(60000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)"
	db, err := sql.Open("sqlite", "file:"+t.storeURL()+settings)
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
	config, err := pgxpool.ParseConfig(t.storeURL())
	t.must(err)
	config.MinConns, config.MaxConns = riverPoolSize, riverPoolSize
	pool, err := pgxpool.NewWithConfig(t.ctx, config)
	t.must(err)
	t.Cleanup(pool.Close)
	t.until(func() bool { return pool.Stat().IdleConns() == riverPoolSize }) // signing in is not timed
	return riverpgxv5.New(pool)
}

func migrateRiver[Tx any](t *trial, driver riverdriver.Driver[Tx], pace riverPace) library {
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: riverLogger})
	t.must(err)
	_, err = migrator.Migrate(t.ctx, rivermigrate.DirectionUp, nil)
	t.must(err)
	r := &riverLibrary[Tx]{t: t, driver: driver, pace: pace}
	r.configure(nil, nil)
	return r
}

func (r *riverLibrary[Tx]) configure(queues map[string]river.QueueConfig, workers *river.Workers) {
	client, err := river.NewClient(r.driver, &river.Config{
		FetchCooldown: r.pace.cooldown, FetchPollInterval: r.pace.poll,
		Logger: riverLogger, Queues: queues, Workers: workers,
	})
	r.t.must(err)
	r.client = client
}

func (r *riverLibrary[Tx]) job(i int) river.InsertManyParams {
	kind, queue := r.t.mix.of(i)
	return river.InsertManyParams{Args: riverArgs{argsFor(i), r.t.mix.kinds[kind]}, InsertOpts: &river.InsertOpts{Queue: queue}}
}

func (r *riverLibrary[Tx]) enqueue(ctx context.Context, i int) error {
	job := r.job(i)
	_, err := r.client.Insert(ctx, job.Args, job.InsertOpts)
	return err
}

func (r *riverLibrary[Tx]) enqueueMany(first, end int) {
	jobs := make([]river.InsertManyParams, 0, end-first)
	for i := first; i < end; i++ {
		jobs = append(jobs, r.job(i))
	}
	_, err := r.client.InsertManyFast(r.t.ctx, jobs)
	r.t.must(err)
}

func (r *riverLibrary[Tx]) newServer(workers int, handle func(args)) (start func()) {
	handlers := river.NewWorkers()
	for _, kind := range r.t.mix.kinds {
		river.AddWorkerArgs(handlers, riverArgs{kind: kind}, river.WorkFunc(func(_ context.Context, job *river.Job[riverArgs]) error {
			handle(job.Args.args)
			return nil
		}))
	}
	// River's workers belong to one queue, so each queue gets its share of them.
	queues := map[string]river.QueueConfig{}
	for _, queue := range r.t.mix.queues {
		queues[queue] = river.QueueConfig{MaxWorkers: int(math.Ceil(float64(workers) * r.t.mix.share(queue)))}
	}
	r.configure(queues, handlers)
	return func() {
		r.t.must(r.client.Start(context.WithoutCancel(r.t.ctx)))
		r.t.Cleanup(func() { r.t.must(r.client.Stop(context.Background())) })
	}
}

func (r *riverLibrary[Tx]) unfinished() (n int) {
	r.t.must(r.driver.GetExecutor().QueryRow(r.t.ctx, riverUnfinished).Scan(&n))
	return n
}
