package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/errand/errand/store"
)

// What a program says about retention is kept in the store, so that it holds for
// every server, also while that program is down.
const retentionPrefix = "retention/"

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

// StatedRetention is the retention that a program has asked for.
type StatedRetention struct {
	Program string
	Since   store.Time
	Retention
}

// StateRetention stores what the live servers of a program ask for. What none of
// them sets stays as it was.
func (e *Engine) StateRetention(ctx context.Context, program string) error {
	return e.update(ctx, func(tx *txn) error {
		r := tx.record(retentionPrefix + program)
		before, _ := decodeSound[StatedRetention](r.Value)
		if asked := tx.askedBy(program).or(before.Retention); asked != before.Retention {
			r.put(encodeOver(tx, r.Value, &StatedRetention{program, tx.now, asked}), 0)
		}
		return nil
	})
}

func (tx *txn) askedBy(program string) (asked Retention) {
	for _, s := range tx.servers() {
		if s.Program == program {
			asked = asked.longer(s.Retention)
		}
	}
	return asked
}

// WithdrawRetention forgets what a program has asked for.
func (e *Engine) WithdrawRetention(ctx context.Context, program string, by Actor) error {
	if err := CheckName("the program's name", program); err != nil {
		return err
	}
	return e.update(ctx, func(tx *txn) error {
		r := tx.record(retentionPrefix + program)
		switch {
		case !r.exists && !tx.unsure:
			return Refuse(ErrNotFound, "no program called %q has stated a retention", program)
		case tx.askedBy(program) != Retention{}:
			return Refuse(ErrState, "a running server of %q states a retention; take that out of its settings, or stop it, first", program)
		}
		if by.Saw != "" && r.exists {
			var stated []StatedRetention
			for _, other := range tx.scanAll(retentionPrefix) {
				if s, exists := readJSON[StatedRetention](tx, other.Key); exists {
					stated = append(stated, s)
				}
			}
			if by.Saw != RetentionVersion(stated) {
				return Refuse(ErrState, "a program's retention has changed since it was shown, so withdrawing that of %q may erase more", program)
			}
		}
		r.delete()
		return nil
	})
}

// Retention returns the retention in force, which for each field is the longest
// that is stated or else the default, and the statements by program. It fails if
// one is damaged, since that may have been the longest.
func (e *Engine) Retention(ctx context.Context) (inForce Retention, stated []StatedRetention, err error) {
	tx := e.reading(ctx)
	for _, r := range tx.scanAll(retentionPrefix) {
		s, _ := decodeJSON[StatedRetention](tx, r)
		stated = append(stated, s)
	}
	return InForce(stated, e.Traits), stated, tx.err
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
