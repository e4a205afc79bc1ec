package lifecycle

import (
	"context"
	"maps"

	"github.com/errand/errand/store"
)

// Stranded returns, by ID, those of some Running jobs whose server has not been heard from
// within its lease. A sole run that stays with a lost server has the time until which it
// does. As for Orphans, the jobs must have been read before the call.
func (e *Engine) Stranded(ctx context.Context, running []*Job) (map[store.ID]store.Time, error) {
	now, err := e.Now(ctx)
	if err != nil {
		return nil, err
	}
	tx := e.reading(ctx)
	live, stranded := tx.owners(now), map[store.ID]store.Time{}
	for _, j := range running {
		if live[j.Owner] {
			continue
		}
		stranded[j.ID] = 0
		if !j.IsSoleRun() {
			continue
		}
		if lost, _ := decodeSound[lostServer](tx.record(lostPrefix + hexID(j.Owner)).Value); lost.Until > now {
			stranded[j.ID] = lost.Until
		}
	}
	return stranded, tx.err
}

// owners returns the IDs under which registered servers hold jobs, and whether each is live.
func (tx *txn) owners(now store.Time) map[store.ID]bool {
	live := map[store.ID]bool{}
	for _, r := range tx.scanAll(PulsePrefix) {
		pulse, _ := decodeSound[Pulse](r.Value)
		for _, id := range append(pulse.FormerIDs, RunID(ServerOf(r.Key))) {
			live[store.ID(id)] = pulse.Age(now) < pulse.Lease
		}
	}
	return live
}

// CountStranded counts the Running jobs of servers that are silent, or were lately judged dead.
func (e *Engine) CountStranded(ctx context.Context) (n int, err error) {
	now, err := e.Now(ctx)
	if err != nil {
		return 0, err
	}
	tx := e.reading(ctx)
	owners := map[store.ID]bool{}
	for _, r := range tx.scanAll(lostPrefix) {
		// The record lasts for weeks. A server that starts late may keep the runs past Until, but not for long.
		if lost, _ := decodeSound[lostServer](r.Value); lost.Until.Add(10*lost.Keeps) > now {
			owners[idAtEnd(r.Key)] = false
		}
	}
	maps.Copy(owners, tx.owners(now))
	for owner, live := range owners {
		q := Query{States: []store.State{Running}, Owner: owner, Limit: page}
		for more := !live; more; more = q.Cursor != "" {
			var jobs []store.Job
			jobs, q.Cursor = tx.query(q)
			n += len(jobs)
		}
	}
	return n, tx.err
}
