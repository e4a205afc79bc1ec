package lifecycle

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/errand/errand/store"
)

// Statistics outlive the jobs that they count: a record for each hour holds a
// tally for each of its minutes.
const (
	statsPrefix = ExpiringPrefix + "stats/"
	statsLife   = 35 * 24 * time.Hour
	hour        = store.Time(time.Hour / time.Microsecond)
	minute      = hour / 60
)

// Tally counts attempts by how they ended.
type Tally struct {
	Succeeded int64 `json:",omitzero"`
	Failed    int64 `json:",omitzero"`
}

func statsKey(t store.Time) string { return fmt.Sprintf("%s%08d", statsPrefix, t/hour) }

type hourOfStats struct {
	Start   store.Time
	Minutes [60]Tally
}

// AddTally counts attempts into the current minute.
func (e *Engine) AddTally(ctx context.Context, t Tally) error {
	return e.update(ctx, func(tx *txn) error {
		if tx.unsure {
			return nil // better short than double
		}
		key := statsKey(tx.now)
		h, _ := readJSON[hourOfStats](tx, key)
		h.Start = tx.now / hour * hour
		m := &h.Minutes[tx.now%hour/minute]
		m.Succeeded, m.Failed = m.Succeeded+t.Succeeded, m.Failed+t.Failed
		writeJSON(tx, key, h, h.Start.Add(statsLife))
		return nil
	})
}

// Tallies calls each for every minute with attempts, from the hour of since on, oldest
// first. What a fast clock put into the future counts as of when it was put right.
func (e *Engine) Tallies(ctx context.Context, since store.Time, each func(minute store.Time, t Tally)) (err error) {
	tx := e.reading(ctx)
	if tx.now, err = e.Now(ctx); err != nil {
		return err
	}
	byMinute := map[store.Time]Tally{}
	for _, r := range tx.scan(statsPrefix, statsKey(since-hour), page) {
		h, _ := decodeJSON[hourOfStats](tx, r)
		for i, t := range h.Minutes {
			at := tx.asOfStep(h.Start+store.Time(i)*minute) / minute * minute
			if sum := byMinute[at]; t != (Tally{}) {
				byMinute[at] = Tally{sum.Succeeded + t.Succeeded, sum.Failed + t.Failed}
			}
		}
	}
	for _, at := range slices.Sorted(maps.Keys(byMinute)) {
		each(at, byMinute[at])
	}
	return tx.err
}
