package txn

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/store"
)

// Record is a record as a Tx has it. Only Put and Delete change it.
type Record struct {
	store.Record
	Exists         bool
	guarded, dirty bool
}

// Put gives the record a value, and a due time unless that is zero.
func (r *Record) Put(value []byte, due store.Time) {
	r.Value, r.Due, r.Exists, r.dirty = value, due, true, true
}

// Delete removes the record, if it exists.
func (r *Record) Delete() {
	r.dirty = r.dirty || r.Exists
	r.Value, r.Exists = nil, false
}

// Dirty reports whether its Tx has changed the record.
func (r *Record) Dirty() bool { return r.dirty }

// LoadRecords reads records ahead of their use, in one round trip.
func (tx *Tx) LoadRecords(keys ...string) {
	if len(keys) == 0 || !tx.Online() {
		return
	}
	var missing []string
	for _, key := range keys {
		if tx.records[key] == nil {
			tx.records[key] = &Record{Record: store.Record{Key: key}}
			missing = append(missing, key)
		}
	}
	if len(missing) == 0 {
		return
	}
	found, err := tx.DB.Store.Records(tx.Ctx, missing)
	tx.Fail(err)
	for _, r := range found {
		*tx.records[r.Key] = Record{Record: r, Exists: r.Version != 0}
	}
}

// AdoptRecords takes in records that were read elsewhere, apart from those that tx has.
func (tx *Tx) AdoptRecords(records ...store.Record) {
	for _, r := range records {
		if tx.records[r.Key] == nil {
			tx.records[r.Key] = &Record{Record: r, Exists: r.Version != 0}
		}
	}
}

// PeekRecord returns a record, which may not exist, without guarding the commit by it.
func (tx *Tx) PeekRecord(key string) *Record {
	tx.LoadRecords(key)
	if r := tx.records[key]; r != nil {
		return r
	}
	return new(Record)
}

// Record returns a record, which may not exist, and guards the commit by it.
func (tx *Tx) Record(key string) *Record {
	r := tx.PeekRecord(key)
	r.guarded = true
	return r
}

// NewRecord is Record for a key that cannot exist yet. It saves the read.
func (tx *Tx) NewRecord(key string) *Record {
	if tx.Online() {
		tx.AdoptRecords(store.Record{Key: key})
	}
	return tx.Record(key)
}

// Written returns, in order, the keys under a prefix that tx has put.
func (tx *Tx) Written(prefix string) (keys []string) {
	for key, r := range tx.records {
		if r.dirty && r.Exists && strings.HasPrefix(key, prefix) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// Scan returns the first stored records under prefix whose keys follow after. It
// guards nothing and does not see the writes of tx.
func (tx *Tx) Scan(prefix, after string, limit int) []store.Record {
	if !tx.Online() {
		return nil
	}
	found, err := tx.DB.Store.Scan(tx.Ctx, max(prefix, after+"\x00"), store.PrefixEnd(prefix), limit)
	tx.Fail(err)
	return found
}

// ScanAll is Scan without a limit.
func (tx *Tx) ScanAll(prefix string) []store.Record {
	var all []store.Record
	for after := ""; ; after = all[len(all)-1].Key {
		found := tx.Scan(prefix, after, Page)
		all = append(all, found...)
		if len(found) < Page {
			return all
		}
	}
}

// ScanAll returns the records under a prefix.
func (db *DB) ScanAll(ctx context.Context, prefix string) ([]store.Record, error) {
	tx := db.Read(ctx)
	records := tx.ScanAll(prefix)
	return records, tx.Err
}

// DeletePrefix deletes the stored records under a prefix, unguarded.
func (tx *Tx) DeletePrefix(prefix string) {
	if tx.Online() {
		tx.prefixes = append(tx.prefixes, prefix)
	}
}

// DropPrefix is DeletePrefix that also drops what tx has read or put under the prefix.
// That costs a pass over all its records.
func (tx *Tx) DropPrefix(prefix string) {
	tx.DeletePrefix(prefix)
	maps.DeleteFunc(tx.records, func(key string, _ *Record) bool { return strings.HasPrefix(key, prefix) })
}

// ReadJSON decodes the record at key and guards the commit by it. Damage fails tx.
func ReadJSON[T any](tx *Tx, key string) (v T, exists bool) {
	r := tx.Record(key)
	if r.Exists {
		v = DecodeJSON[T](tx, r.Record)
	}
	return v, r.Exists
}

// DecodeJSON decodes a stored record. Damage fails tx.
func DecodeJSON[T any](tx *Tx, r store.Record) (v T) {
	if err := json.Unmarshal(r.Value, &v); err != nil {
		tx.Fail(fmt.Errorf("record %q: %w: %w", r.Key, codec.ErrDamaged, err))
	}
	return v
}

// WriteJSON puts v at key, with any members of a later version that the record had.
func WriteJSON[T any](tx *Tx, key string, v T, due store.Time) {
	r := tx.Record(key)
	value, err := codec.Over(r.Value, v)
	tx.Fail(err)
	r.Put(value, due)
}

// AllJSON decodes the records under a prefix, unguarded, and passes over damaged ones.
func AllJSON[T any](tx *Tx, prefix string) []T {
	records := tx.ScanAll(prefix)
	all := make([]T, 0, len(records))
	for _, r := range records {
		if v, sound := codec.Sound[T](r.Value); sound {
			all = append(all, v)
		}
	}
	return all
}
