package txn

import (
	"testing"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/store/memstore"
)

// On SQLite the update that runs alone may be waiting for the reader's own transaction.
func TestReadsDoNotWaitForUpdates(t *testing.T) {
	db := New(memstore.New())
	db.updating.Lock()
	defer db.updating.Unlock()
	tx := db.Read(t.Context())
	if tx.Record("absent").Exists || tx.Peek(job.NewID()) != nil || len(tx.ScanAll("a")) > 0 || tx.Err != nil {
		t.Errorf("an empty store has something, or fails with %v", tx.Err)
	}
}
