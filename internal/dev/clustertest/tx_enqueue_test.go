//go:build unix

package clustertest

import (
	"database/sql"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/teststore"
)

func TestEnqueueInATransaction(t *testing.T) {
	onEveryDatabase(t,
		txCase{"rollback leaves nothing", rollbackLeavesNothing, everywhere},
		txCase{"commit is picked up", commitIsPickedUp, everywhere},
		txCase{"duplicates", duplicatesRunOnce, everywhere},
		txCase{"a batch that is enqueued twice", batchTwice, everywhere},
		txCase{"duplicates are reported", duplicatesAreReported, everywhere},
		txCase{"a key in doubt is not reported as free", keyInDoubt, postgresOnly},
		txCase{"debounced calls leave one job", debouncedCalls, everywhere},
		txCase{"unknown parent", unknownParent, everywhere},
		txCase{"limit", limitHolds, everywhere},
		txCase{"joining a batch", joinBatch, everywhere},
		txCase{"open transaction stalls nobody", openTransactionStallsNobody, postgresOnly},
		txCase{"overlapping transactions both commit", overlappingTransactions, postgresOnly},
	)
}

// oneOfEach enqueues jobs that take every way into the store.
func (c *cluster) oneOfEach(key string, parent errand.ID) []errand.ID {
	c.t.Helper()
	plain := c.enqueue(quick.With(none{}))
	batch, ids := c.enqueueBatch(quick.With(none{}), quick.With(none{}, errand.After(plain)))
	ids = append(ids, plain, batch)
	for _, option := range []errand.Option{
		errand.Delay(time.Millisecond), errand.After(parent), errand.After(batch), errand.IdempotencyKey(key), errand.Unique(key),
		errand.Debounce(key, time.Millisecond), errand.Limit(key, 1), errand.Rate(key, 1, time.Millisecond),
	} {
		ids = append(ids, c.enqueue(quick.With(none{}, option)))
	}
	return ids
}

func (c *cluster) allSucceed(ids []errand.ID) {
	c.t.Helper()
	for _, id := range ids {
		c.ends(id, errand.Succeeded)
	}
}

func rollbackLeavesNothing(t *testing.T, d *database) {
	parent := d.enqueue(quick.With(none{}))
	records, err := d.Store().Scan(d.ctx, "", "\xff", 1000)
	d.check(err)
	tx, in := d.order()
	ids := in.oneOfEach("rollback", parent)
	d.check(tx.rollback())

	page, err := d.Find(d.ctx, errand.Filter{IDs: ids})
	d.check(err)
	after, err := d.Store().Scan(d.ctx, "", "\xff", 1000)
	d.check(err)
	if len(page.Jobs) > 0 || d.count() != 1 || len(after) != len(records) || d.orders() != 0 {
		t.Errorf("the rollback left %d jobs, a count of %d and %d records", len(page.Jobs), d.count()-1, len(after)-len(records))
	}
}

func commitIsPickedUp(_ *testing.T, d *database) {
	d.work()
	parent := d.enqueue(quick.With(none{}))
	tx, in := d.order()
	ids := in.oneOfEach("commit", parent)
	d.commit(tx)
	d.allSucceed(ids)
}

func duplicatesRunOnce(t *testing.T, d *database) {
	for name, key := range map[string]func(string) errand.Option{"idempotency": errand.IdempotencyKey, "unique": errand.Unique} {
		worker := d.work()
		stored, fresh := held.With(none{}, key(name+" stored"), errand.Tags(name)), held.With(none{}, key(name+" fresh"), errand.Tags(name))
		var original errand.ID
		if !d.postgres {
			original = d.enqueue(stored)
		}
		tx, in := d.order()
		if d.postgres {
			original = d.enqueue(stored) // after the transaction's snapshot
		}
		repeat, first, second := in.enqueue(stored), in.enqueue(fresh), in.enqueue(fresh)
		child := in.enqueue(quick.With(none{}, errand.After(repeat)))
		d.commit(tx)

		for duplicate, of := range map[errand.ID]errand.ID{repeat: original, second: first} {
			d.eventually(name+": a duplicate stands for its original", func() bool { return d.job(duplicate).ID == of })
		}
		worker.do(release)
		d.allSucceed([]errand.ID{original, first, child})
		worker.stop()
		page, err := d.Find(d.ctx, errand.Filter{Tag: name, States: []errand.State{errand.Succeeded}})
		d.check(err)
		if len(page.Jobs) != 2 {
			t.Errorf("%s: %d jobs ran for two keys", name, len(page.Jobs))
		}
	}
}

