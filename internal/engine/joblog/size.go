package joblog

import (
	"context"
	"encoding/binary"

	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/txn"
)

// noteSize adds to the size of all logs. Every server changes that all the time, and only
// the sweep reads it, so it always gets a note, and the sweep folds them.
func noteSize(tx *txn.Tx, bytes int64) {
	tx.Note(keyspace.LogNote, "", binary.AppendVarint(nil, bytes), 0)
}

// takeSum deletes a record and returns the sum of the numbers in it.
func takeSum(tx *txn.Tx, key string) (sum int64) {
	r := tx.Record(key)
	for c := codec.Reader(r.Value); len(c.Buf) > 0; {
		sum += c.Varint(0)
	}
	r.Delete()
	return sum
}

// Trim drops the logs of the oldest jobs while all logs exceed limit.
func Trim(ctx context.Context, db *txn.DB, limit int64) (err error) {
	for more := true; more && err == nil; {
		err = db.Try(ctx, txn.PatientTries, nil, func(tx *txn.Tx) error {
			size, whole := foldSize(tx)
			more = !whole || size > limit && dropOldest(tx, size-limit)
			return nil
		})
	}
	if txn.IsConflict(err) {
		return nil // Another server is at it.
	}
	return err
}

// foldSize takes a page of notes into the size, and reports whether those were all.
func foldSize(tx *txn.Tx) (size int64, whole bool) {
	tx.LoadRecords(keyspace.LogSize, keyspace.LogFreed)
	notes := tx.Scan(keyspace.LogNote, "", txn.Page)
	if len(notes) == 0 && !tx.PeekRecord(keyspace.LogFreed).Exists {
		size, _ = binary.Varint(tx.Record(keyspace.LogSize).Value)
		return size, true
	}
	tx.AdoptRecords(notes...)
	size = takeSum(tx, keyspace.LogSize) - takeSum(tx, keyspace.LogFreed)
	for _, note := range notes {
		size += takeSum(tx, note.Key)
	}
	if size != 0 { // It may be below zero until the rest of the notes are in.
		tx.Record(keyspace.LogSize).Put(binary.AppendVarint(nil, size), 0)
	}
	return size, len(notes) < txn.Page
}

// dropOldest does one commit's part of freeing some bytes, and reports whether it found any log.
func dropOldest(tx *txn.Tx, excess int64) (found bool) {
	oldest := keyspace.IDsAtEnd(tx.Scan(keyspace.Logged, "", 100))
	tx.LoadJobs(oldest...)
	excess = min(excess, 16*Max)
	for _, id := range oldest {
		if excess <= 0 {
			break
		}
		if j := tx.Job(id); j != nil && len(j.Log.Blocks) > 0 {
			excess -= j.Log.Stored()
			Drop(tx, j)
		} else {
			tx.DeletePrefix(keyspace.Logged + keyspace.Hex(id))
		}
	}
	return len(oldest) > 0
}
