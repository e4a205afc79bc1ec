package journal

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/joblog"
)

// A Line is a line of a script's log, with the fields of script.LogLine.
type Line struct {
	Time   time.Time
	Level  slog.Level
	Text   string
	Server string `json:",omitzero"`
}

const (
	flushDelay = 200 * time.Millisecond
	// maxPending is how much output may wait for the store. Beyond that, the oldest lines are dropped.
	maxPending = 2 << 20
	// partSize bounds the text of one write. As JSON, it can be six times as large.
	partSize     = 96 << 10
	lineOverhead = 80
)

// A Journal passes a script's lines on at a bounded rate, without ever making the script wait.
type Journal struct {
	server string
	write  func([]Line) (ok bool)
	wake   wake.Signal
	stop   context.CancelFunc
	writer sync.WaitGroup

	mu      sync.Mutex
	pending []Line
	bytes   int
	dropped int
}

// Open starts a journal of a server's lines. Lines for which write reports false are tried again later.
func Open(server string, write func([]Line) bool) *Journal {
	ctx, stop := context.WithCancel(context.Background())
	j := &Journal{server: server, write: write, wake: wake.New(), stop: stop}
	j.writer.Go(func() {
		for j.wake.Wait(ctx) && wake.Sleep(ctx, flushDelay) {
			j.flush()
		}
		j.flush()
	})
	return j
}

// Close writes the last lines.
func (j *Journal) Close() {
	j.stop()
	j.writer.Wait()
}

func weight(line Line) int { return len(line.Text) + lineOverhead }

// Add queues a line.
func (j *Journal) Add(level slog.Level, text string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	line := Line{time.Now().UTC(), level, text, j.server}
	j.pending, j.bytes = append(j.pending, line), j.bytes+weight(line)
	j.trim()
	j.wake.Send()
}

func (j *Journal) trim() {
	for j.bytes > maxPending {
		j.bytes -= weight(j.pending[0])
		j.pending[0] = Line{}
		j.pending, j.dropped = j.pending[1:], j.dropped+1
	}
}

// flush writes what is pending now, which bounds the load that a chatty script puts on the store.
func (j *Journal) flush() {
	j.mu.Lock()
	lines, dropped := j.pending, j.dropped
	j.pending, j.bytes, j.dropped = nil, 0, 0
	j.mu.Unlock()
	for len(lines) > 0 {
		var part []Line
		if dropped > 0 {
			part = append(part, Line{lines[0].Time, slog.LevelDebug, fmt.Sprintf("[%d lines of log left out]", dropped), lines[0].Server})
		}
		n := 0
		for bytes := 0; n < len(lines) && bytes < partSize; n++ {
			bytes += weight(lines[n])
		}
		if !j.write(append(part, lines[:n]...)) {
			j.putBack(lines, dropped)
			return
		}
		clear(lines[:n])
		lines, dropped = lines[n:], 0
	}
}

func (j *Journal) putBack(lines []Line, dropped int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, line := range lines {
		j.bytes += weight(line)
	}
	j.pending, j.dropped = append(lines, j.pending...), j.dropped+dropped
	j.trim()
	j.wake.Send()
}

// A JobLog writes straight to a job's log until that is full. Most of a flood
// would be stored only to be dropped, so the rest goes through a journal.
type JobLog struct {
	Ctx     context.Context // This is the context of the attempt.
	Handler slog.Handler

	mu      sync.Mutex
	bytes   int
	journal *Journal
}

// Add logs a line.
func (l *JobLog) Add(level slog.Level, text string) {
	const (
		storedOverhead = 10
		burst          = 2 << 20
	)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bytes < joblog.Max {
		before := l.bytes
		l.bytes += len(text) + storedOverhead
		l.write(level, text)
		// A burst would reach the store as one commit, which is copied several times on its way.
		if l.bytes/burst > before/burst {
			wake.Sleep(l.Ctx, flushDelay)
		}
		return
	}
	if l.journal == nil {
		l.journal = Open("", func(lines []Line) bool {
			for _, line := range lines {
				l.write(line.Level, line.Text)
			}
			return true
		})
	}
	l.journal.Add(level, text)
}

func (l *JobLog) write(level slog.Level, text string) {
	_ = l.Handler.Handle(l.Ctx, slog.NewRecord(time.Now(), level, text, 0)) // The handler only buffers, and cannot fail.
}

// Close writes the lines that are still queued.
func (l *JobLog) Close() {
	if l.journal != nil {
		l.journal.Close()
	}
}
