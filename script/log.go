package script

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/script/internal/journal"
	"github.com/errand/errand/script/internal/records"
	"github.com/errand/errand/store"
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
	ref, err := c.resolve(ctx, ref)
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
		return Log{}, badState("%q has not run yet", ref)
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
func logPrefixOf(ref Ref) string           { return logPrefix + ref.key() + "/" }
func logSizeKey(ref Ref) string            { return logPrefixOf(ref) + "size" }
func logPartKey(ref Ref, end int64) string { return fmt.Sprintf("%spart/%012x", logPrefixOf(ref), end) }

func (c *Client) readStream(ctx context.Context, ref Ref, from int64) (LogPage, error) {
	const (
		parts  = 32
		enough = 512 << 10
	)
	size, err := records.LoadOrReset[int64](ctx, c.store, logSizeKey(ref))
	if err != nil {
		return LogPage{}, err
	}
	page := LogPage{Next: min(from, size.Value), Size: size.Value}
	if page.Next == page.Size {
		_, err := c.definition(ctx, ref)
		return page, err
	}
	found, err := c.store.Scan(ctx, logPartKey(ref, from+1), logPartKey(ref, page.Size+1), parts)
	if len(found) == 0 {
		page.Next = page.Size
	}
	for _, r := range found {
		end, _ := strconv.ParseInt(r.Key[strings.LastIndexByte(r.Key, '/')+1:], 16, 64) // we wrote it
		part, _ := records.Decode[[]LogLine](r)                                         // a damaged one has no lines
		if gap := end - int64(len(r.Value)) - page.Next; gap > 0 && len(part.Value) > 0 {
			page.Lines = append(page.Lines, LogLine{Time: part.Value[0].Time, Level: LevelSystem, Text: fmt.Sprintf("[%d bytes of log left out]", gap)})
		}
		page.Lines, page.Next = append(page.Lines, part.Value...), end
		if end-from > enough {
			break
		}
	}
	return page, err
}

// appendStream adds lines to a continuous script's log, and drops its oldest.
func (c *Client) appendStream(ctx context.Context, ref Ref, lines []journal.Line) error {
	const (
		block      = 1 << 20 // five hex digits of a key
		keptBlocks = 10
	)
	part := (&records.Typed[[]journal.Line]{Value: lines}).Encoded()
	return records.UntilSettled(ctx, func() error {
		found, err := c.store.Records(ctx, []string{scriptKey(ref), logSizeKey(ref)})
		if err != nil || found[0].Version == 0 {
			return err // a deleted script leaves no log
		}
		size, damage := records.Decode[int64](found[1])
		change := store.Change{CheckRecords: found[:1], Bulky: true}
		if damage != nil || size.Exists() && size.Value <= 0 {
			return c.store.Commit(ctx, store.Change{DeletePrefixes: []string{logPrefixOf(ref)}})
		}
		before := size.Value
		size.Value += int64(len(part.Value))
		part.Key = logPartKey(ref, size.Value)
		change.PutRecords = []store.Record{size.Encoded(), part}
		for n := max(before/block+1, keptBlocks); n <= size.Value/block; n++ {
			first := logPartKey(ref, (n-keptBlocks)*block)
			change.DeletePrefixes = append(change.DeletePrefixes, first[:len(first)-5])
		}
		return c.store.Commit(ctx, change)
	})
}
