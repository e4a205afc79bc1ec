package timers

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// When the store's clock was fast and is put right, every time that it gave is left
// in the future, and whatever waits for one would wait until the clock has caught up.
// The sweep notices that and brings those waits forward.
//
// It cannot tell this from a clock that has just become slow, as on a machine that
// boots with no time. So nothing that it does may do harm if the clock jumps forward
// again. It rewrites no time of an ended job, a rate, a key or a statistic: those count
// as of the step for as long as they lie ahead. A delay or a tick that it brings forward
// remembers the time that it had.

// A ClockWatch mends steps of a store's clock. The zero value is ready.
type ClockWatch struct{ jobsChecked atomic.Bool }

// Mend brings forward what a step back has left waiting, and returns the time of the last such step.
func (w *ClockWatch) Mend(ctx context.Context, e *lifecycle.Engine) (step store.Time, err error) {
	var m txn.ClockMark
	var began store.Time
	err = e.DB.Update(ctx, func(tx *txn.Tx) error {
		m, began = tx.MarkClock(), tx.Now
		return nil
	})
	unmended := m.SteppedBack != 0 && !m.Mended
	// Producers leave no mark, so each server also looks once at the jobs themselves.
	if err == nil && (unmended || !w.jobsChecked.Load()) {
		err = e.BringJobsForward(ctx, began)
		w.jobsChecked.Store(err == nil)
	}
	if err != nil || !unmended {
		return m.SteppedBack, err
	}
	if err := bringRecordsForward(ctx, e); err != nil || began.Sub(m.SteppedBack) < txn.ClockSettles {
		return m.SteppedBack, err
	}
	return m.SteppedBack, e.DB.Update(ctx, func(tx *txn.Tx) error {
		tx.MarkMended(m.SteppedBack)
		return nil
	})
}

func bringRecordsForward(ctx context.Context, e *lifecycle.Engine) error {
	for _, class := range classes {
		rule := func(tx *lifecycle.Tx, found []store.Record) {
			for _, key := range reread(tx, found) {
				class.bringForward(tx, key)
			}
		}
		for after := ""; class.bringForward != nil; {
			tx := e.Read(ctx)
			found := tx.Scan(class.prefix, after, txn.Page/2)
			if tx.Err != nil {
				return tx.Err
			}
			if len(found) == 0 {
				break
			}
			after = found[len(found)-1].Key
			if _, err := lifecycle.Each(ctx, e, rule, found); err != nil && !errors.Is(err, codec.ErrDamaged) {
				return err
			}
		}
	}
	return nil
}
