package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/errand/errand/internal/base/machine"
	"github.com/errand/errand/store"
)

// A job that holds a Limit's slot and runs at most once is a sole run. To cancel it
// would fail it for good, so its server lets it go on for a long grace while it is
// cut off. Others therefore leave it, and its slot, with a lost server for longer
// than that grace, unless they know that the server's process is gone.

const (
	lostPrefix = ExpiringPrefix + "lost/"
	// lostMemory only clears the record away. How long it holds is never read off the
	// store's clock, which may step.
	lostMemory = 30 * 24 * time.Hour
)

// lostServer is the record of a server that was judged dead.
type lostServer struct {
	machine.Process
	Keeps time.Duration // its sole runs, from when another server first sees this
	Until store.Time    // about when that ends, for people
}

// lostWatch remembers when this process first saw each version of such a record.
type lostWatch struct{ firstSeen sync.Map }

func (w *lostWatch) watchedFor(r store.Record) time.Duration {
	first, _ := w.firstSeen.LoadOrStore(fmt.Sprint(r.Key, " ", r.Version), time.Now())
	return time.Since(first.(time.Time))
}

// IsSoleRun reports whether a claimed job is a sole run.
func (j *Job) IsSoleRun() bool { return j.HoldsSlot && j.AtMostOnce }

// SoleRunGrace returns how long a server with the given lease lets a sole run go on
// after its last heartbeat.
func SoleRunGrace(lease time.Duration) time.Duration { return 30 * lease }

// markLost leaves a server its sole runs for their grace, and a fifth more in which to stop.
func (tx *txn) markLost(id store.ID) {
	server, _ := decodeSound[Server](tx.record(serverPrefix + hexID(id)).Value)
	pulse, _ := decodeSound[Pulse](tx.record(PulseKey(id)).Value)
	keeps := SoleRunGrace(pulse.Lease) * 6 / 5
	for _, owner := range append(pulse.FormerIDs, RunID(id)) {
		if tx.hasSoleRun(store.ID(owner)) {
			writeJSON(tx, lostPrefix+hexID(store.ID(owner)), lostServer{server.Process, keeps, tx.now.Add(keeps)}, tx.now.Add(lostMemory))
		}
	}
}

// hasSoleRun needs no guard, since a server that has been silent for its lease starts no job.
func (tx *txn) hasSoleRun(owner store.ID) bool {
	for q := (Query{States: []store.State{Running}, Owner: owner, Limit: page}); ; {
		var running []store.Job
		running, q.Cursor = tx.query(q)
		found := slices.ContainsFunc(running, func(j store.Job) bool { return Load(j).IsSoleRun() })
		if found || q.Cursor == "" {
			return found
		}
	}
}

// Orphans returns those of the Running jobs that no server can still be relied on to
// run, and whether it has left any sole run with a lost server. The jobs must have
// been read before the call, since a server registers before it claims.
func (e *Engine) Orphans(ctx context.Context, running []store.Job) (orphans []store.Job, someLeft bool, err error) {
	tx := e.reading(ctx)
	alive, rejoined := map[store.ID]bool{}, map[store.ID]bool{}
	for _, r := range tx.scanAll(PulsePrefix) {
		alive[ServerOf(r.Key)] = true
		pulse, _ := decodeSound[Pulse](r.Value)
		for _, id := range pulse.FormerIDs {
			rejoined[store.ID(id)] = true
		}
	}
	mayStillRun := func(owner store.ID) bool {
		r := tx.record(lostPrefix + hexID(owner))
		lost, _ := decodeSound[lostServer](r.Value)
		return r.exists && e.lost.watchedFor(r.Record) < lost.Keeps && !lost.Gone()
	}
	for _, j := range running {
		switch {
		case alive[j.Owner], rejoined[j.Owner] && Load(j).IsSoleRun():
		case Load(j).IsSoleRun() && mayStillRun(j.Owner):
			someLeft = true
		default:
			orphans = append(orphans, j)
		}
	}
	if tx.err != nil {
		return nil, false, tx.err
	}
	return orphans, someLeft, nil
}
