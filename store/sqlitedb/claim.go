package sqlitedb

import (
	"database/sql"
	"encoding/json"
	"maps"
	"slices"

	"github.com/errand/errand/store"
)

const (
	lanesOfKinds = `SELECT lane, kind FROM json_each(?) CROSS JOIN errand_lanes ON queue = ? AND kind = value`

	claimColumns = `SELECT seq, lane, id, priority, version, claims, labels, ` + argsColumn + `, meta FROM errand_jobs j`

	nextOfLane = claimColumns + ` INDEXED BY errand_jobs_order WHERE state = 1 AND lane = ? ORDER BY rank, changed, seq` + limit

	// SQLite leaves each lane at its first job that is not among the best so far.
	nextOfLanes = claimColumns + ` WHERE seq IN (
		SELECT seq FROM errand_jobs INDEXED BY errand_jobs_order
		WHERE state = 1 AND lane IN (SELECT value FROM json_each(?)) ORDER BY rank, changed, seq` + limit + `
	) ORDER BY rank, changed, seq`

	markRunning = `UPDATE OR FAIL errand_jobs
		SET state = 2, rank = 0, changed = ?, owner = ?, claims = claims + 1, version = version + 1
		WHERE seq BETWEEN ? AND ?`
)

func (w *jobWriter) claim(x store.Exchange) (claimed []store.Job, err error) {
	for _, want := range x.Want {
		if claimed, err = w.appendClaims(claimed, want, x); err != nil {
			return nil, err
		}
	}
	return claimed, nil
}

// appendClaims reads the jobs that want takes, and makes them Running.
func (w *jobWriter) appendClaims(jobs []store.Job, want store.Want, x store.Exchange) ([]store.Job, error) {
	lanes, err := w.wantedLanes(want)
	if err != nil || len(lanes) == 0 || want.N <= 0 {
		return jobs, err
	}
	var seqs []int64
	numbers := slices.Collect(maps.Keys(lanes))
	text, args := nextOfLane, []any{numbers[0], int64(want.N)}
	if len(numbers) > 1 {
		text, args[0] = nextOfLanes, jsonArray(numbers)
	}
	var r jobRow
	dest := []any{&r.seq, &r.lane, &r.id, &r.priority, &r.version, &r.claims, &r.labels, &r.args, &r.meta}
	err = w.each(text, args, func(rows *sql.Rows) error {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		if len(seqs) == 1 {
			jobs = slices.Grow(jobs, min(want.N, 4096)-1)
		}
		j := r.job(lanes[r.lane], true)
		j.State, j.Was, j.Owner, j.Changed = store.Running, store.Running, x.Owner, x.Now
		j.Claims++
		j.Version++
		jobs, seqs = append(jobs, j), append(seqs, r.seq)
		return w.count(j.Lane, store.Enqueued, store.Running)
	})
	// Jobs are mostly claimed in the order of storing, so one statement writes each run of neighbouring rows.
	slices.Sort(seqs)
	for err == nil && len(seqs) > 0 {
		n := 1
		for n < len(seqs) && seqs[n] == seqs[n-1]+1 {
			n++
		}
		err = w.exec(markRunning, int64(x.Now), x.Owner[:], seqs[0], seqs[n-1])
		seqs = seqs[n:]
	}
	return jobs, err
}

// wantedLanes returns those of want's lanes that exist, by number.
func (w *jobWriter) wantedLanes(want store.Want) (map[int64]store.Lane, error) {
	lanes := map[int64]store.Lane{}
	err := w.each(lanesOfKinds, []any{jsonArray(want.Kinds), want.Queue}, func(rows *sql.Rows) error {
		var lane int64
		l := store.Lane{Queue: want.Queue}
		err := rows.Scan(&lane, &l.Kind)
		lanes[lane], w.lanes[l] = l, lane
		return err
	})
	return lanes, err
}

// jsonArray makes one parameter of a list, for json_each.
func jsonArray[T string | int64](values []T) string {
	text, _ := json.Marshal(values) // It cannot fail for these types.
	return string(text)
}
