package schedule

import (
	"context"
	"slices"

	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/txn"
)

// Declare brings the stored schedules in line with what a server declares: it
// sets each that no later server declares, and withdraws its program from each
// that none of the program's live servers does.
func Declare(ctx context.Context, db *txn.DB, self *cluster.Server, declared []Definition) error {
	stored, err := All(ctx, db)
	if err != nil {
		return err
	}
	type item struct {
		name string
		own  *Definition
	}
	var items []item
	for i := range declared {
		items = append(items, item{declared[i].Name, &declared[i]})
	}
	for _, s := range stored {
		if slices.Contains(s.Programs, self.Program) && !self.Declares(s.Name) {
			items = append(items, item{name: s.Name})
		}
	}
	if err := markSkipping(ctx, db, stored); err != nil {
		return err
	}
	for some := range slices.Chunk(items, txn.Page/2) {
		err := db.Update(ctx, func(tx *txn.Tx) error {
			servers := cluster.Registered(tx)
			keys := make([]string, 0, 2*len(some))
			for _, it := range some {
				keys = append(keys, keyspace.Schedule+it.name, keyspace.SchedulePause+it.name)
			}
			tx.LoadRecords(keys...)
			for _, it := range some {
				if it.own == nil {
					if !slices.ContainsFunc(servers, func(s cluster.Server) bool { return s.Program == self.Program && s.Declares(it.name) }) {
						withdraw(tx, it.name, self.Program)
					}
				} else if !slices.ContainsFunc(servers, func(s cluster.Server) bool { return s.StartedAfter(self) && s.Declares(it.name) }) {
					tx.Fail(set(tx, *it.own, self.Program, txn.Actor{}))
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func withdraw(tx *txn.Tx, name, program string) {
	s, _ := txn.ReadJSON[Schedule](tx, keyspace.Schedule+name)
	i := slices.Index(s.Programs, program)
	if i < 0 {
		return
	}
	s.Programs = slices.Delete(s.Programs, i, i+1)
	if len(s.Programs) > 0 {
		save(tx, &s)
		return
	}
	tx.Record(keyspace.Schedule + name).Delete()
	if s.Paused {
		tx.Record(keyspace.SchedulePause+name).Put(nil, tx.Now.Add(pauseMemory))
	}
}
