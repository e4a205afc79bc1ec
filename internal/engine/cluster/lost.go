package cluster

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/errand/errand/internal/base/machine"
	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// A job that holds a Limit's slot and runs at most once is a sole run. To cancel it
// would fail it for good, so its server lets it go on for a long grace while it is
// cut off. Others therefore leave it, and its slot, with a lost server for longer
// than that grace, unless they know that the server's process is gone.

const (
	// lostMemory is when the record is deleted. How long the server keeps its sole runs is
	// measured by each watcher, since the store's clock may step.
	lostMemory = 30 * 24 * time.Hour
)

// lostServer is the record of a server that was judged dead.
type lostServer struct {
	machine.Process
	Keeps time.Duration // It is how long it keeps its sole runs, from when another server first sees this.
	Until store.Time    // It is about when that ends, for people.
}

// A LostWatch remembers when this process first saw each version of such a record.
type LostWatch struct{ firstSeen sync.Map }

func (w *LostWatch) watchedFor(r store.Record) time.Duration {
	first, _ := w.firstSeen.LoadOrStore(fmt.Sprint(r.Key, " ", r.Version), time.Now())
	return time.Since(first.(time.Time))
}

// SoleRunGrace returns how long a server with the given lease lets a sole run go on
// after its last heartbeat.
func SoleRunGrace(lease time.Duration) time.Duration { return 30 * lease }

// markLost leaves a server its sole runs for their grace, and a fifth more in which to stop.
func markLost(tx *txn.Tx, id store.ID) {
	server, _ := codec.Sound[Server](tx.Record(keyspace.Server + keyspace.Hex(id)).Value)
	heartbeat, _ := codec.Sound[Heartbeat](tx.Record(HeartbeatKey(id)).Value)
	keeps := SoleRunGrace(heartbeat.Lease) * 6 / 5
	for _, owner := range append(heartbeat.FormerIDs, uuid.UUID(id)) {
		if hasSoleRun(tx, store.ID(owner)) {
			txn.WriteJSON(tx, keyspace.LostServer+keyspace.Hex(store.ID(owner)), lostServer{server.Process, keeps, tx.Now.Add(keeps)}, tx.Now.Add(lostMemory))
		}
	}
}

// hasSoleRun needs no guard, since a server that has been silent for its lease starts no job.
func hasSoleRun(tx *txn.Tx, owner store.ID) bool {
	for j := range tx.ListAll(txn.RunningOn(owner)) {
		if job.Load(j).IsSoleRun() {
			return true
		}
	}
	return false
}

// Orphans returns those of the Running jobs that no server can still be relied on to
// run, and whether it has left any sole run with a lost server. The jobs must have
// been read before the call, since a server registers before it claims.
func (w *LostWatch) Orphans(ctx context.Context, db *txn.DB, running []store.Job) (orphans []store.Job, someLeft bool, err error) {
	tx := db.Read(ctx)
	alive, rejoined := map[store.ID]bool{}, map[store.ID]bool{}
	for _, r := range tx.ScanAll(keyspace.Heartbeat) {
		alive[keyspace.IDAtEnd(r.Key)] = true
		heartbeat, _ := codec.Sound[Heartbeat](r.Value)
		for _, id := range heartbeat.FormerIDs {
			rejoined[store.ID(id)] = true
		}
	}
	mayStillRun := func(owner store.ID) bool {
		r := tx.Record(keyspace.LostServer + keyspace.Hex(owner))
		lost, _ := codec.Sound[lostServer](r.Value)
		return r.Exists && w.watchedFor(r.Record) < lost.Keeps && !lost.Gone()
	}
	for _, j := range running {
		switch {
		case alive[j.Owner], rejoined[j.Owner] && job.Load(j).IsSoleRun():
		case job.Load(j).IsSoleRun() && mayStillRun(j.Owner):
			someLeft = true
		default:
			orphans = append(orphans, j)
		}
	}
	if tx.Err != nil {
		return nil, false, tx.Err
	}
	return orphans, someLeft, nil
}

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
