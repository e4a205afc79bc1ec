package lifecycle

import (
	"context"
	"slices"
	"strings"

	"github.com/errand/errand/store"
)

// ScheduleSearch selects schedules.
type ScheduleSearch struct {
	Text     string // in the name, in lower case
	Skipping bool
	After    string // a name
	Limit    int
	MaxScan  int // names to look at before giving a place back; 0 is any number
}

// FindSchedules returns up to s.Limit schedules by name, and the name after which to go on
// if there may be more. It passes over damaged ones.
func (e *Engine) FindSchedules(ctx context.Context, s ScheduleSearch) (found []Schedule, after string, err error) {
	prefix := schedulePrefix
	if s.Skipping {
		prefix = skippingPrefix
	}
	n := min(s.Limit+1, page)
	if s.Text != "" {
		n = page
	}
	after = s.After
	for scanned := n; ; scanned += n {
		tx := e.reading(ctx)
		records := tx.scan(prefix, prefix+after, n)
		for _, r := range tx.schedulesAmong(records, prefix, s.Text) {
			schedule, sound := decodeSound[Schedule](r.Value)
			if !sound || s.Skipping && !schedule.keepsSkipping() {
				continue
			}
			if len(found) == s.Limit {
				return found, found[len(found)-1].Name, nil
			}
			found = append(found, schedule)
		}
		if tx.err != nil || len(records) < n {
			return found, "", tx.err
		}
		after = strings.TrimPrefix(records[n-1].Key, prefix)
		if s.MaxScan > 0 && scanned >= s.MaxScan {
			return found, after, nil
		}
	}
}

// schedulesAmong returns the records of the schedules that some keys name, if text is in the name.
func (tx *txn) schedulesAmong(named []store.Record, prefix, text string) (schedules []store.Record) {
	var keys []string
	for _, r := range named {
		name := strings.TrimPrefix(r.Key, prefix)
		if !strings.Contains(strings.ToLower(name), text) {
			continue
		}
		keys = append(keys, schedulePrefix+name)
		if prefix == schedulePrefix {
			tx.adoptRecord(r)
		}
	}
	tx.loadRecords(keys...)
	for _, key := range keys {
		schedules = append(schedules, tx.record(key).Record)
	}
	return schedules
}

// markSkipping adds the marks that format 1 did not have.
func (e *Engine) markSkipping(ctx context.Context, stored []Schedule) error {
	skipping := slices.DeleteFunc(slices.Clone(stored), func(s Schedule) bool { return !s.keepsSkipping() })
	for some := range slices.Chunk(skipping, page) {
		err := e.update(ctx, func(tx *txn) error {
			tx.loadMarksOf(some)
			for i := range some {
				if mark := tx.records[skippingPrefix+some[i].Name]; mark != nil && !mark.exists {
					tx.markIfSkipping(&some[i])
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

// loadMarksOf reads, in one round trip, the marks that a tick of the schedules may write.
func (tx *txn) loadMarksOf(schedules []Schedule) {
	var keys []string
	for i := range schedules {
		if schedules[i].SkipsInARow >= AlarmingSkips-1 {
			keys = append(keys, skippingPrefix+schedules[i].Name)
		}
	}
	tx.loadRecords(keys...)
}
