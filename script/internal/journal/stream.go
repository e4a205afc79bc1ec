package journal

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"path"
	"strconv"

	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/txn"
)

// A Stream is the stored log of the continuous script with this key. It is a sequence of parts, each
// keyed by the byte offset of its end, so that a scan from any offset finds the part that holds it.
type Stream string

// Prefix starts the keys of the stream's records.
func (s Stream) Prefix() string { return keyspace.ScriptLog + string(s) + "/" }

func (s Stream) sizeKey() string          { return s.Prefix() + "size" }
func (s Stream) partKey(end int64) string { return fmt.Sprintf("%spart/%012x", s.Prefix(), end) }

// Read returns some lines from an offset, the offset to go on from, and the stream's size.
func (s Stream) Read(tx *txn.Tx, from int64) (lines []Line, next, size int64) {
	const (
		parts  = 32
		enough = 512 << 10
	)
	size, _ = codec.Sound[int64](tx.Record(s.sizeKey()).Value)
	if from >= size {
		return nil, size, size
	}
	found, err := tx.DB.Store.Scan(tx.Ctx, s.partKey(from+1), s.partKey(size+1), parts)
	tx.Fail(err)
	if len(found) == 0 {
		return nil, size, size
	}
	next = from
	for _, r := range found {
		end, _ := strconv.ParseInt(path.Base(r.Key), 16, 64) // partKey wrote it.
		part, _ := codec.Sound[[]Line](r.Value)              // A damaged part has no lines.
		if gap := end - int64(len(r.Value)) - next; gap > 0 && len(part) > 0 {
			lines = append(lines, Line{Time: part[0].Time, Level: slog.LevelDebug, Text: fmt.Sprintf("[%d bytes of log left out]", gap)})
		}
		lines, next = append(lines, part...), end
		if end-from > enough {
			break
		}
	}
	return lines, next, size
}

// Append adds lines, and drops the oldest.
func (s Stream) Append(ctx context.Context, db *txn.DB, lines []Line) error {
	const (
		block      = 1 << 20 // The keys of a block differ only in their last five hex digits.
		keptBlocks = 10
	)
	part, _ := json.Marshal(lines) // Lines always encode.
	var key string
	return db.Update(ctx, func(tx *txn.Tx) error {
		tx.LoadRecords(keyspace.Script+string(s), s.sizeKey())
		written := tx.Unsure && key != "" && bytes.Equal(tx.PeekRecord(key).Value, part)
		if written || !tx.Record(keyspace.Script+string(s)).Exists { // A deleted script leaves no log.
			return nil
		}
		size := tx.Record(s.sizeKey())
		before, _ := codec.Sound[int64](size.Value)
		if size.Exists && before <= 0 { // The size is damaged, so the log starts again.
			tx.DeletePrefix(s.Prefix())
			return nil
		}
		end := before + int64(len(part))
		key, tx.Bulky = s.partKey(end), true
		tx.NewRecord(key).Put(part, 0)
		txn.WriteJSON(tx, size.Key, end, 0)
		for n := max(before/block+1, keptBlocks); n <= end/block; n++ {
			first := s.partKey((n - keptBlocks) * block)
			tx.DeletePrefix(first[:len(first)-5])
		}
		return nil
	})
}
