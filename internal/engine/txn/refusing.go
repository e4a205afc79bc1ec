package txn

import (
	"context"

	"github.com/errand/errand/store"
)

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
