package redisstore

import (
	"context"
	"fmt"

	"github.com/errand/errand/store"
)

// Records implements [store.Store].
func (s *Store) Records(ctx context.Context, keys []string) ([]store.Record, error) {
	records := make([]store.Record, 0, len(keys))
	for {
		args := make([]any, min(chunk, len(keys)-len(records)))
		for i := range args {
			args[i] = keys[len(records)+i]
		}
		page, _, err := s.readRecords(ctx, "records", args...)
		if err != nil {
			return nil, err
		}
		records = append(records, page...)
		if len(records) == len(keys) {
			return records, nil
		}
	}
}

// Scan implements [store.Store].
func (s *Store) Scan(ctx context.Context, from, to string, limit int) ([]store.Record, error) {
	return s.collect(ctx, "scan", limit, []any{"[" + from, "(" + to}, func(last store.Record) []any { return []any{"(" + last.Key, "(" + to} })
}

// DueRecords implements [store.Store].
func (s *Store) DueRecords(ctx context.Context, until store.Time, limit int) ([]store.Record, error) {
	after := func(last store.Record) []any { return []any{int64(last.Due), last.Key, int64(until)} }
	return s.collect(ctx, "due", limit, after(store.Record{}), after)
}

// collect repeats a read until it has limit records or there are no more. The first
// read takes args, and each later one takes those that go on after the last record.
func (s *Store) collect(ctx context.Context, name string, limit int, args []any, after func(last store.Record) []any) ([]store.Record, error) {
	var records []store.Record
	for len(records) < limit {
		n := min(chunk, limit-len(records))
		page, found, err := s.readRecords(ctx, name, append(args, n)...)
		if err != nil {
			return nil, err
		}
		for _, record := range page {
			if record.Version == 0 {
				return nil, s.damagedRecord(record.Key)
			}
		}
		records = append(records, page...)
		if found < n && len(page) == found {
			break
		}
		args = after(page[len(page)-1])
	}
	return records, nil
}

// readRecords returns the first of the records that a read found, and how many it found.
func (s *Store) readRecords(ctx context.Context, name string, args ...any) (records []store.Record, found int, err error) {
	r, err := s.read(ctx, name, args...)
	if err != nil {
		return nil, 0, err
	}
	keys, heads, values := r.column(0), r.column(1), r.column(2)
	records = make([]store.Record, min(len(heads), len(values)))
	for i := range records {
		record := &records[i]
		record.Key = keys.text(i)
		if !heads.has(i) {
			continue
		}
		if !decodeRecordHeader(record, heads.text(i)) {
			return nil, 0, s.damagedRecord(record.Key)
		}
		record.Value = values.bytes(i)
	}
	return records, len(keys), nil
}

func (s *Store) damagedRecord(key string) error {
	return fmt.Errorf("%s: the record %q was damaged from outside; delete it from the keys %srecords:*", s.name, key, s.keys.prefix)
}
