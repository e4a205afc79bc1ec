package cluster

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// Retention is how much of the past a store holds on to. A zero field is unset.
type Retention struct {
	Age      time.Duration `json:",omitzero"`
	Count    int           `json:",omitzero"`
	LogBytes int64         `json:",omitzero"`
}

func (r Retention) longer(other Retention) Retention {
	return Retention{max(r.Age, other.Age), max(r.Count, other.Count), max(r.LogBytes, other.LogBytes)}
}

// or fills in what r leaves unset.
func (r Retention) or(other Retention) Retention {
	return Retention{cmp.Or(r.Age, other.Age), cmp.Or(r.Count, other.Count), cmp.Or(r.LogBytes, other.LogBytes)}
}

// StatedRetention is the retention that a program has asked for. It is kept in the store,
// so that it holds for every server, also while that program is down.
type StatedRetention struct {
	Program string
	Since   store.Time
	Retention
}

// StateRetention stores what the live servers of a program ask for. What none of
// them sets stays as it was.
func StateRetention(ctx context.Context, db *txn.DB, program string) error {
	return db.Update(ctx, func(tx *txn.Tx) error {
		r := tx.Record(keyspace.Retention + program)
		before, _ := codec.Sound[StatedRetention](r.Value)
		if asked := askedBy(tx, program).or(before.Retention); asked != before.Retention {
			txn.WriteJSON(tx, r.Key, StatedRetention{program, tx.Now, asked}, 0)
		}
		return nil
	})
}

func askedBy(tx *txn.Tx, program string) (asked Retention) {
	for _, s := range Registered(tx) {
		if s.Program == program {
			asked = asked.longer(s.Retention)
		}
	}
	return asked
}

// WithdrawRetention forgets what a program has asked for.
func WithdrawRetention(ctx context.Context, db *txn.DB, program string, by txn.Actor) error {
	if err := refusal.CheckName("the program's name", program); err != nil {
		return err
	}
	return db.Update(ctx, func(tx *txn.Tx) error {
		r := tx.Record(keyspace.Retention + program)
		switch {
		case !r.Exists && !tx.Unsure:
			return refusal.NotFound("no program called %q has stated a retention", program)
		case askedBy(tx, program) != Retention{}:
			return refusal.State("a running server of %q states a retention; take that out of its settings, or stop it, first", program)
		}
		if by.Saw != "" && r.Exists {
			var stated []StatedRetention
			for _, other := range tx.ScanAll(keyspace.Retention) {
				if s, exists := txn.ReadJSON[StatedRetention](tx, other.Key); exists {
					stated = append(stated, s)
				}
			}
			if by.Saw != RetentionVersion(stated) {
				return refusal.State("a program's retention has changed since it was shown, so withdrawing that of %q may erase more", program)
			}
		}
		r.Delete()
		return nil
	})
}

// ReadRetention returns the retention in force, which for each field is the longest
// that is stated or else the default, and the statements by program. It fails if
// one is damaged, since that may have been the longest.
func ReadRetention(ctx context.Context, db *txn.DB) (inForce Retention, stated []StatedRetention, err error) {
	tx := db.Read(ctx)
	for _, r := range tx.ScanAll(keyspace.Retention) {
		stated = append(stated, txn.DecodeJSON[StatedRetention](tx, r))
	}
	return InForce(stated, db.Traits), stated, tx.Err
}

// RetentionVersion covers all statements, since what withdrawing one erases depends on the others.
func RetentionVersion(stated []StatedRetention) string {
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE(fmt.Append(nil, stated)))
}

// InForce returns the retention that some statements make on a store.
func InForce(stated []StatedRetention, traits store.Traits) (longest Retention) {
	for _, s := range stated {
		longest = longest.longer(s.Retention)
	}
	usual := Retention{Age: 24 * time.Hour, Count: 1_000_000, LogBytes: 1 << 30}
	if traits.InMemory {
		usual.Count, usual.LogBytes = 100_000, 128<<20
	}
	return longest.or(usual)
}
