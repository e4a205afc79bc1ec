package lifecycle

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// Engine applies the rules to one store. It is safe for concurrent use.
type Engine struct {
	*txn.DB
	// Lost outlasts a run of a server, so that the time which short runs have watched adds up.
	Lost cluster.LostWatch
	// besideOthers says that DB is a caller's transaction which does not keep other writers out.
	besideOthers bool

	enqueues txn.Group[*call]
	steps    txn.Group[*stepSave]
	taker    atomic.Pointer[Taker]
	// Each has its own pager, since the jobs that one task reads tend to be alike.
	sweeps, timers txn.Pager
}

// New returns an engine on s.
func New(s store.Store) *Engine { return newEngine(txn.New(s), false) }

// In returns an engine whose reads and writes are part of a caller's transaction.
func (e *Engine) In(tx store.CallerTx) *Engine { return newEngine(e.DB.In(tx), !tx.Exclusive) }

func newEngine(db *txn.DB, besideOthers bool) *Engine {
	e := &Engine{DB: db, besideOthers: besideOthers}
	e.enqueues.DB, e.enqueues.Write = db, e.write
	e.steps.DB, e.steps.Write = db, e.saveSteps
	return e
}

// Update is [txn.DB.Update] for a rule that changes jobs.
func (e *Engine) Update(ctx context.Context, rule func(*Tx) error) error {
	return e.DB.Update(ctx, settled(rule))
}

// Try is [txn.DB.Try] for a rule that changes jobs.
func (e *Engine) Try(ctx context.Context, tries int, unknown error, rule func(*Tx) error) error {
	return e.DB.Try(ctx, tries, unknown, settled(rule))
}

func settled(rule func(*Tx) error) txn.Rule {
	return func(base *txn.Tx) error {
		tx := &Tx{Tx: base}
		err := rule(tx)
		if err == nil {
			tx.settle()
		}
		return err
	}
}

// Each is [txn.Each] for a rule that changes jobs.
func Each[T any](ctx context.Context, e *Engine, rule func(*Tx, []T), groups ...[]T) (left []T, err error) {
	return txn.Each(ctx, e.DB, settledAll(rule), groups...)
}

func settledAll[T any](rule func(*Tx, []T)) func(*txn.Tx, []T) {
	return func(base *txn.Tx, items []T) {
		tx := &Tx{Tx: base}
		rule(tx, items)
		tx.settle()
	}
}

// Tx is a [txn.Tx] with the work that its rules have set off.
type Tx struct {
	*txn.Tx
	gates   map[string]*gate
	byNote  map[string]bool // See arrivesByNote.
	toPump  []*gate
	moved   []*job.Job // Their children or members must hear of a change.
	batches []*job.Job // These may have ended.
	spent   int        // It counts the items of such work that it has taken on.
}

// A scratch is room for the rules of one plain job after another. Its Tx is offline,
// and fails at its first need of the store. Clearing Err readies it for the next job.
type scratch struct {
	tx   Tx
	base txn.Tx
	job  job.Job
}

// A scratch is large, and a lone enqueue needs one.
var spareScratch = sync.Pool{New: func() any { return new(scratch) }}

// newScratch returns a scratch, for its caller to free.
func newScratch(now store.Time) *scratch {
	s := spareScratch.Get().(*scratch)
	s.base.Now, s.tx.Tx = now, &s.base
	return s
}

func (s *scratch) free() {
	*s = scratch{}
	spareScratch.Put(s)
}

// settle does what the rules of a Tx have set off, until nothing more follows.
// Batches come last, when their counts are at rest.
func (tx *Tx) settle() {
	for tx.Err == nil {
		switch {
		case len(tx.moved) > 0:
			moved := tx.moved
			tx.moved = nil
			tx.propagateAll(moved)
		case len(tx.toPump) > 0:
			tx.pump()
		case len(tx.batches) > 0:
			batch := tx.batches[0]
			tx.batches = tx.batches[1:]
			tx.endBatch(batch)
		default:
			tx.saveGates()
			return
		}
	}
}

// jobsOf returns those of the jobs that exist, prefetched.
func (tx *Tx) jobsOf(ids []store.ID) []*job.Job {
	tx.LoadJobs(ids...)
	jobs := make([]*job.Job, 0, len(ids))
	for _, id := range ids {
		if j := tx.Peek(id); j != nil {
			j.Guarded = true
			jobs = append(jobs, j)
		}
	}
	tx.prefetch(jobs)
	return jobs
}

// prefetch reads, in two round trips, what ending or advancing jobs will need.
func (tx *Tx) prefetch(jobs []*job.Job) {
	var related []store.ID
	var keys, gates []string
	for _, j := range jobs {
		if j.Batch != job.None && !tx.batchIsBusy(j.Batch) {
			related = append(related, j.Batch)
		}
		keys, gates = appendKeys(keys, j), appendGates(gates, j)
	}
	tx.LoadJobs(related...)
	tx.LoadRecords(append(keys, slices.DeleteFunc(gates, tx.gateIsBusy)...)...)
}

// reread returns jobs that were read before the Tx. The first try trusts that read.
func (tx *Tx) reread(stored []store.Job) []*job.Job {
	if !tx.Repeat {
		tx.Adopt(stored...)
	}
	return tx.jobsOf(job.IDs(stored))
}

// splitStored divides stored jobs into groups that each fit a commit.
func splitStored(jobs []store.Job) [][]store.Job {
	return txn.Split(jobs, func(j store.Job) (int, int) { return 1, len(j.Meta) })
}
