package lifecycle

import (
	"errors"
	"testing"

	"github.com/errand/errand/store/memstore"
)

// On SQLite the holder of the turn may be waiting for the reader's own transaction.
func TestReadsDoNotWaitForTheTurn(t *testing.T) {
	e, ctx := New(memstore.New()), t.Context()
	e.turn.Lock()
	defer e.turn.Unlock()
	if _, err := e.PausedQueues(ctx); err != nil {
		t.Error(err)
	}
	if _, err := e.Kind(ctx, "absent"); !errors.Is(err, ErrNotFound) {
		t.Errorf("an absent kind gave %v", err)
	}
	if _, err := e.Schedule(ctx, "absent"); !errors.Is(err, ErrNotFound) {
		t.Errorf("an absent schedule gave %v", err)
	}
}
