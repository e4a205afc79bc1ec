//go:build unix

package clustertest

import (
	"database/sql"
	"slices"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testserver"
)

// The transaction stays open until the unrelated jobs have ended, so a stall is a hang.
func TestALockedBatchHoldsUpOnlyItsOwnJobs(t *testing.T) {
	t.Parallel()
	d := onPostgres(t, true, sql.LevelReadCommitted)
	d.table = testserver.NewSchema()
	_, err := d.db.ExecContext(d.ctx, "CREATE TABLE "+d.table+" (n integer)")
	d.check(err)
	const members, joiners = 4, 3
	batch, _ := d.enqueueBatch(slices.Repeat([]errand.Request{steered.With(none{})}, members+1)...)
	next := d.steer()
	var running []attempt
	for range members + 1 {
		running = append(running, next())
	}

	tx, in := d.order()
	in.enqueue(quick.With(none{}, errand.InBatch(batch)))
	joined := make(chan error, joiners)
	for range joiners {
		go func() {
			_, err := d.Enqueue(d.ctx, quick.With(none{}, errand.InBatch(batch)))
			joined <- err
		}()
	}
	for _, a := range running[:members] {
		a.returns <- nil
		d.ends(d.enqueue(quick.With(none{})), errand.Succeeded)
	}
	d.commit(tx)
	for range joiners {
		d.check(<-joined)
	}
	running[members].returns <- nil
	if job := d.ends(batch, errand.Succeeded); job.Members.Succeeded != members+joiners+2 {
		t.Errorf("the batch has %+v", job.Members)
	}
}
