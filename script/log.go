package script

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/script/internal/journal"
)

// The level of a log line says where it comes from.
const (
	LevelSystem  = slog.LevelDebug // errand's own remarks
	LevelStdout  = slog.LevelInfo
	LevelStderr  = slog.LevelWarn
	LevelFailure = slog.LevelError // errand's own, on why the script ended badly
)

const followEvery = 200 * time.Millisecond

// LogLine is a line of a script's output, or a remark on it.
type LogLine struct {
	Time  time.Time
	Level slog.Level
	Text  string
	// Server is where it was printed, if that is known.
	Server string `json:",omitzero"`
}

// LogPage is a part of a log.
type LogPage struct {
	Lines []LogLine
	// Next is where to go on from. It is less than Size while there is more to read.
	Next, Size int64
	// Done says that the run has ended and nothing is left to read. A continuous
	// script's log is never done.
	Done bool
}

// Log is the log of one run, or that of a continuous script on all its servers.
type Log struct {
	read func(ctx context.Context, from int64) (LogPage, error)
}

// Log returns the log of a continuous script, or else of the latest run: the one
// that is going, if there is one.
func (c *Client) Log(ctx context.Context, ref Ref) (Log, error) {
	ref, err := resolve(c.db.Read(ctx), ref)
	if err != nil {
		return Log{}, err
	}
	if ref.Type == Continuous {
		return Log{func(ctx context.Context, from int64) (LogPage, error) { return c.readStream(ctx, ref, from) }}, nil
	}
	runs, err := c.runs(ctx, ref, defaultHistory)
	if err != nil {
		return Log{}, err
	}
	if len(runs) == 0 {
		return Log{}, refusal.State("%q has not run yet", ref)
	}
	return c.RunLog(runs[max(0, slices.IndexFunc(runs, func(r Run) bool { return r.State == errand.Running }))]), nil
}

// RunLog returns the log of a run. It has the lines of [errand.Client.Log].
func (c *Client) RunLog(run Run) Log {
	return Log{func(ctx context.Context, from int64) (LogPage, error) {
		found, err := c.jobs.Log(ctx, run.ID, from)
		page := LogPage{Next: found.Next, Size: found.Size, Done: found.Done}
		for _, line := range found.Lines {
			page.Lines = append(page.Lines, LogLine{line.Time, line.Level, line.Text, run.Server})
		}
		return page, err
	}}
}

// Read returns lines from 0, from an earlier page's Next, or from about any other
// position, such as Size less some bytes.
func (l Log) Read(ctx context.Context, from int64) (LogPage, error) { return l.read(ctx, max(from, 0)) }

// Each passes each line that is there now, from a position on, until it returns an error.
func (l Log) Each(ctx context.Context, from int64, each func(LogLine) error) error {
	return l.walk(ctx, from, false, each)
}

// Follow is [Log.Each] that also waits for new lines, until the run or ctx ends.
func (l Log) Follow(ctx context.Context, from int64, each func(LogLine) error) error {
	return l.walk(ctx, from, true, each)
}

func (l Log) walk(ctx context.Context, from int64, follow bool, each func(LogLine) error) error {
	for end := int64(-1); ; {
		page, err := l.Read(ctx, from)
		if err != nil {
			return err
		}
		for _, line := range page.Lines {
			if err := each(line); err != nil {
				return err
			}
		}
		from = page.Next
		if end < 0 {
			end = page.Size
		}
		if page.Done || !follow && from >= min(end, page.Size) {
			return nil
		}
		if from >= page.Size && !wake.Sleep(ctx, followEvery) {
			return ctx.Err()
		}
	}
}

// A continuous script's log is a sequence of parts, each keyed by the byte offset of
// its end, so that a scan from any offset finds the part that holds it.
func logPrefixOf(ref Ref) string           { return keyspace.ScriptLog + ref.key() + "/" }
func logSizeKey(ref Ref) string            { return logPrefixOf(ref) + "size" }
func logPartKey(ref Ref, end int64) string { return fmt.Sprintf("%spart/%012x", logPrefixOf(ref), end) }

func (c *Client) readStream(ctx context.Context, ref Ref, from int64) (LogPage, error) {
	const (
		parts  = 32
		enough = 512 << 10
	)
	tx := c.db.Read(ctx)
	size, _ := codec.Sound[int64](tx.Record(logSizeKey(ref)).Value)
	page := LogPage{Next: min(from, size), Size: size}
	if page.Next == page.Size {
		_, err := deployed(tx, ref)
		return page, err
	}
	found, err := c.db.Store.Scan(ctx, logPartKey(ref, from+1), logPartKey(ref, page.Size+1), parts)
	if len(found) == 0 {
		page.Next = page.Size
	}
	for _, r := range found {
		end, _ := strconv.ParseInt(r.Key[strings.LastIndexByte(r.Key, '/')+1:], 16, 64) // logPartKey wrote it.
		part, _ := codec.Sound[[]LogLine](r.Value)                                      // A damaged part has no lines.
		if gap := end - int64(len(r.Value)) - page.Next; gap > 0 && len(part) > 0 {
			page.Lines = append(page.Lines, LogLine{Time: part[0].Time, Level: LevelSystem, Text: fmt.Sprintf("[%d bytes of log left out]", gap)})
		}
		page.Lines, page.Next = append(page.Lines, part...), end
		if end-from > enough {
			break
		}
	}
	return page, err
}

// appendStream adds lines to a continuous script's log, and drops its oldest.
func (c *Client) appendStream(ctx context.Context, ref Ref, lines []journal.Line) error {
	const (
		block      = 1 << 20 // The keys of a block differ only in their last five hex digits.
		keptBlocks = 10
	)
	part, _ := json.Marshal(lines) // Lines always encode.
	var key string
	return c.db.Update(ctx, func(tx *txn.Tx) error {
		tx.LoadRecords(scriptKey(ref), logSizeKey(ref))
		written := tx.Unsure && key != "" && bytes.Equal(tx.PeekRecord(key).Value, part)
		if written || !tx.Record(scriptKey(ref)).Exists { // A deleted script leaves no log.
			return nil
		}
		size := tx.Record(logSizeKey(ref))
		before, _ := codec.Sound[int64](size.Value)
		if size.Exists && before <= 0 { // The size is damaged, so the log starts again.
			tx.DeletePrefix(logPrefixOf(ref))
			return nil
		}
		end := before + int64(len(part))
		key, tx.Bulky = logPartKey(ref, end), true
		tx.NewRecord(key).Put(part, 0)
		txn.WriteJSON(tx, size.Key, end, 0)
		for n := max(before/block+1, keptBlocks); n <= end/block; n++ {
			first := logPartKey(ref, (n-keptBlocks)*block)
			tx.DeletePrefix(first[:len(first)-5])
		}
		return nil
	})
}
