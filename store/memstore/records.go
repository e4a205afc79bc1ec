package memstore

import (
	"context"

	"github.com/tidwall/btree"

	"github.com/errand/errand/store"
)

// recordTable holds the records and their indexes.
type recordTable struct {
	byKey       btree.Map[string, *store.Record]
	byDue       *btree.BTreeG[*store.Record]
	lastVersion int64 // All keys share it, so that a deleted key needs no trace.
}

func newRecordTable() *recordTable {
	sooner := func(a, b *store.Record) bool { return a.Due < b.Due || a.Due == b.Due && a.Key < b.Key }
	return &recordTable{byDue: btree.NewBTreeGOptions(sooner, btree.Options{NoLocks: true})}
}

func (t *recordTable) get(key string) store.Record {
	if r, ok := t.byKey.Get(key); ok {
		return *r
	}
	return store.Record{Key: key}
}

// stale reports whether a record's version is not the stored one.
func (t *recordTable) stale(guard store.Record) bool {
	return t.get(guard.Key).Version != guard.Version
}

func (t *recordTable) put(r store.Record) {
	t.lastVersion++
	r.Version = t.lastVersion
	t.delete(r.Key)
	t.byKey.Set(r.Key, &r)
	if r.Due != 0 {
		t.byDue.Set(&r)
	}
}

func (t *recordTable) delete(key string) {
	if old, ok := t.byKey.Delete(key); ok {
		t.byDue.Delete(old)
		old.Value = nil // Spare room in a tree's nodes may still point here.
	}
}

func (t *recordTable) scan(from, to string, limit int) (records []store.Record) {
	t.byKey.Ascend(from, func(key string, r *store.Record) bool {
		if key >= to || len(records) >= limit {
			return false
		}
		records = append(records, *r)
		return true
	})
	return records
}

// Records returns a record for each key. One that is absent has Version 0.
func (s *Store) Records(ctx context.Context, keys []string) ([]store.Record, error) {
	return locked(ctx, s, func() []store.Record {
		records := make([]store.Record, len(keys))
		for i, key := range keys {
			records[i] = s.records.get(key)
		}
		return records
	})
}

// Scan returns the first limit records with from <= Key < to.
func (s *Store) Scan(ctx context.Context, from, to string, limit int) ([]store.Record, error) {
	return locked(ctx, s, func() []store.Record { return s.records.scan(from, to, limit) })
}

// DueRecords returns the first limit records with 0 < Due <= until, earliest first.
func (s *Store) DueRecords(ctx context.Context, until store.Time, limit int) ([]store.Record, error) {
	return locked(ctx, s, func() (records []store.Record) {
		s.records.byDue.Scan(func(r *store.Record) bool {
			if r.Due > until || len(records) >= limit {
				return false
			}
			records = append(records, *r)
			return true
		})
		return records
	})
}
