package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// These are the calls of a host of workers. It claims jobs under the ID of a registered
// server, reports on their attempts, and hands in an outcome for each. A report or an
// outcome of an attempt that is no longer its job's current one is dropped.

// Plain is outcomes that one write each records, with those writes.
type Plain struct {
	Outcomes []*Outcome
	puts     []store.Job
}

// SortOutcomes returns the outcomes that are for Exchange, and those that are for Conclude.
func SortOutcomes(outcomes []*Outcome, now store.Time) (plain Plain, related []*Outcome) {
	if len(outcomes) == 0 {
		return plain, nil
	}
	plain = Plain{make([]*Outcome, 0, len(outcomes)), make([]store.Job, 0, len(outcomes))}
	offline := newScratch(now)
	defer offline.free()
	tx, j := &offline.tx, &offline.job
	for _, o := range outcomes {
		tx.Err = nil
		if !o.Stale {
			j.Load(o.Claimed)
			tx.conclude(j, o)
		}
		if o.Stale || tx.Err != nil {
			related = append(related, o)
		} else {
			plain.Outcomes, plain.puts = append(plain.Outcomes, o), append(plain.puts, j.Stored())
		}
	}
	return plain, related
}

// Exchange records plain outcomes and claims jobs for a server, in one round trip. It also
// returns the outcomes that it has not recorded, which must be sorted again.
func (e *Engine) Exchange(ctx context.Context, plain Plain, owner store.ID, wants []store.Want) (claimed []store.Job, again []*Outcome, err error) {
	now, err := e.Now(ctx)
	if err != nil {
		return nil, plain.Outcomes, err
	}
	refused, claimed, err := e.Store.Exchange(ctx, store.Exchange{Put: plain.puts, Want: wants, Owner: owner, Now: now})
	if err != nil {
		return nil, plain.Outcomes, err
	}
	for _, o := range plain.Outcomes {
		if slices.Contains(refused, o.Claimed.ID) {
			again = append(again, o)
		}
	}
	e.Announce(plain.puts)
	return claimed, markStale(again), nil
}

// ConcludeQuickly is Conclude for a caller that claims wait on. It leaves a group in
// conflict whole, rather than search it for the outcomes at fault.
func (e *Engine) ConcludeQuickly(ctx context.Context, outcomes []*Outcome) (left []*Outcome, err error) {
	for _, group := range txn.Split(outcomes, (*Outcome).size) {
		if err == nil {
			err = txn.TryAll(ctx, e.DB, group, settledAll((*Tx).concludeAll))
		}
		if err != nil {
			left = append(left, group...)
		}
	}
	if txn.BlamesItems(err) {
		err = nil
	}
	return markStale(left), err
}

// Conclude records outcomes with all that follows from them, and returns those to try again.
func (e *Engine) Conclude(ctx context.Context, outcomes []*Outcome) (left []*Outcome, err error) {
	left, err = Each(ctx, e, (*Tx).concludeAll, txn.Split(outcomes, (*Outcome).size)...)
	return markStale(left), err
}

func markStale(outcomes []*Outcome) []*Outcome {
	for _, o := range outcomes {
		o.Stale = true
	}
	return outcomes
}

func (tx *Tx) concludeAll(outcomes []*Outcome) {
	reports := make([]*Report, len(outcomes))
	for i, o := range outcomes {
		reports[i] = &o.Report
	}
	tx.loadAttempts(reports)
	for _, o := range outcomes {
		if j := tx.Job(o.Claimed.ID); isAttempt(j, &o.Claimed) {
			tx.conclude(j, o)
		}
	}
}

// Checkpoint records reports of attempts that go on. It returns those to try again.
func (e *Engine) Checkpoint(ctx context.Context, reports []*Report) (left []*Report, err error) {
	return Each(ctx, e, func(tx *Tx, reports []*Report) {
		tx.loadAttempts(reports)
		for _, r := range reports {
			if j := tx.Job(r.Claimed.ID); isAttempt(j, &r.Claimed) {
				tx.applyReport(j, r)
			}
		}
	}, txn.Split(reports, (*Report).size)...)
}

// loadAttempts brings the jobs of reports into tx. The first try uses them as claimed, which
// saves a read. If one has changed, the commit conflicts and the next try reads it.
func (tx *Tx) loadAttempts(reports []*Report) {
	all := make([]store.ID, len(reports))
	for i, r := range reports {
		all[i] = r.Claimed.ID
		if !r.Stale && !tx.Repeat {
			tx.Adopt(r.Claimed)
		}
	}
	tx.jobsOf(all)
}

// Complete records a success inside a caller's transaction.
func (e *Engine) Complete(ctx context.Context, o *Outcome) error {
	return e.Update(ctx, func(tx *Tx) error {
		j := tx.Job(o.Claimed.ID)
		if !isAttempt(j, &o.Claimed) {
			return refusal.LeaseLost("this attempt of job %s is no longer its current one; roll the transaction back", job.Show(o.Claimed.ID))
		}
		tx.conclude(j, o)
		return nil
	})
}

// Rescue takes back jobs from a server that is dead, or that never got them.
func (e *Engine) Rescue(ctx context.Context, jobs []store.Job, verdict Verdict, reason string, lease time.Duration) error {
	outcomes := make([]*Outcome, len(jobs))
	for i, j := range jobs {
		outcomes[i] = &Outcome{Report: Report{Claimed: j}, Verdict: verdict, Reason: reason, Wait: lease}
	}
	left, err := e.Conclude(ctx, outcomes)
	if err == nil && len(left) > 0 {
		err = fmt.Errorf("%d jobs are locked by a transaction: %w", len(left), store.ErrConflict)
	}
	return err
}

// A lone job that an idle server in this process would claim at once is stored
// as claimed by it, which saves a round trip and a sync.

// Taker reserves a worker for a job of a lane, or returns nil. take must then be
// called, with the job as stored, or with nil if it was not.
type Taker func(store.Lane) (owner store.ID, take func(*store.Job))

// OfferTo has lone jobs offered to t until stop is called, unless another
// server of this engine is getting them.
func (e *Engine) OfferTo(t Taker) (stop func()) {
	e.taker.CompareAndSwap(nil, &t)
	return func() { e.taker.CompareAndSwap(&t, nil) }
}

// insert stores plain jobs and has servers learn of them.
func (e *Engine) insert(ctx context.Context, jobs []store.Job) error {
	var take func(*store.Job)
	if t := e.taker.Load(); t != nil && len(jobs) == 1 && jobs[0].State == job.Enqueued {
		jobs[0].Owner, take = (*t)(jobs[0].Lane)
		if take != nil {
			jobs[0].State, jobs[0].Claims = job.Running, 1
		}
	}
	err := e.Store.Insert(ctx, jobs)
	switch {
	case take != nil && err != nil:
		take(nil) // If it was stored after all, the server finds it and hands it back.
	case take != nil:
		jobs[0].Version, jobs[0].Was = 1, job.Running
		take(&jobs[0])
	case err == nil:
		e.Announce(jobs)
	}
	return err
}
