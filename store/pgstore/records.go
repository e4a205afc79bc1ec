package pgstore

import (
	"context"

	"github.com/errand/errand/store"
)

// Records implements [store.Store].
func (o *operations) Records(ctx context.Context, keys []string) ([]store.Record, error) {
	found, err := o.readRecords(ctx, "records_by_key", keyType.array(keys))
	if err != nil {
		return nil, err
	}
	byKey := make(map[string]store.Record, len(found))
	for _, record := range found {
		byKey[record.Key] = record
	}
	records := make([]store.Record, len(keys))
	for i, key := range keys {
		records[i] = byKey[key]
		records[i].Key = key
	}
	return records, nil
}

// Scan implements [store.Store].
func (o *operations) Scan(ctx context.Context, from, to string, limit int) ([]store.Record, error) {
	return o.readRecords(ctx, "records_by_range", keyType.one(from), keyType.one(to), limitArg(limit))
}

// DueRecords implements [store.Store].
func (o *operations) DueRecords(ctx context.Context, until store.Time, limit int) ([]store.Record, error) {
	return o.readRecords(ctx, "records_by_due", timeType.one(until), limitArg(limit))
}

func (o *operations) readRecords(ctx context.Context, function string, args ...arg) ([]store.Record, error) {
	var records []store.Record
	err := o.read(ctx, o.schema.call(function, func(r row) {
		records = append(records, store.Record{Key: r.text(0), Version: r.int(1), Due: r.time(2), Value: r.bytes(3)})
	}, args...))
	if err != nil {
		return nil, err
	}
	return records, nil
}

func recordKey(r *store.Record) string { return r.Key }

// Now implements [store.Store].
func (o *operations) Now(ctx context.Context) (now store.Time, err error) {
	err = o.read(ctx, statement{
		sql:  "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint",
		each: func(r row) { now = r.time(0) },
	})
	return now, err
}
