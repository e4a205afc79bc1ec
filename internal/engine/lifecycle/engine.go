package lifecycle

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// Engine applies the rules to one store. It is safe for concurrent use.
type Engine struct {
	*txn.DB
	// besideOthers says that DB is a caller's transaction which does not keep other writers out.
	besideOthers bool

	enqueues txn.Group[*call]
	steps    txn.Group[*stepSave]
	taker    atomic.Pointer[Taker]
	recent   recentBatches
	// Two groups of outcomes at once would only conflict over the same batches and gates.
	concluding sync.Mutex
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