func batchTwice(t *testing.T, d *database) {
	const members = 100
	tx, in := d.order()
	var batches []errand.ID
	enqueue := func() {
		b := errand.NewBatch("twice", errand.IdempotencyKey("twice"))
		for range members {
			b.Add(quick.With(none{}))
		}
		id, err := in.EnqueueBatch(d.ctx, b)
		d.check(err)
		batches = append(batches, id)
	}
	enqueue()
	enqueue()
	sum := in.enqueue(quick.With(none{}, errand.After(batches[1])))
	d.commit(tx)
	d.work()
	d.ends(sum, errand.Succeeded)
	page, err := d.Find(d.ctx, errand.Filter{Batch: batches[1], States: []errand.State{errand.Succeeded}, Limit: 2 * members})
	d.check(err)
	if len(page.Jobs) != members {
		t.Errorf("the second ID has %d members that succeeded", len(page.Jobs))
	}

	tx, in = d.order()
	enqueue()
	d.commit(tx)
	if batches[2] != batches[0] {
		t.Error("a key that was there to be seen did not give the first batch's ID")
	}
}

func duplicatesAreReported(t *testing.T, d *database) {
	const key = "reported"
	for i, option := range []errand.Option{errand.IdempotencyKey(key), errand.Unique(key), errand.Debounce(key, time.Hour)} {
		var reports [3]bool
		var ids [3]errand.ID
		tx, in := d.order()
		for call := range reports {
			if call == 2 {
				d.commit(tx)
				tx, in = d.order()
			}
			ids[call] = in.enqueue(quick.With(none{}, option, errand.ReportDuplicate(&reports[call])))
		}
		d.commit(tx)
		if reports != [3]bool{false, true, true} || ids[1] != ids[0] || ids[2] != ids[0] {
			t.Errorf("key %d: the calls reported %v, with the IDs %v", i, reports, ids)
		}
		worker := d.work()
		if i == 2 {
			d.reaches(ids[0], errand.Scheduled)
			d.check(d.RunNow(d.ctx, ids[0]))
		}
		d.ends(ids[0], errand.Succeeded)
		worker.stop()
	}
}

func keyInDoubt(t *testing.T, d *database) {
	var duplicate bool
	request := quick.With(none{}, errand.IdempotencyKey("in doubt"), errand.ReportDuplicate(&duplicate))
	first, inFirst := d.order()
	second, inSecond := d.order()
	id := inFirst.enqueue(request)
	if _, err := inSecond.Enqueue(d.ctx, request); !errors.Is(err, errand.ErrConflict) {
		t.Errorf("beside an open transaction with the same key, Enqueue returned %v", err)
	}
	d.check(second.rollback())
	d.commit(first)
	d.work()
	d.ends(id, errand.Succeeded)
}

func debouncedCalls(t *testing.T, d *database) {
	d.work()
	skipped := d.count(errand.Skipped)
	var ids []errand.ID
	for range 20 {
		tx, in := d.order()
		ids = append(ids, in.enqueue(quick.With(none{}, errand.Debounce("burst", time.Hour), errand.Tags("burst"))))
		d.commit(tx)
	}
	for _, id := range ids {
		d.eventually("the call has been folded into the first", func() bool { return d.job(id).ID == ids[0] })
	}
	page, err := d.Find(d.ctx, errand.Filter{Tag: "burst"})
	d.check(err)
	if len(page.Jobs) != 1 || d.count(errand.Skipped) != skipped {
		t.Errorf("%d jobs are listed, and %d counted as skipped", len(page.Jobs), d.count(errand.Skipped)-skipped)
	}
}

