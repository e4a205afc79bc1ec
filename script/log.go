package script

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/refusal"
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

func (c *Client) readStream(ctx context.Context, ref Ref, from int64) (page LogPage, err error) {
	tx := c.db.Read(ctx)
	var lines []journal.Line
	lines, page.Next, page.Size = journal.Stream(ref.key()).Read(tx, from)
	if from >= page.Size { // A follower must learn that the script has been deleted.
		_, err = deployed(tx, ref)
	}
	for _, line := range lines {
		page.Lines = append(page.Lines, LogLine(line))
	}
	return page, cmp.Or(err, tx.Err)
}

func (c *Client) appendStream(ctx context.Context, ref Ref, lines []journal.Line) error {
	return journal.Stream(ref.key()).Append(ctx, c.db, lines)
}
