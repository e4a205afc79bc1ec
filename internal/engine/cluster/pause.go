package cluster

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// Pause says since when a queue is paused, and by whom if known.
type Pause struct {
	Since store.Time
	By    string `json:",omitzero"`
	// Mark is random. It tells apart two pauses to which a coarse clock gives one time.
	Mark string `json:",omitzero"`
}

// PauseQueue stops or resumes claims from a queue.
func PauseQueue(ctx context.Context, db *txn.DB, queue string, paused bool, by txn.Actor) error {
	if err := refusal.CheckName("the queue's name", queue); err != nil {
		return err
	}
	return db.Update(ctx, func(tx *txn.Tx) error {
		var all map[string]Pause
		r := tx.Record(keyspace.PausedQueues)
		// A damaged record stops all claims, until this replaces it.
		damaged := r.Exists && json.Unmarshal(r.Value, &all) != nil
		pause, was := all[queue]
		// A version that is stale only from this call's own write is no reason to refuse.
		if err := checkPause(by, queue, pause); err != nil && (was != paused || !tx.Unsure) {
			return err
		}
		if was == paused && !damaged {
			return nil
		}
		if all == nil {
			all = map[string]Pause{}
		}
		delete(all, queue)
		if paused {
			all[queue] = Pause{tx.Now, job.Clip(by.Name, refusal.MaxName), rand.Text()[:6]}
		}
		txn.WriteJSON(tx, keyspace.PausedQueues, all, 0)
		if len(all) == 0 {
			r.Delete()
		}
		tx.Control = true
		return nil
	})
}

// PausedQueues returns the paused queues. They share one record, so that this is one read.
func PausedQueues(ctx context.Context, db *txn.DB) (map[string]Pause, error) {
	tx := db.Read(ctx)
	all, _ := txn.ReadJSON[map[string]Pause](tx, keyspace.PausedQueues)
	return all, tx.Err
}

// Version returns the version of a queue with this pause, or with the zero Pause, of one that runs.
func (p Pause) Version() string { return strconv.FormatInt(int64(p.Since), 36) + p.Mark }

func checkPause(a txn.Actor, queue string, p Pause) error {
	what := fmt.Sprintf("the queue %q", queue)
	switch {
	case a.Accepts(p.Version()):
		return nil
	case p.Since == 0:
		return txn.Stale(what, "it was resumed")
	}
	return txn.Stale(what, txn.Deed{Time: p.Since, Deed: txn.Actor{Name: p.By}.Did("paused")}.String())
}
