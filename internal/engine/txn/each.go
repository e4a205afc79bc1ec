package txn

import (
	"context"
	"errors"
	"slices"

	"github.com/errand/errand/internal/engine/codec"
)

// TryAll commits a rule that cannot refuse, unless it keeps conflicting.
func TryAll[T any](ctx context.Context, db *DB, items []T, rule func(*Tx, []T)) error {
	return db.Try(ctx, PatientTries, nil, func(tx *Tx) error {
		rule(tx, items)
		return nil
	})
}

// BlamesItems reports whether err lies with some items of a write, so that the
// others may get through without them.
func BlamesItems(err error) bool { return IsConflict(err) || errors.Is(err, codec.ErrDamaged) }

// Each applies rule to groups of independent items, one commit for a group, and halves
// a group that fails. It returns the items that it could not commit: those that stayed
// in conflict alone, such as a job that a caller's transaction has locked, those that
// need damaged data, and after a failure of the store all that were left.
func Each[T any](ctx context.Context, db *DB, rule func(*Tx, []T), groups ...[]T) (left []T, err error) {
	for _, group := range groups {
		if len(group) > 0 && (err == nil || BlamesItems(err)) {
			failure := TryAll(ctx, db, group, rule)
			switch {
			case failure == nil:
				group = nil
			case len(group) > 1 && BlamesItems(failure):
				group, failure = Each(ctx, db, rule, slices.Collect(slices.Chunk(group, (len(group)+1)/2))...)
			case IsConflict(failure):
				failure = nil
			}
			if failure != nil {
				err = failure
			}
		}
		left = append(left, group...)
	}
	return left, err
}

// Split divides items into groups of at most Page items and about MaxWriteBytes.
func Split[T any](items []T, weight func(T) (items, bytes int)) [][]T {
	var all [][]T
	start, count, total := 0, 0, 0
	for i, item := range items {
		n, bytes := weight(item)
		if i > start && (count+n > Page || total+bytes > MaxWriteBytes) {
			all = append(all, items[start:i:i])
			start, count, total = i, 0, 0
		}
		count, total = count+n, total+bytes
	}
	if start < len(items) {
		all = append(all, items[start:])
	}
	return all
}
