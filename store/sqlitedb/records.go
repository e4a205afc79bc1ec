package sqlitedb

import (
	"context"
	"database/sql"
	"slices"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/internal/query"
)

const recordColumns = `SELECT key, version, due, value FROM `

func scanRecord(rows *sql.Rows, r *store.Record) error {
	return rows.Scan(&r.Key, &r.Version, &r.Due, &r.Value)
}

// blob is never nil, which drivers bind as NULL.
func blob(key string) []byte { return append([]byte{}, key...) }

// Records implements [store.Store].
func (o operations) Records(ctx context.Context, keys []string) ([]store.Record, error) {
	return fetch(ctx, o, func(s *session) ([]store.Record, error) {
		var found []store.Record
		err := queryAll(s, recordColumns+`(VALUES {(?)}) CROSS JOIN errand_records ON key = column1`, keys,
			func(args []any, key *string) []any { return append(args, blob(*key)) }, appendRows(&found, scanRecord))
		if err != nil {
			return nil, err
		}
		return query.InStep(keys, found), nil
	})
}

// Scan implements [store.Store].
func (o operations) Scan(ctx context.Context, from, to string, n int) ([]store.Record, error) {
	return fetch(ctx, o, func(s *session) ([]store.Record, error) {
		return collect(s, recordColumns+`errand_records WHERE key >= ? AND key < ? ORDER BY key`+limit,
			[]any{blob(from), blob(to), max(n, 0)}, scanRecord)
	})
}

// DueRecords implements [store.Store].
func (o operations) DueRecords(ctx context.Context, until store.Time, n int) ([]store.Record, error) {
	return fetch(ctx, o, func(s *session) ([]store.Record, error) {
		return collect(s, recordColumns+`errand_records INDEXED BY errand_records_due
			WHERE due != 0 AND due <= `+integerParam+` ORDER BY due`+limit, []any{int64(until), max(n, 0)}, scanRecord)
	})
}

// stale is the visitor of a query for guards that fail.
func stale(*sql.Rows) error { return store.ErrConflict }

func (s *session) changeRecords(c store.Change) error {
	err := queryAll(s, `SELECT 1 FROM (VALUES {(?, ?)}) LEFT JOIN errand_records ON key = column1
		WHERE coalesce(version, 0) != column2`, slices.Concat(c.CheckRecords, c.DeleteRecords, c.PutRecords),
		func(args []any, r *store.Record) []any { return append(args, blob(r.Key), r.Version) }, stale)
	if err != nil {
		return err
	}
	_, err = changeAll(s, `DELETE FROM errand_records WHERE key IN ({?})`, c.DeleteRecords,
		func(args []any, r *store.Record) []any { return append(args, blob(r.Key)) })
	if err != nil {
		return err
	}
	for _, prefix := range c.DeletePrefixes {
		if err := s.exec(`DELETE FROM errand_records WHERE key >= ? AND key < ?`, blob(prefix), blob(store.PrefixEnd(prefix))); err != nil {
			return err
		}
	}
	return s.putRecords(c.PutRecords)
}

// putRecords gives all the records one version that no record has had before.
func (s *session) putRecords(records []store.Record) error {
	if len(records) == 0 {
		return nil
	}
	if err := s.exec(`UPDATE OR FAIL errand_store SET record_version = record_version + 1`); err != nil {
		return err
	}
	var version int64
	if err := s.row(`SELECT record_version FROM errand_store`, nil, &version); err != nil {
		return err
	}
	_, err := changeAll(s, `INSERT OR FAIL INTO errand_records (key, version, due, value) VALUES {(?, ?, ?, ?)}
		ON CONFLICT DO UPDATE SET version = excluded.version, due = excluded.due, value = excluded.value`, records,
		func(args []any, r *store.Record) []any {
			return append(args, blob(r.Key), version, int64(r.Due), r.Value)
		})
	return err
}
