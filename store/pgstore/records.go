package pgstore

import (
	"context"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/internal/query"
)

// Records implements [store.Store].
func (o *operations) Records(ctx context.Context, keys []string) ([]store.Record, error) {
	found, err := o.readRecords(ctx, "records_by_key", column(keys, blob))
	if err != nil {
		return nil, err
	}
	return query.InStep(keys, found), nil
}

// Scan implements [store.Store].
func (o *operations) Scan(ctx context.Context, from, to string, limit int) ([]store.Record, error) {
	return o.readRecords(ctx, "records_by_range", []byte(from), []byte(to), limitArg(limit))
}

// DueRecords implements [store.Store].
func (o *operations) DueRecords(ctx context.Context, until store.Time, limit int) ([]store.Record, error) {
	return o.readRecords(ctx, "records_by_due", int64(until), limitArg(limit))
}

func (o *operations) readRecords(ctx context.Context, function string, args ...any) ([]store.Record, error) {
	var records []store.Record
	err := o.read(ctx, o.schema.call(function, func(r row) {
		records = append(records, store.Record{Key: r.text(0), Version: r.int(1), Due: r.time(2), Value: r.bytes(3)})
	}, args...))
	if err != nil {
		return nil, err
	}
	return records, nil
}

func recordKey(r *store.Record) []byte { return blob(&r.Key) }

// Now implements [store.Store].
func (o *operations) Now(ctx context.Context) (now store.Time, err error) {
	err = o.read(ctx, statement{
		sql:  "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint",
		each: func(r row) { now = r.time(0) },
	})
	return now, err
}