func unknownParent(t *testing.T, d *database) {
	d.work()
	tx, in := d.order()
	orphan, err := in.Enqueue(d.ctx, quick.With(none{}, errand.After(errand.ID{1})))
	other := in.enqueue(quick.With(none{}))
	d.commit(tx)
	d.ends(other, errand.Succeeded)
	if d.postgres {
		d.check(err)
		d.ends(orphan, errand.Skipped)
	} else if !errors.Is(err, errand.ErrNotFound) {
		t.Errorf("Enqueue returned %v", err)
	}
}

func limitHolds(_ *testing.T, d *database) {
	worker, request := d.work(), held.With(none{}, errand.Limit("limit", 1))
	holder := d.enqueue(request)
	d.await(started, holder, 1)
	tx, in := d.order()
	ids := in.enqueueMany(2, request)
	d.commit(tx)
	for _, id := range ids {
		d.reaches(id, errand.Throttled)
	}
	worker.do(release)
	d.allSucceed(ids)
}

func joinBatch(t *testing.T, d *database) {
	worker := d.work()
	batch, members := d.enqueueBatch(held.With(none{}))
	d.await(started, members[0], 1)
	tx, in := d.order()
	late := in.enqueue(quick.With(none{}, errand.InBatch(batch)))
	worker.do(release)
	d.commit(tx)
	if job := d.ends(batch, errand.Succeeded); job.Members.Succeeded != 2 {
		t.Errorf("the batch ended with %+v", job.Members)
	}
	d.is(late, errand.Succeeded)
}

func openTransactionStallsNobody(_ *testing.T, d *database) {
	worker := d.work()
	parent := d.enqueue(held.With(none{}, errand.Limit("open", 1)))
	d.await(started, parent, 1)
	tx, in := d.order()
	inside := in.oneOfEach("open", parent)

	// The same parent and keys, outside, while the transaction stays open.
	outside := d.oneOfEach("open", parent)
	worker.do(release)
	d.allSucceed(outside)

	inside = append(inside, in.oneOfEach("open again", parent)...)
	d.commit(tx)
	d.allSucceed(inside)
}

func overlappingTransactions(_ *testing.T, d *database) {
	d.work()
	parent := d.enqueue(quick.With(none{}))
	first, inFirst := d.order()
	second, inSecond := d.order()
	var ids []errand.ID
	for _, in := range []*cluster{inFirst, inSecond, inFirst} {
		ids = append(ids, in.oneOfEach("overlap", parent)...)
	}
	d.commit(second)
	d.commit(first)
	d.allSucceed(ids)
}

func TestTransactionOfAnotherStore(t *testing.T) {
	t.Parallel()
	sqlite, postgres := onSQLiteStore(t), onPostgres(t, true, sql.LevelReadCommitted)
	stores := map[string]*cluster{
		"memory": newCluster(t, "memory:"), "redis": newCluster(t, teststore.Redis.NewURL(t)),
		"sqlitestore": onSQLiteStore(t).cluster, "sqlitedb": onSQLiteDB(t).cluster, "postgres": postgres.cluster,
	}
	for from, d := range map[string]*database{"sqlite": sqlite, "postgres pgx": postgres, "postgres sql": onPostgres(t, false, sql.LevelReadCommitted)} {
		for name, c := range stores {
			if strings.HasPrefix(from, "postgres") && name == "postgres" {
				continue // one database
			}
			tx, err := d.open(d.ctx)
			d.check(err)
			for _, option := range []errand.Option{{}, errand.Unique("key")} {
				if _, err := c.In(tx.CallerTx).Enqueue(c.ctx, quick.With(none{}, option)); err == nil || !strings.Contains(err.Error(), "transaction") {
					t.Errorf("%s in a transaction of %s: Enqueue returned %v", name, from, err)
				}
			}
			d.commit(tx)
			if n := c.count() + d.count(); n != 0 {
				t.Errorf("%s in a transaction of %s stored %d jobs", name, from, n)
			}
		}
	}
}
