package joblog

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"

	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// Read returns some of the lines of j's log that start at or after an offset,
// and the offset to go on from.
func Read(ctx context.Context, db *txn.DB, j *job.Job, from int64) (lines []Line, next int64, err error) {
	parts, err := readParts(ctx, db, j, from)
	for _, part := range parts {
		gap, missing := len(lines), part.Offset-from
		for c := codec.Reader(part.Data); len(c.Buf) > 0; {
			offset := part.End() - int64(len(c.Buf))
			if t, level, text := c.Varint(0), c.Varint(0), c.Take(); offset >= from {
				lines = append(lines, Line{store.Time(t), slog.Level(level), string(text)})
			}
		}
		if missing > 0 {
			mark := Line{Time: j.Changed, Level: slog.LevelWarn, Text: fmt.Sprintf("[%d bytes of log left out]", missing)}
			if gap < len(lines) {
				mark.Time = lines[gap].Time
			}
			lines = slices.Insert(lines, gap, mark)
		}
		from = max(from, part.End())
	}
	return lines, from, err
}

// readParts returns the next few parts that end after from.
func readParts(ctx context.Context, db *txn.DB, j *job.Job, from int64) (parts []Part, err error) {
	const (
		records = 64
		enough  = 512 << 10
	)
	tail, bytes := tailOf(j), 0
	// from may lie within a record, which is keyed by its start.
	for start := max(0, from-maxRecord); from < tail.Offset; {
		found, err := db.Store.Scan(ctx, partKey(j.ID, start), partKey(j.ID, tail.Offset), records)
		if err != nil {
			return nil, err
		}
		for _, r := range found {
			offset, _ := strconv.ParseInt(r.Key[len(keyspace.OfJob(j.ID, keyspace.LogPart)):], 16, 64) // errand wrote the key.
			part := Part{offset, r.Value}
			start = part.End()
			if start > from {
				parts, bytes = append(parts, part), bytes+len(part.Data)
			}
		}
		if len(found) < records {
			break
		}
		if bytes >= enough {
			return parts, nil
		}
	}
	return append(parts, tail), nil
}
