package lifecycle

import (
	"context"
	"errors"
	"slices"
)

// tryAll commits a rule that cannot refuse, unless it keeps conflicting.
func (e *Engine) tryAll(ctx context.Context, rule func(*txn)) error {
	return e.try(ctx, patientTries, nil, func(tx *txn) error {
		rule(tx)
		return nil
	})
}

// blamesItems reports whether err lies with some items of a write, so that the
// others may get through without them.
func blamesItems(err error) bool { return isConflict(err) || errors.Is(err, errDamaged) }

// updateEach applies rule to independent items in as few commits as it can. It
// returns the items that it could not commit: those that stayed in conflict
// alone, such as a job that a caller's transaction has locked, those that need
// damaged data, and after a failure of the store all that were left.
func updateEach[T any](ctx context.Context, e *Engine, items []T, rule func(*txn, []T)) (left []T, err error) {
	if len(items) == 0 {
		return nil, nil
	}
	switch err = e.tryAll(ctx, func(tx *txn) { rule(tx, items) }); {
	case err == nil:
		return nil, nil
	case len(items) > 1 && blamesItems(err):
		return updateGroups(ctx, e, slices.Collect(slices.Chunk(items, (len(items)+1)/2)), rule)
	case isConflict(err):
		return items, nil
	}
	return items, err
}

func updateGroups[T any](ctx context.Context, e *Engine, groups [][]T, rule func(*txn, []T)) (left []T, err error) {
	for _, group := range groups {
		if err == nil || blamesItems(err) {
			var failure error
			group, failure = updateEach(ctx, e, group, rule)
			if failure != nil {
				err = failure
			}
		}
		left = append(left, group...)
	}
	return left, err
}

// inRuns is updateEach for any number of items.
func inRuns[T any](ctx context.Context, e *Engine, items []T, size func(T) (int, int), rule func(*txn, []T)) (left []T, err error) {
	return updateGroups(ctx, e, runs(items, size), rule)
}

// runs splits items into runs of at most page items and about maxWriteBytes.
func runs[T any](items []T, size func(T) (items, bytes int)) [][]T {
	var all [][]T
	start, count, total := 0, 0, 0
	for i, item := range items {
		n, bytes := size(item)
		if i > start && (count+n > page || total+bytes > maxWriteBytes) {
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
