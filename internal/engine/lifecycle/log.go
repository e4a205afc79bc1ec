package lifecycle

import (
	"context"
	"encoding/binary"
	"fmt"
	"log/slog"
	"slices"
	"strconv"

	"github.com/errand/errand/store"
)

// A job's log is a run of lines, each at a byte offset that never changes. The
// newest lines live in the job, so that a short log costs no write of its own;
// the rest are records keyed by offset. Offsets that hold nothing are a gap.
const (
	// MaxLog is the most that one job's log holds.
	MaxLog = 10 << 20
	// LogHead is how much of its start a log keeps. It is also the size of the
	// blocks in which the middle is dropped: five hex digits of an offset.
	LogHead = 1 << 20
	// MaxLogLine is the longest line.
	MaxLogLine = 128 << 10

	// LogPartSize is the size at which a part of a log takes no more lines.
	LogPartSize = 32 << 10

	maxLogTail   = 1 << 10
	maxLogRecord = maxLogTail + LogPartSize + 2*MaxLogLine

	logSizeKey = "logs/size" // of all log records
	// logFreedKey is what is yet to be taken off that size. Outcomes change the
	// size so often that a sweep which did too would never commit.
	logFreedKey  = "logs/freed"
	loggedPrefix = "logs/job/" // the jobs that have some, oldest first
)

// LogLine is one entry of a log.
type LogLine struct {
	Time  store.Time
	Level slog.Level
	Text  string
}

// Append adds the line's stored form to data.
func (l LogLine) Append(data []byte) []byte {
	c := codec{buf: data}
	c.varint(int64(l.Time))
	c.varint(int64(l.Level))
	c.varint(int64(len(l.Text)))
	return append(c.buf, l.Text...)
}

// LogPart is whole lines, starting at an offset.
type LogPart struct {
	Offset int64
	Data   []byte
}

// End returns the offset that follows the part.
func (p LogPart) End() int64 { return p.Offset + int64(len(p.Data)) }

type logIndex struct {
	end    int64
	tail   []byte
	blocks []logBlock // the records, by the block in which each starts
}

type logBlock struct{ number, bytes int64 }

// LogEnd returns the offset at which j's log goes on.
func (j *Job) LogEnd() int64 { return j.log.end }

func (l *logIndex) tailPart() LogPart { return LogPart{l.end - int64(len(l.tail)), l.tail} }

func (l *logIndex) stored() (bytes int64) {
	for _, b := range l.blocks {
		bytes += b.bytes
	}
	return bytes
}

func logPrefix(id store.ID) string            { return jobPrefix(id) + "log/" }
func logKey(id store.ID, offset int64) string { return fmt.Sprintf("%s%012x", logPrefix(id), offset) }

// appendLog adds parts to j's log. What it already has is passed over, so a
// report can be repeated.
func (tx *txn) appendLog(j *Job, parts []LogPart) {
	for _, part := range parts {
		if part.End() <= j.log.end {
			continue
		}
		if part.Offset > j.log.end {
			tx.spillLog(j)
		} else {
			part.Data = part.Data[j.log.end-part.Offset:]
			part.Offset = j.log.end
		}
		j.log.tail, j.log.end, j.changed = slices.Concat(j.log.tail, part.Data), part.End(), true
		if tx.noRoom {
			j.log.keepLastLines()
		} else if len(j.log.tail) > maxLogTail {
			tx.spillLog(j)
		}
	}
}

// keepLastLines drops lines until the rest fit in the job.
func (l *logIndex) keepLastLines() {
	for c := reader(l.tail); len(l.tail) > maxLogTail; l.tail = c.buf {
		_, _, _ = c.varint(0), c.varint(0), c.take()
	}
}

// spillLog moves the tail into a record, and drops blocks after the first while
// the log is too long.
func (tx *txn) spillLog(j *Job) {
	l, part := &j.log, j.log.tailPart()
	if len(part.Data) == 0 || !tx.online() {
		return
	}
	if tx.noRoom {
		l.tail = nil
		return
	}
	tx.logs = true
	before, record := l.stored(), tx.newRecord
	if tx.losing {
		record = tx.record // a job that was edited by hand may have forgotten its log
	}
	if len(l.blocks) == 0 {
		record(loggedPrefix+hexID(j.ID)).put(nil, 0)
	}
	record(logKey(j.ID, part.Offset)).put(part.Data, 0)
	l.tail = nil
	if number := part.Offset / LogHead; len(l.blocks) == 0 || l.blocks[len(l.blocks)-1].number != number {
		l.blocks = append(l.blocks, logBlock{number: number})
	}
	l.blocks[len(l.blocks)-1].bytes += int64(len(part.Data))
	for l.stored() > MaxLog-maxLogTail && len(l.blocks) > 2 {
		first := logKey(j.ID, l.blocks[1].number*LogHead)
		tx.deletePrefix(first[:len(first)-5], true)
		l.blocks = slices.Delete(l.blocks, 1, 2)
	}
	tx.addTo(logSizeKey, l.stored()-before)
}

