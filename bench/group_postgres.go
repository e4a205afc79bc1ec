package main

import (
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/errand/errand/store/pgstore"
)

const snapshotBacklog = 200_000

func init() {
	register(group{
		name: "transactions", order: 30, title: "Beside other transactions on PostgreSQL",
		about: `- snapshot: drain100 of 200,000 jobs while a snapshot from before the first of them stays open, against the same with none.
- commit: 200 jobs, each enqueued in a caller's transaction, from before its commit to the handler; the slowest.`,
		workloads: []workload{
			{
				name: "snapshot", store: onPostgres, unit: perSecond, errand: drainUnderSnapshot,
				against: plainDrain(snapshotBacklog), target: target{ratio: 0.7},
			},
			{name: "commit", store: onPostgres, unit: milliseconds, errand: pickupAfterCommit, target: target{bound: 250}},
		},
	})
}

func drainUnderSnapshot(t *trial) float64 {
	e := openErrand(t)
	tx, err := t.connect(e.url).BeginTx(t.ctx, pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
	t.must(err)
	holdsSnapshot := func() {
		var held int
		t.must(tx.QueryRow(t.ctx, "SELECT count(backend_xmin) FROM pg_stat_activity WHERE pid = pg_backend_pid()").Scan(&held))
		expect(t, "open snapshots", held, 1)
	}
	holdsSnapshot() // the first statement takes it
	rate := drainWith(defaultWorkers, snapshotBacklog)(t, e)
	holdsSnapshot()
	return rate
}

func pickupAfterCommit(t *trial) float64 {
	e := openErrand(t)
	conn := t.connect(e.url)
	return percentile(pickups(t, e, func(i int) time.Time {
		tx, err := conn.Begin(t.ctx)
		t.must(err)
		_, err = e.client.In(pgstore.Tx(tx)).Enqueue(t.ctx, welcome.With(argsFor(i)))
		t.must(err)
		before := time.Now()
		t.must(tx.Commit(t.ctx))
		return before
	}), 100)
}
