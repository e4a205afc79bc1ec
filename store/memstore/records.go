package memstore

import (
	"context"
	"strings"

	"github.com/tidwall/btree"

	"github.com/errand/errand/store"
)

// recordTable holds the records and their indexes.
type recordTable struct {
	byKey       btree.Map[string, *store.Record]
	byDue       *btree.BTreeG[*store.Record]
	lastVersion int64 // shared by all keys, so that a deleted one needs no trace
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

// current reports whether every record has the version that is stored.
func (t *recordTable) current(records []store.Record) bool {
	for _, r := range records {
		if t.get(r.Key).Version != r.Version {
			return false
		}
	}
	return true
}

func (t *recordTable) put(r store.Record) {
	t.lastVersion++
	r.Version = t.lastVersion
	if old, ok := t.byKey.Set(r.Key, &r); ok {
		t.discard(old)
	}
	if r.Due != 0 {
		t.byDue.Set(&r)
	}
}

func (t *recordTable) delete(key string) {
	if old, ok := t.byKey.Delete(key); ok {
		t.discard(old)
	}
}

// discard finishes with a record that has left byKey.
func (t *recordTable) discard(r *store.Record) {
	if r.Due != 0 {
		t.byDue.Delete(r)
	}
	r.Value = nil // spare room in a tree's nodes may still point here
}

func (t *recordTable) deletePrefix(prefix string) {
	var keys []string
	t.byKey.Ascend(prefix, func(key string, _ *store.Record) bool {
		if !strings.HasPrefix(key, prefix) {
			return false
		}
		keys = append(keys, key)
		return true
	})
	for _, key := range keys {
		t.delete(key)
	}
}

// Records returns a record for each key. One that is absent has Version 0.
func (s *Store) Records(ctx context.Context, keys []string) ([]store.Record, error) {
	if err := s.lock(ctx); err != nil {
		return nil, err
	}
	defer s.mu.Unlock()
	records := make([]store.Record, len(keys))
	for i, key := range keys {
		records[i] = s.records.get(key)
	}
	return records, nil
}

// Scan returns the first limit records with from <= Key < to.
func (s *Store) Scan(ctx context.Context, from, to string, limit int) ([]store.Record, error) {
	if err := s.lock(ctx); err != nil {
		return nil, err
	}
	defer s.mu.Unlock()
	var records []store.Record
	s.records.byKey.Ascend(from, func(key string, r *store.Record) bool {
		if key >= to || len(records) >= limit {
			return false
		}
		records = append(records, *r)
		return true
	})
	return records, nil
}

// DueRecords returns the first limit records with 0 < Due <= until, earliest first.
func (s *Store) DueRecords(ctx context.Context, until store.Time, limit int) ([]store.Record, error) {
	if err := s.lock(ctx); err != nil {
		return nil, err
	}
	defer s.mu.Unlock()
	var records []store.Record
	s.records.byDue.Scan(func(r *store.Record) bool {
		if r.Due > until || len(records) >= limit {
			return false
		}
		records = append(records, *r)
		return true
	})
	return records, nil
}
