package lifecycle

import (
	"cmp"
	"context"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// In a transaction that runs beside other writers, an enqueue takes no lock that it
// can do without: it inserts its jobs unresolved, and a server looks at their parents,
// keys and limits after the commit. Two things are done sooner. An idempotency key
// that is already visible is honoured at once. And a caller who asks whether a job is
// a duplicate can be told only if the job takes its keys now.

// enqueueBesideOthers stores a call inside such a transaction.
func (e *Engine) enqueueBesideOthers(ctx context.Context, c *call) error {
	tx := &Tx{Tx: e.Read(ctx)}
	for from := 0; from < len(c.drafts); from += txn.Page {
		var keys []string
		for _, j := range c.drafts[from:min(from+txn.Page, len(c.drafts))] {
			keys = append(keys, idempotencyRecords(j)...)
		}
		tx.LoadRecords(keys...)
	}
	// The jobs are written in order, in stretches that ask or do not.
	asks := func(i int) bool {
		return c.ids[i] == c.drafts[i].ID && c.drafts[i].AsksIfDuplicate && c.drafts[i].HasKeys()
	}
	var stretches [][]int
	for i, j := range c.drafts {
		c.ids[i] = cmp.Or(tx.idempotencyHolder(j), j.ID)
		switch last := len(stretches) - 1; {
		case c.ids[i] != j.ID && !c.graph: // The rest of a graph may refer to a duplicate.
		case last >= 0 && asks(stretches[last][0]) == asks(i):
			stretches[last] = append(stretches[last], i)
		default:
			stretches = append(stretches, []int{i})
		}
	}
	err := tx.Err
	for _, stretch := range stretches {
		for _, group := range txn.Split(stretch, func(i int) (int, int) { return c.drafts[i].Weight() }) {
			switch {
			case err != nil || c.repeatsBatch():
				return err
			case asks(group[0]):
				err = e.Update(ctx, func(tx *Tx) error { return tx.takeKeysNow(c, group) })
			default:
				err = e.insertUnresolved(ctx, c, group)
			}
		}
	}
	return err
}

// repeatsBatch reports whether the call is a batch for which another stands in.
func (c *call) repeatsBatch() bool { return c.drafts[0].IsBatch && c.ids[0] != c.drafts[0].ID }

// takeKeysNow adds some of a call's jobs unresolved, but with their keys.
func (tx *Tx) takeKeysNow(c *call, indexes []int) error {
	var keys []string
	for _, i := range indexes {
		keys = appendKeys(keys, c.drafts[i])
	}
	tx.LoadRecords(keys...)
	for _, i := range indexes {
		j := c.drafts[i].Clone()
		tx.startDebounce(j)
		original := tx.takeKeys(j)
		c.ids[i] = cmp.Or(original, j.ID)
		if j.UniqueKey != "" {
			tx.Job(original) // The guard keeps it from starting before it can see the caller's writes.
		}
		if c.repeatsBatch() {
			break
		}
		if original == job.None || c.graph {
			j.HasTakenKeys = original == job.None
			tx.addUnresolved(j)
		}
	}
	return nil
}

// insertUnresolved stores some of a call's jobs without reading anything.
func (e *Engine) insertUnresolved(ctx context.Context, c *call, indexes []int) error {
	now, err := e.Now(ctx)
	if err != nil {
		return err
	}
	offline, jobs := newScratch(now), make([]store.Job, 0, len(indexes))
	defer offline.free()
	for _, i := range indexes {
		var plain bool
		jobs, plain = offline.appendPlain(jobs, c.drafts[i:i+1])
		if !plain {
			offline.tx.addUnresolved(c.drafts[i])
			jobs = append(jobs, c.drafts[i].Stored())
		}
	}
	return e.Store.Insert(ctx, jobs)
}
