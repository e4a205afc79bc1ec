package lifecycle

import (
	"context"
	"time"

	"github.com/errand/errand/internal/machine"
	"github.com/errand/errand/store"
)

// A job that holds a Limit's slot and runs at most once is a sole run. To cancel it
// would fail it for good, so its server lets it go on for a long grace while it is
// cut off. Others therefore leave it, and its slot, with a lost server for longer
// than that grace, unless they know that the server's process is gone.

// lostPrefix starts the key of a lost server, which lasts for as long as it keeps its sole runs.
const lostPrefix = ExpiringPrefix + "lost/"

// IsSoleRun reports whether a claimed job is a sole run.
func (j *Job) IsSoleRun() bool { return j.HoldsSlot && j.AtMostOnce }

// SoleRunGrace returns how long a server with the given lease lets a sole run go on
// after its last heartbeat.
func SoleRunGrace(lease time.Duration) time.Duration { return 30 * lease }

// markLost leaves a server its sole runs for their grace, and a fifth more in which to stop.
func (tx *txn) markLost(id store.ID) {
	server, _ := decodeSound[Server](tx.record(serverPrefix + hexID(id)).Value)
	pulse, _ := decodeSound[Pulse](tx.record(PulseKey(id)).Value)
	until := tx.now.Add(SoleRunGrace(pulse.Lease) * 6 / 5)
	for _, owner := range append(pulse.FormerIDs, RunID(id)) {
		writeJSON(tx, lostPrefix+hexID(store.ID(owner)), server.Process, until)
	}
}

// Orphans returns those of the Running jobs that no server can still be relied on to
// run, and whether it has left any sole run with a lost server. The jobs must have
// been read before the call, since a server registers before it claims.
func (e *Engine) Orphans(ctx context.Context, running []store.Job) (orphans []store.Job, someLeft bool, err error) {
	now, err := e.Now(ctx)
	if err != nil {
		return nil, false, err
	}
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
		process, _ := decodeSound[machine.Process](r.Value)
		return rejoined[owner] || r.exists && r.Due > now && !process.Gone()
	}
	for _, j := range running {
		switch {
		case alive[j.Owner]:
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
