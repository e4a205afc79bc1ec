package joblog

import (
	"context"
	"encoding/binary"

	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/txn"
)

func counter(tx *txn.Tx, key string) int64 {
	n, _ := binary.Varint(tx.Record(key).Value)
	return n
}

func addTo(tx *txn.Tx, key string, bytes int64) {
	if n, r := counter(tx, key)+bytes, tx.Record(key); n > 0 {
		r.Put(binary.AppendVarint(nil, n), 0)
	} else {
		r.Delete()
	}
}

// totalSize returns the size of all logs. It guards no commit by what outcomes add meanwhile.
func totalSize(tx *txn.Tx) int64 {
	tx.LoadRecords(keyspace.LogSize, keyspace.LogFreed)
	size, _ := binary.Varint(tx.PeekRecord(keyspace.LogSize).Value)
	return size - counter(tx, keyspace.LogFreed)
}

// Trim drops the logs of the oldest jobs while all logs exceed limit.
func Trim(ctx context.Context, db *txn.DB, limit int64) (err error) {
	for more := true; more && err == nil; {
		err = db.Update(ctx, func(tx *txn.Tx) error {
			more = dropOldest(tx, limit)
			return nil
		})
	}
	if err != nil {
		return err
	}
	// Outcomes change the size so often that a sweep which did too would never commit.
	// So what it frees is counted apart, and taken off here or at a quieter time.
	err = db.Try(ctx, txn.PatientTries, nil, func(tx *txn.Tx) error {
		if freed := counter(tx, keyspace.LogFreed); freed > 0 {
			addTo(tx, keyspace.LogSize, -freed)
			tx.Record(keyspace.LogFreed).Delete()
		}
		return nil
	})
	if txn.IsConflict(err) {
		return nil
	}
	return err
}

// dropOldest does one commit's part of Trim, and reports whether there may be more.
func dropOldest(tx *txn.Tx, limit int64) (more bool) {
	size := totalSize(tx)
	if size <= limit {
		return false
	}
	oldest := keyspace.IDsAtEnd(tx.Scan(keyspace.Logged, "", 100))
	tx.LoadJobs(oldest...)
	for _, id := range oldest {
		if totalSize(tx) <= limit || size-totalSize(tx) > 16*Max {
			break
		}
		if j := tx.Job(id); j != nil && len(j.Log.Blocks) > 0 {
			Drop(tx, j)
		} else {
			tx.DeletePrefix(keyspace.Logged + keyspace.Hex(id))
		}
	}
	return len(oldest) > 0
}
