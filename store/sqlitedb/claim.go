package sqlitedb

import (
	"database/sql"
	"encoding/json"
	"slices"

	"github.com/errand/errand/store"
)

const (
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
		if want.N <= 0 {
			continue
		}
		from := len(claimed)
		var seqs []int64
		if claimed, seqs, err = w.appendNext(claimed, want); err != nil {
			return nil, err
		}
		if err := w.markRunning(seqs, x); err != nil {
			return nil, err
		}
		for i := from; i < len(claimed); i++ {
			j := &claimed[i]
			j.State, j.Was, j.Owner, j.Changed = store.Running, store.Running, x.Owner, x.Now
			j.Claims++
			j.Version++
			if err := w.count(j.Lane, store.Enqueued, store.Running); err != nil {
				return nil, err
			}
		}
	}
	return claimed, nil
}

// appendNext reads the jobs that want would take, and their rows' numbers.
func (w *jobWriter) appendNext(jobs []store.Job, want store.Want) (_ []store.Job, seqs []int64, err error) {
	lanes, err := w.wantedLanes(want)
	if err != nil || len(lanes) == 0 {
		return jobs, nil, err
	}
	numbers := make([]int64, 0, len(lanes))
	for lane := range lanes {
		numbers = append(numbers, lane)
	}
	text, args := nextOfLane, []any{numbers[0], int64(want.N)}
	if len(numbers) > 1 {
		text, args[0] = nextOfLanes, jsonArray(numbers)
	}
	var r jobRow
	dest := []any{&r.seq, &r.lane, &r.id, &r.priority, &r.version, &r.claims, &r.labels, &r.args, &r.meta}
	err = w.each(statement{text: text}, args, func(rows *sql.Rows) error {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		if len(seqs) == 1 {
			jobs = slices.Grow(jobs, min(want.N, 4096)-1)
		}
		jobs = append(jobs, r.job(lanes[int64(r.lane)], true))
		seqs = append(seqs, int64(r.seq))
		return nil
	})
	return jobs, seqs, err
}

// wantedLanes returns those of want's lanes that exist, by number.
func (w *jobWriter) wantedLanes(want store.Want) (map[int64]store.Lane, error) {
	lanes := map[int64]store.Lane{}
	var unknown []store.Lane
	for _, kind := range want.Kinds {
		l := store.Lane{Queue: want.Queue, Kind: kind}
		if lane, ok := w.lanes[l]; ok {
			lanes[lane] = l
		} else {
			unknown = append(unknown, l)
		}
	}
	err := queryAll(w.session, `SELECT lane, kind FROM (VALUES {(?, ?)}) CROSS JOIN errand_lanes ON queue = column1 AND kind = column2`,
		unknown, func(args []any, l *store.Lane) []any { return append(args, l.Queue, l.Kind) },
		func(rows *sql.Rows) error {
			var lane int64
			l := store.Lane{Queue: want.Queue}
			err := rows.Scan(&lane, &l.Kind)
			lanes[lane], w.lanes[l] = l, lane
			return err
		})
	return lanes, err
}

// markRunning writes each run of neighbouring rows with one statement. Jobs
// are mostly claimed in the order of storing, so the runs are long.
func (w *jobWriter) markRunning(seqs []int64, x store.Exchange) error {
	slices.Sort(seqs)
	for len(seqs) > 0 {
		n := 1
		for n < len(seqs) && seqs[n] == seqs[n-1]+1 {
			n++
		}
		if err := w.exec(markRunning, int64(x.Now), x.Owner[:], seqs[0], seqs[n-1]); err != nil {
			return err
		}
		seqs = seqs[n:]
	}
	return nil
}

// jsonArray makes one parameter of a list, for json_each.
func jsonArray[T string | int64](values []T) string {
	text, _ := json.Marshal(values) // cannot fail for these types
	return string(text)
}
