//go:build unix

package clustertest

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/store"
)

func TestComplete(t *testing.T) {
	onEveryDatabase(t,
		txCase{"commit", completeCommits, everywhere},
		txCase{"rollback", completeRollsBack, everywhere},
		txCase{"forgotten commit", completeIsNeverCommitted, everywhere},
		txCase{"stale attempt", completeOfAStaleAttempt, everywhere},
		txCase{"children, batch and limit", completeSetsOffWhatFollows, everywhere},
		txCase{"conflict", completeInConflict, postgresOnly},
		txCase{"open transaction stalls nobody", openCompleteStallsNobody, postgresOnly},
	)
}

var steered = errand.Define[none]("steered", errand.Retries(0))

// attempt is a running handler whose part the test plays.
type attempt struct {
	ctx     context.Context
	returns chan<- error
}

// steer starts a server, and returns a function that waits for its next attempt.
func (d *database) steer() (next func() attempt) {
	attempts := make(chan attempt, 10)
	server := errand.NewServer(d.Client, errand.ServerConfig{Logger: slog.New(slog.DiscardHandler)})
	quick.Handle(server, func(context.Context, none) error { return nil })
	steered.Handle(server, func(ctx context.Context, _ none) error {
		returns := make(chan error, 1)
		attempts <- attempt{context.WithoutCancel(ctx), returns}
		select {
		case err := <-returns:
			return err
		case <-d.ctx.Done():
			return nil
		}
	})
	d.serve(server)
	return func() attempt {
		d.t.Helper()
		d.eventually("an attempt starts", func() bool { return len(attempts) > 0 })
		return <-attempts
	}
}

func completeCommits(t *testing.T, d *database) {
	id, orders := d.enqueue(steered.With(none{})), d.orders()
	a := d.steer()()
	d.check(errand.SetResult(a.ctx, "done"))
	tx, in := d.order()
	d.check(in.Complete(a.ctx))
	d.is(id, errand.Running)
	d.commit(tx)
	d.is(id, errand.Succeeded)

	a.returns <- errors.New("too late to matter")
	d.ends(d.enqueue(quick.With(none{})), errand.Succeeded)
	if d.result(id) != "done" || d.orders() != orders+1 {
		t.Errorf("the result is %q, with %d new orders", d.result(id), d.orders()-orders)
	}
}

func completeRollsBack(t *testing.T, d *database) {
	id, orders := d.enqueue(steered.With(none{})), d.orders()
	a := d.steer()()
	tx, in := d.order()
	d.check(in.Complete(a.ctx))
	d.check(tx.rollback())
	a.returns <- errors.New("changed my mind")
	if job := d.ends(id, errand.Failed); job.Error != "changed my mind" || d.orders() != orders {
		t.Errorf("the error is %q, with %d new orders", job.Error, d.orders()-orders)
	}
}

func completeIsNeverCommitted(t *testing.T, d *database) {
	id := d.enqueue(steered.With(none{}))
	a := d.steer()()
	tx, in := d.order()
	d.check(in.Complete(a.ctx))
	d.check(tx.rollback())
	a.returns <- nil
	if job := d.ends(id, errand.Failed); !strings.Contains(job.Error, "did not commit") {
		t.Errorf("the error is %q", job.Error)
	}
}

func completeOfAStaleAttempt(t *testing.T, d *database) {
	id, next := d.enqueue(steered.With(none{})), d.steer()
	stale := next()
	running, err := d.Store().JobsByID(d.ctx, []store.ID{store.ID(id)}, false, 0)
	d.check(err)
	d.check(lifecycle.New(d.Store()).Rescue(d.ctx, running, lifecycle.Lost, "taken back", 0))
	current := next()

	tx, in := d.order()
	if err := in.Complete(stale.ctx); !errors.Is(err, errand.ErrLeaseLost) {
		t.Errorf("Complete returned %v", err)
	}
	d.check(tx.rollback())
	stale.returns <- nil
	current.returns <- errors.New("the current attempt decides")
	d.ends(id, errand.Failed)
}

func completeSetsOffWhatFollows(_ *testing.T, d *database) {
	alone := errand.Limit("alone", 1)
	batch, members := d.enqueueBatch(steered.With(none{}, alone))
	a := d.steer()()
	followers := []errand.ID{
		batch, d.enqueue(quick.With(none{}, errand.After(members[0]))),
		d.enqueue(quick.With(none{}, errand.After(batch))), d.enqueue(quick.With(none{}, alone)),
	}
	tx, in := d.order()
	d.check(in.Complete(a.ctx))
	followers = append(followers, in.enqueue(quick.With(none{}, errand.After(members[0]), alone)))
	d.commit(tx)
	d.allSucceed(followers) // though the handler has not returned
	a.returns <- nil
}

// A child arrives after the transaction has begun.
func completeInConflict(t *testing.T, d *database) {
	id := d.enqueue(steered.With(none{}))
	a := d.steer()()
	tx, in := d.order()
	child := d.enqueue(quick.With(none{}, errand.After(id)))
	err := in.Complete(a.ctx)
	if d.snapshot && !errors.Is(err, store.ErrConflict) || !d.snapshot && err != nil {
		t.Errorf("Complete returned %v", err)
	}
	d.check(tx.exec("SELECT 1"))
	if err != nil {
		d.check(tx.rollback())
		tx, in = d.order()
		d.check(in.Complete(a.ctx))
	}
	d.commit(tx)
	d.ends(child, errand.Succeeded)
	a.returns <- nil
}

func openCompleteStallsNobody(_ *testing.T, d *database) {
	shared := errand.Limit("shared", 2)
	id, next := d.enqueue(steered.With(none{}, shared)), d.steer()
	a := next()
	sibling := d.enqueue(steered.With(none{}, shared))
	b := next()
	tx, in := d.order()
	d.check(in.Complete(a.ctx))

	// These two outcomes need rows that the transaction holds. Others do not wait with them.
	a.returns <- nil
	b.returns <- nil
	d.allSucceed(d.oneOfEach("unrelated", d.enqueue(quick.With(none{}))))
	d.commit(tx)
	d.allSucceed([]errand.ID{id, sibling})
}
