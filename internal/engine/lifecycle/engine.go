// Package lifecycle holds every rule about what happens to a job next. It runs
// no loops: clients and servers call it, and it reads, decides and commits.
//
// A rule is a function on a txn. Plain jobs run the same functions on a txn
// that has no store, and go through Insert and Exchange; the first rule that
// needs to read something sends the job down the guarded path instead.
package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/store"
)

// Engine applies the rules to one store. It is safe for concurrent use.
type Engine struct {
	Store  store.Store
	Traits store.Traits

	clock    *clock
	inTx     bool // Store is a view of a caller's transaction
	blind    bool // which runs beside other writers; see enqueueBlind
	enqueues intake[*call]
	steps    intake[*stepSave]
	handoff  handoff
	recent   recentBatches

	sweeps, timers, rules Pager // for the reads of each, whose jobs tend to be alike
	lost                  lostWatch
	jobTimesChecked       atomic.Bool // see mendClockStep
	failures              atomic.Pointer[settledFailures]

	// turn is shared by updates until one keeps losing, and then is its alone,
	// so that small updates of this process cannot starve a large one.
	turn sync.RWMutex
}

// New returns an engine on s.
func New(s store.Store) *Engine {
	return &Engine{Store: s, Traits: s.Traits(), clock: new(clock)}
}

// In returns an engine whose reads and writes are part of tx. If the store does
// not take tx, each of them says why.
func (e *Engine) In(tx store.CallerTx) *Engine {
	view, err := e.Store.In(tx)
	if err != nil {
		view = refusingStore{e.Store, Refuse(ErrInvalid, "%w", err)}
	}
	return &Engine{Store: view, Traits: e.Traits, clock: e.clock, inTx: true, blind: !tx.Exclusive}
}

// InTx reports whether e works inside a caller's transaction.
func (e *Engine) InTx() bool { return e.inTx }

// NewID returns an ID that sorts after those that this process made before.
func NewID() store.ID { return store.ID(uuid.Must(uuid.NewV7())) }

// Show returns id as users see it.
func Show(id store.ID) string { return uuid.UUID(id).String() }

// These are variables so that a test can reach them with a few jobs.
var (
	// maxWrite bounds the items of one write, so that none holds a store for long.
	maxWrite = 2000
	// page is how many items a task that can be resumed takes at a time.
	page = 1000
)

const (
	// maxWriteBytes bounds the size of one write.
	maxWriteBytes = 4 << 20

	sharedTries  = 2 // conflicts before an update takes the turn
	patientTries = 5 // conflicts before work that can be split or put off is
	unsureTries  = 5 // failures after a lost reply before its outcome is left unknown
)

// reading returns a txn that only reads. Unlike an update it never waits for the
// turn, whose holder may be waiting for the caller's own transaction.
func (e *Engine) reading(ctx context.Context) *txn {
	return &txn{e: e, ctx: ctx, records: map[string]*record{}}
}

// update runs rule and commits what it changed, again after each conflict.
func (e *Engine) update(ctx context.Context, rule func(*txn) error) error {
	if !e.inTx {
		return e.try(ctx, 0, nil, rule)
	}
	// A transaction with an old snapshot would conflict for ever.
	err := e.try(ctx, 4*patientTries, nil, rule)
	if errors.Is(err, store.ErrConflict) {
		return fmt.Errorf("others keep changing what this transaction needs; roll it back and try again: %w", err)
	}
	return err
}

// try is update with at most tries conflicts, or any number if that is 0.
// unknown is the error of an earlier write of the same change, if it got no reply.
func (e *Engine) try(ctx context.Context, tries int, unknown error, rule func(*txn) error) error {
	for conflicts, failures, noRoom := 0, 0, false; ; {
		tx := &txn{e: e, ctx: ctx, repeat: conflicts > 0 || unknown != nil, unsure: unknown != nil, losing: conflicts >= patientTries-1, noRoom: noRoom}
		err := e.commitInTurn(tx, rule, conflicts >= sharedTries)
		if errors.Is(err, store.ErrUnknown) && !e.inTx {
			unknown = err
		}
		var wait time.Duration
		switch {
		case tx.logs && errors.Is(err, store.ErrFull) && !e.inTx:
			noRoom = true
			continue
		case errors.Is(err, store.ErrConflict):
			conflicts++
			if conflicts == tries && unknown == nil {
				return err
			}
			wait = rand.N(100 * time.Microsecond << min(conflicts, 9))
		case err == nil, unknown == nil, IsRefusal(err):
			return err
		default:
			failures++
			if failures == unsureTries {
				return unknown
			}
			wait = 25 * time.Millisecond << failures
		}
		if conflicts == 1 && failures == 0 {
			continue
		}
		if !wake.Sleep(ctx, wait) {
			return errors.Join(ctx.Err(), unknown)
		}
	}
}

func (e *Engine) commitInTurn(tx *txn, rule func(*txn) error, alone bool) error {
	if alone {
		e.turn.Lock()
		defer e.turn.Unlock()
	} else {
		e.turn.RLock()
		defer e.turn.RUnlock()
	}
	return tx.run(rule)
}
