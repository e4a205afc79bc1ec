package lifecycle

import (
	"context"
	"crypto/rand"
	"encoding/json"

	"github.com/errand/errand/store"
)

// pausedQueuesKey holds one record for all paused queues, so that a server
// learns of them in one read.
const pausedQueuesKey = "paused-queues"

// Pause says since when a queue is paused, and by whom if known.
type Pause struct {
	Since store.Time
	By    string `json:",omitzero"`
	// Mark is random. It tells apart two pauses to which a coarse clock gives one time.
	Mark string `json:",omitzero"`
}

// PauseQueue stops or resumes claims from a queue.
func (e *Engine) PauseQueue(ctx context.Context, queue string, paused bool, by Actor) error {
	if err := CheckName("the queue's name", queue); err != nil {
		return err
	}
	return e.update(ctx, func(tx *txn) error {
		var all map[string]Pause
		r := tx.record(pausedQueuesKey)
		// A damaged record stops all claims, until this replaces it.
		damaged := r.exists && json.Unmarshal(r.Value, &all) != nil
		pause, was := all[queue]
		// A version that is stale only from this call's own write is no reason to refuse.
		if err := by.checkQueue(queue, pause); err != nil && (was != paused || !tx.unsure) {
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
			all[queue] = Pause{tx.now, Clip(by.Name, MaxName), rand.Text()[:6]}
		}
		writeJSON(tx, pausedQueuesKey, all, 0)
		if len(all) == 0 {
			r.delete()
		}
		tx.control = true
		return nil
	})
}

// PausedQueues returns the paused queues.
func (e *Engine) PausedQueues(ctx context.Context) (map[string]Pause, error) {
	tx := e.reading(ctx)
	all, _ := readJSON[map[string]Pause](tx, pausedQueuesKey)
	return all, tx.err
}
