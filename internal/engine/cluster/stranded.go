package cluster

import (
	"context"
	"maps"

	"github.com/google/uuid"

	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// Stranded returns, by ID, those of some Running jobs whose server has not been heard from
// within its lease. A sole run that stays with a lost server has the time until which it
// does. As for Orphans, the jobs must have been read before the call.
func Stranded(ctx context.Context, db *txn.DB, running []*job.Job) (map[store.ID]store.Time, error) {
	now, err := db.Now(ctx)
	if err != nil {
		return nil, err
	}
	tx := db.Read(ctx)
	live, stranded := owners(tx, now), map[store.ID]store.Time{}
	for _, j := range running {
		if live[j.Owner] {
			continue
		}
		stranded[j.ID] = 0
		if !j.IsSoleRun() {
			continue
		}
		if lost, _ := codec.Sound[lostServer](tx.Record(keyspace.LostServer + keyspace.Hex(j.Owner)).Value); lost.Until > now {
			stranded[j.ID] = lost.Until
		}
	}
	return stranded, tx.Err
}

// owners returns the IDs under which registered servers hold jobs, and whether each is live.
func owners(tx *txn.Tx, now store.Time) map[store.ID]bool {
	live := map[store.ID]bool{}
	for _, r := range tx.ScanAll(keyspace.Heartbeat) {
		heartbeat, _ := codec.Sound[Heartbeat](r.Value)
		for _, id := range append(heartbeat.FormerIDs, uuid.UUID(keyspace.IDAtEnd(r.Key))) {
			live[store.ID(id)] = heartbeat.Age(now) < heartbeat.Lease
		}
	}
	return live
}

// CountStranded counts the Running jobs of servers that are silent, or were lately judged dead.
func CountStranded(ctx context.Context, db *txn.DB) (n int, err error) {
	now, err := db.Now(ctx)
	if err != nil {
		return 0, err
	}
	tx := db.Read(ctx)
	lost := map[store.ID]bool{}
	for _, r := range tx.ScanAll(keyspace.LostServer) {
		// The record lasts for weeks. A server that starts late may keep the runs past Until, but not for long.
		if s, _ := codec.Sound[lostServer](r.Value); s.Until.Add(10*s.Keeps) > now {
			lost[keyspace.IDAtEnd(r.Key)] = false
		}
	}
	maps.Copy(lost, owners(tx, now))
	for owner, live := range lost {
		if !live {
			for range tx.ListAll(txn.RunningOn(owner)) {
				n++
			}
		}
	}
	return n, tx.Err
}