// dropLog deletes the records of j's log.
func (tx *txn) dropLog(j *Job) {
	if len(j.log.blocks) == 0 {
		return
	}
	if j.Erasing {
		tx.addTo(logSizeKey, -j.log.stored())
	} else {
		tx.addTo(logFreedKey, j.log.stored())
	}
	tx.deletePrefix(logPrefix(j.ID), false)
	tx.deletePrefix(loggedPrefix+hexID(j.ID), false)
	j.log.blocks, j.changed = nil, true
}

func (tx *txn) counter(key string) int64 {
	n, _ := binary.Varint(tx.record(key).Value)
	return n
}

func (tx *txn) addTo(key string, bytes int64) {
	if n, r := tx.counter(key)+bytes, tx.record(key); n > 0 {
		r.put(binary.AppendVarint(nil, n), 0)
	} else {
		r.delete()
	}
}

// logSize returns the size of all logs. It guards no commit by what outcomes add meanwhile.
func (tx *txn) logSize() int64 {
	tx.loadRecords(logSizeKey, logFreedKey)
	if tx.err != nil {
		return 0
	}
	size, _ := binary.Varint(tx.records[logSizeKey].Value)
	return size - tx.counter(logFreedKey)
}

// foldLogSize takes what was freed off the size, or leaves that to a quieter time.
func (e *Engine) foldLogSize(ctx context.Context) error {
	err := e.tryAll(ctx, func(tx *txn) {
		if freed := tx.counter(logFreedKey); freed > 0 {
			tx.addTo(logSizeKey, -freed)
			tx.record(logFreedKey).delete()
		}
	})
	if isConflict(err) {
		return nil
	}
	return err
}

// trimLogs drops the logs of the oldest jobs while all logs exceed limit. It
// reports whether there is more to drop.
func (e *Engine) trimLogs(ctx context.Context, limit int64) (more bool, err error) {
	err = e.update(ctx, func(tx *txn) error {
		size := tx.logSize()
		more = false
		if size <= limit {
			return nil
		}
		var oldest []store.ID
		for _, r := range tx.scan(loggedPrefix, "", 100) {
			oldest = append(oldest, idAtEnd(r.Key))
		}
		tx.loadJobs(oldest...)
		for _, id := range oldest {
			if tx.logSize() <= limit || size-tx.logSize() > 16*MaxLog {
				break
			}
			if j := tx.job(id); j != nil && len(j.log.blocks) > 0 {
				tx.dropLog(j)
			} else {
				tx.deletePrefix(loggedPrefix+hexID(id), false)
			}
		}
		more = len(oldest) > 0
		return nil
	})
	return more, err
}

// ReadLog returns some of the lines of j's log that start at or after an offset,
// and the offset to go on from.
func (e *Engine) ReadLog(ctx context.Context, j *Job, from int64) (lines []LogLine, next int64, err error) {
	parts, err := e.logParts(ctx, j, from)
	for _, part := range parts {
		gap, missing := len(lines), part.Offset-from
		for c := reader(part.Data); len(c.buf) > 0; {
			offset := part.End() - int64(len(c.buf))
			if t, level, text := c.varint(0), c.varint(0), c.take(); offset >= from {
				lines = append(lines, LogLine{store.Time(t), slog.Level(level), string(text)})
			}
		}
		if missing > 0 {
			mark := LogLine{Time: j.Changed, Level: slog.LevelWarn, Text: fmt.Sprintf("[%d bytes of log left out]", missing)}
			if gap < len(lines) {
				mark.Time = lines[gap].Time
			}
			lines = slices.Insert(lines, gap, mark)
		}
		from = max(from, part.End())
	}
	return lines, from, err
}

// logParts returns the next few parts that end after from.
func (e *Engine) logParts(ctx context.Context, j *Job, from int64) (parts []LogPart, err error) {
	const (
		records = 64
		enough  = 512 << 10
	)
	tail, bytes := j.log.tailPart(), 0
	// from may lie within a record, which is keyed by its start.
	for start := max(0, from-maxLogRecord); from < tail.Offset; {
		found, err := e.Store.Scan(ctx, logKey(j.ID, start), logKey(j.ID, tail.Offset), records)
		if err != nil {
			return nil, err
		}
		for _, r := range found {
			offset, _ := strconv.ParseInt(r.Key[len(logPrefix(j.ID)):], 16, 64) // we wrote it
			part := LogPart{offset, r.Value}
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
