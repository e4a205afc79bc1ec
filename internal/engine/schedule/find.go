package schedule

import (
	"context"
	"strings"

	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// Search selects schedules.
type Search struct {
	Text     string // in the name, in lower case
	Skipping bool
	After    string // a name
	Limit    int
	MaxScan  int // It names to look at before it returns a cursor; 0 is any number.
}

// Find returns up to s.Limit schedules by name, and the name after which to go on
// if there may be more. It passes over damaged ones.
func Find(ctx context.Context, db *txn.DB, s Search) (found []Schedule, after string, err error) {
	prefix := keyspace.Schedule
	if s.Skipping {
		prefix = keyspace.Skipping
	}
	n := min(s.Limit+1, txn.Page)
	if s.Text != "" {
		n = txn.Page
	}
	after = s.After
	for scanned := n; ; scanned += n {
		tx := db.Read(ctx)
		records := tx.Scan(prefix, prefix+after, n)
		for _, r := range schedulesAmong(tx, records, prefix, s.Text) {
			schedule, sound := codec.Sound[Schedule](r.Value)
			if !sound || s.Skipping && !schedule.keepsSkipping() {
				continue
			}
			if len(found) == s.Limit {
				return found, found[len(found)-1].Name, nil
			}
			found = append(found, schedule)
		}
		if tx.Err != nil || len(records) < n {
			return found, "", tx.Err
		}
		after = strings.TrimPrefix(records[n-1].Key, prefix)
		if s.MaxScan > 0 && scanned >= s.MaxScan {
			return found, after, nil
		}
	}
}

// schedulesAmong returns the records of the schedules that some keys name, if text is in the name.
func schedulesAmong(tx *txn.Tx, named []store.Record, prefix, text string) (schedules []store.Record) {
	var keys []string
	for _, r := range named {
		name := strings.TrimPrefix(r.Key, prefix)
		if !strings.Contains(strings.ToLower(name), text) {
			continue
		}
		keys = append(keys, keyspace.Schedule+name)
		if prefix == keyspace.Schedule {
			tx.AdoptRecords(r)
		}
	}
	tx.LoadRecords(keys...)
	for _, key := range keys {
		schedules = append(schedules, tx.Record(key).Record)
	}
	return schedules
}

// loadMarksOf reads, in one round trip, the marks that a tick of the schedules may write.
func loadMarksOf(tx *txn.Tx, schedules []Schedule) {
	var keys []string
	for i := range schedules {
		if schedules[i].SkipsInARow >= AlarmingSkips-1 {
			keys = append(keys, keyspace.Skipping+schedules[i].Name)
		}
	}
	tx.LoadRecords(keys...)
}
