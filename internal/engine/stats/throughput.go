package stats

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// Statistics outlive the jobs that they count: a record for each hour holds a
// tally for each of its minutes.
const (
	statsLife = 35 * 24 * time.Hour
	hour      = store.Time(time.Hour / time.Microsecond)
	minute    = hour / 60
)

// Tally counts attempts by how they ended.
type Tally struct {
	Succeeded int64 `json:",omitzero"`
	Failed    int64 `json:",omitzero"`
}

func statsKey(t store.Time) string { return fmt.Sprintf("%s%08d", keyspace.Throughput, t/hour) }

type hourOfStats struct {
	Start   store.Time
	Minutes [60]Tally
}

// AddTally counts attempts into the current minute.
func AddTally(ctx context.Context, db *txn.DB, t Tally) error {
	return db.Update(ctx, func(tx *txn.Tx) error {
		if tx.Unsure {
			return nil // To count too few is better than to count twice.
		}
		key := statsKey(tx.Now)
		h, _ := txn.ReadJSON[hourOfStats](tx, key)
		h.Start = tx.Now / hour * hour
		m := &h.Minutes[tx.Now%hour/minute]
		m.Succeeded, m.Failed = m.Succeeded+t.Succeeded, m.Failed+t.Failed
		txn.WriteJSON(tx, key, h, h.Start.Add(statsLife))
		return nil
	})
}

// Tallies calls each for every minute with attempts, from the hour of since on, oldest
// first. What a fast clock put into the future counts as of when it was put right.
func Tallies(ctx context.Context, db *txn.DB, since store.Time, each func(minute store.Time, t Tally)) (err error) {
	tx := db.Read(ctx)
	if tx.Now, err = db.Now(ctx); err != nil {
		return err
	}
	byMinute := map[store.Time]Tally{}
	for _, r := range tx.Scan(keyspace.Throughput, statsKey(since-hour), txn.Page) {
		h := txn.DecodeJSON[hourOfStats](tx, r)
		for i, t := range h.Minutes {
			at := tx.AsOfStep(h.Start+store.Time(i)*minute) / minute * minute
			if sum := byMinute[at]; t != (Tally{}) {
				byMinute[at] = Tally{sum.Succeeded + t.Succeeded, sum.Failed + t.Failed}
			}
		}
	}
	for _, at := range slices.Sorted(maps.Keys(byMinute)) {
		each(at, byMinute[at])
	}
	return tx.Err
}
