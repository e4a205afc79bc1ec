package joblog

import (
	"fmt"
	"log/slog"
	"slices"

	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

const (
	// Max is the most that one job's log holds.
	Max = 10 << 20
	// Head is how much of its start a log keeps. It is also the size of the
	// blocks in which the middle is dropped: five hex digits of an offset.
	Head = 1 << 20
	// MaxLine is the longest line.
	MaxLine = 128 << 10

	// PartSize is the size at which a part of a log takes no more lines.
	PartSize = 32 << 10

	maxTail   = 1 << 10
	maxRecord = maxTail + PartSize + 2*MaxLine
)

// Line is one entry of a log.
type Line struct {
	Time  store.Time
	Level slog.Level
	Text  string
}

// Append adds the line's stored form to data.
func (l Line) Append(data []byte) []byte {
	c := codec.Codec{Buf: data}
	c.Varint(int64(l.Time))
	c.Varint(int64(l.Level))
	c.Varint(int64(len(l.Text)))
	return append(c.Buf, l.Text...)
}

// Part is whole lines, starting at an offset.
type Part struct {
	Offset int64
	Data   []byte
}

// End returns the offset that follows the part.
func (p Part) End() int64 { return p.Offset + int64(len(p.Data)) }

func partKey(id store.ID, offset int64) string {
	return fmt.Sprintf("%s%012x", keyspace.OfJob(id, keyspace.LogPart), offset)
}

// Append adds parts to j's log. What it already has is passed over, so a
// report can be repeated.
func Append(tx *txn.Tx, j *job.Job, parts []Part) {
	for _, part := range parts {
		if part.End() <= j.Log.End {
			continue
		}
		if part.Offset > j.Log.End {
			spill(tx, j)
		} else {
			part.Data = part.Data[j.Log.End-part.Offset:]
			part.Offset = j.Log.End
		}
		j.Log.Tail, j.Log.End, j.Dirty = slices.Concat(j.Log.Tail, part.Data), part.End(), true
		if tx.NoRoom {
			keepLastLines(&j.Log)
		} else if len(j.Log.Tail) > maxTail {
			spill(tx, j)
		}
	}
}

// keepLastLines drops lines until the rest fit in the job.
func keepLastLines(l *job.LogIndex) {
	for c := codec.Reader(l.Tail); len(l.Tail) > maxTail; l.Tail = c.Buf {
		_, _, _ = c.Varint(0), c.Varint(0), c.Take()
	}
}

// spill moves the tail into a record, and drops blocks after the first while
// the log is too long.
func spill(tx *txn.Tx, j *job.Job) {
	l, part := &j.Log, tailOf(j)
	if len(part.Data) == 0 || !tx.Online() {
		return
	}
	if tx.NoRoom {
		l.Tail = nil
		return
	}
	tx.HasLogs = true
	before, record := l.Stored(), tx.NewRecord
	if tx.Losing {
		record = tx.Record // A job that was edited by hand may have forgotten its log.
	}
	if len(l.Blocks) == 0 {
		record(keyspace.Logged+keyspace.Hex(j.ID)).Put(nil, 0)
	}
	record(partKey(j.ID, part.Offset)).Put(part.Data, 0)
	l.Tail = nil
	if number := part.Offset / Head; len(l.Blocks) == 0 || l.Blocks[len(l.Blocks)-1].Number != number {
		l.Blocks = append(l.Blocks, job.LogBlock{Number: number})
	}
	l.Blocks[len(l.Blocks)-1].Bytes += int64(len(part.Data))
	for l.Stored() > Max-maxTail && len(l.Blocks) > 2 {
		first := partKey(j.ID, l.Blocks[1].Number*Head)
		tx.DropPrefix(first[:len(first)-5])
		l.Blocks = slices.Delete(l.Blocks, 1, 2)
	}
	noteSize(tx, l.Stored()-before)
}

// Drop deletes the records of j's log.
func Drop(tx *txn.Tx, j *job.Job) {
	if len(j.Log.Blocks) == 0 {
		return
	}
	noteSize(tx, -j.Log.Stored())
	tx.DeletePrefix(keyspace.OfJob(j.ID, keyspace.LogPart))
	tx.DeletePrefix(keyspace.Logged + keyspace.Hex(j.ID))
	j.Log.Blocks, j.Dirty = nil, true
}

func tailOf(j *job.Job) Part { return Part{j.Log.End - int64(len(j.Log.Tail)), j.Log.Tail} }
