package txn

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/store"
)

// These are variables so that a test can reach them with a few jobs.
var (
	// MaxWrite bounds the items of one write, so that none holds a store for long.
	MaxWrite = 2000
	// Page is how many items a task that can be resumed takes at a time.
	Page = 1000
)

const (
	// MaxWriteBytes bounds the size of one write.
	MaxWriteBytes = 4 << 20
	// PatientTries is the number of conflicts after which a change is split or put off.
	PatientTries = 5
	// After a lost reply and this many further failures, the outcome is left unknown.
	unsureTries = 5
)

// DB is a store with its clock. It is safe for concurrent use.
type DB struct {
	Store  store.Store
	Traits store.Traits

	clock *clock
	inTx  bool
	pager Pager
	busy  busyRecords
	// besideOthers says that the caller's transaction does not keep other writers out.
	besideOthers bool
}

// A Rule reads and changes the store through a Tx. If it returns an error, nothing is written.
type Rule func(*Tx) error

// New returns a DB on s.
func New(s store.Store) *DB { return &DB{Store: s, Traits: s.Traits(), clock: new(clock)} }

// In returns a DB whose reads and writes are part of a caller's transaction. If the
// store does not take that, each of them says why.
func (db *DB) In(tx store.CallerTx) *DB {
	view, err := db.Store.In(tx)
	if err != nil {
		view = refusingStore{db.Store, refusal.Invalid("%w", err)}
	}
	return &DB{Store: view, Traits: db.Traits, clock: db.clock, inTx: true, besideOthers: !tx.Exclusive}
}

// InTx reports whether db works inside a caller's transaction.
func (db *DB) InTx() bool { return db.inTx }

// Read returns a Tx that is never committed, and whose Now is zero.
func (db *DB) Read(ctx context.Context) *Tx {
	tx := &Tx{DB: db, Ctx: ctx}
	tx.Forget()
	return tx
}

// Update runs rule and commits what it changed, again after each conflict.
func (db *DB) Update(ctx context.Context, rule Rule) error {
	if !db.inTx {
		return db.Try(ctx, 0, nil, rule)
	}
	// A transaction with an old snapshot would conflict for ever.
	err := db.Try(ctx, 4*PatientTries, nil, rule)
	if IsConflict(err) {
		return fmt.Errorf("others keep changing what this transaction needs; roll it back and try again: %w", err)
	}
	return err
}

// IsConflict reports whether err is a store's conflict.
func IsConflict(err error) bool { return errors.Is(err, store.ErrConflict) }

// Try is Update that gives up after the given number of conflicts, unless that is 0.
// If an earlier write of the same change got no reply, unknown is its error.
func (db *DB) Try(ctx context.Context, tries int, unknown error, rule Rule) error {
	for conflicts, failures, noRoom := 0, 0, false; ; {
		tx := db.Read(ctx)
		tx.Repeat, tx.Unsure = conflicts > 0 || unknown != nil, unknown != nil
		tx.conflicted, tx.Losing, tx.NoRoom = conflicts > 0, conflicts >= PatientTries-1, noRoom
		err := tx.run(rule)
		if errors.Is(err, store.ErrUnknown) && !db.inTx {
			unknown = err
		}
		var wait time.Duration
		switch {
		case tx.HasLogs && errors.Is(err, store.ErrFull) && !db.inTx:
			noRoom = true
			continue
		case IsConflict(err):
			conflicts++
			if conflicts == tries && unknown == nil {
				return err
			}
			wait = rand.N(100 * time.Microsecond << min(conflicts, 9))
		case err == nil, unknown == nil, refusal.Is(err):
			return err
		default:
			failures++
			if failures == unsureTries {
				return unknown
			}
			wait = 25 * time.Millisecond << failures
		}
		if (conflicts > 1 || failures > 0) && !wake.Sleep(ctx, wait) {
			return errors.Join(ctx.Err(), unknown)
		}
	}
}

func (tx *Tx) run(rule Rule) (err error) {
	if tx.Now, err = tx.DB.Now(tx.Ctx); err != nil {
		return err
	}
	err = rule(tx)
	switch {
	case tx.Err != nil:
		return tx.Err
	case err != nil:
		return err
	}
	return tx.commit()
}

// refusingStore fails the reads and writes that a client makes, so that one in a
// transaction that its store does not take reports that at the call.
type refusingStore struct {
	store.Store
	err error
}

func (s refusingStore) Insert(context.Context, []store.Job) error                 { return s.err }
func (s refusingStore) Commit(context.Context, store.Change) error                { return s.err }
func (s refusingStore) Counts(context.Context) ([]store.Count, error)             { return nil, s.err }
func (s refusingStore) Records(context.Context, []string) ([]store.Record, error) { return nil, s.err }

func (s refusingStore) JobsByID(context.Context, []store.ID, bool, int) ([]store.Job, error) {
	return nil, s.err
}

func (s refusingStore) Jobs(context.Context, store.Filter, store.Page) ([]store.Job, string, error) {
	return nil, "", s.err
}

func (s refusingStore) JobsByLabel(context.Context, string, store.Filter, store.Page) ([]store.Job, string, error) {
	return nil, "", s.err
}

func (s refusingStore) Scan(context.Context, string, string, int) ([]store.Record, error) {
	return nil, s.err
}
