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

// A Claim asks for jobs for a server.
type Claim struct {
	Owner store.ID
	Wants []store.Want
}

// Exchanged is what came of an exchange.
type Exchanged struct {
	Claimed []store.Job
	// Again has the outcomes that the next exchange should get again.
	Again []*Outcome
	// Left has the outcomes that met a conflict or a failure. They are for Conclude.
	Left []*Outcome
}

// Exchange records outcomes and claims jobs, for plain jobs in one round trip. It asks
// plan what to claim, and tells it how many workers the outcomes free. The result holds
// with an error too.
func (e *Engine) Exchange(ctx context.Context, outcomes []*Outcome, plan func(freed int) Claim) (Exchanged, error) {
	now, err := e.Now(ctx)
	if err != nil {
		return Exchanged{Again: outcomes}, err
	}
	plain, puts, related := sortOutcomes(outcomes, now)
	var x Exchanged
	var failure error
	x.Left, failure = e.concludeQuickly(ctx, related)
	claim := plan(len(outcomes) - len(x.Left))
	if len(puts)+len(claim.Wants) == 0 {
		return x, failure
	}
	refused, claimed, err := e.Store.Exchange(ctx, store.Exchange{Put: puts, Want: claim.Wants, Owner: claim.Owner, Now: e.Estimate()})
	if err != nil {
		x.Again = plain
		return x, err
	}
	for _, o := range plain {
		if slices.Contains(refused, o.Claimed.ID) {
			o.Stale, x.Again = true, append(x.Again, o)
		}
	}
	x.Claimed = claimed
	e.Announce(puts)
	return x, failure
}

// sortOutcomes returns the outcomes that one write each records, with those writes,
// and the outcomes that need more.
func sortOutcomes(outcomes []*Outcome, now store.Time) (plain []*Outcome, puts []store.Job, related []*Outcome) {
	plain, puts = make([]*Outcome, 0, len(outcomes)), make([]store.Job, 0, len(outcomes))
	tx, j := offline(now), new(job.Job)
	for _, o := range outcomes {
		tx.Err = nil
		if !o.Stale {
			j.Load(o.Claimed)
			tx.conclude(j, o)
		}
		if o.Stale || tx.Err != nil {
			related = append(related, o)
		} else {
			plain, puts = append(plain, o), append(puts, j.Stored())
		}
	}
	return plain, puts, related
}

// concludeQuickly is Conclude for a caller that claims wait on. It leaves a group in
// conflict whole, rather than search it for the outcomes at fault.
func (e *Engine) concludeQuickly(ctx context.Context, outcomes []*Outcome) (left []*Outcome, err error) {
	if len(outcomes) == 0 {
		return nil, nil
	}
	e.concluding.Lock()
	defer e.concluding.Unlock()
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

// LogFlood is the size of logs at which a write of reports should take no more.
const LogFlood = 2 << 20

// Checkpoint records reports of attempts that go on. It returns those to try again.
func (e *Engine) Checkpoint(ctx context.Context, reports []*Report) (left []*Report, err error) {
	total := 0
	for _, r := range reports {
		_, bytes := r.size()
		total += bytes
	}
	if total >= LogFlood {
		// A flood of logs would keep spoiling the commits of outcomes, so an outcome waits
		// for one such write and then has the store to itself.
		e.concluding.Lock()
		defer e.concluding.Unlock()
	}
	return Each(ctx, e, func(tx *Tx, reports []*Report) {
		tx.loadAttempts(reports)
		for _, r := range reports {
			if j := tx.Job(r.Claimed.ID); isAttempt(j, &r.Claimed) {
				tx.applyReport(j, r)
			}
		}
	}, txn.Split(reports, (*Report).size)...)
}

// loadAttempts brings the jobs of reports into the txn. The first try trusts
// the claims, and saves a read; a commit that they spoil is tried again.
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
