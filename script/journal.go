package script

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/errand/errand/internal/base/wake"
)

const (
	journalDelay = 200 * time.Millisecond
	// maxPending is how much output may wait for the store. Past it the oldest goes.
	maxPending = 2 << 20
	// partSize is that of a stored part before JSON, which can take six bytes for one.
	partSize     = 96 << 10
	lineOverhead = 80
)

// A journal passes a script's lines on at a bounded rate, without ever making the script wait.
type journal struct {
	server string
	write  func([]LogLine) (ok bool)
	wake   wake.Signal

	mu      sync.Mutex
	pending []LogLine
	bytes   int
	dropped int
}

// openJournal returns a journal, and the function that writes its last lines and ends it.
func openJournal(server string, write func([]LogLine) bool) (j *journal, finish func()) {
	j = &journal{server: server, write: write, wake: wake.New()}
	ctx, cancel := context.WithCancel(context.Background())
	var writer sync.WaitGroup
	writer.Go(func() {
		for j.wake.Wait(ctx) && wake.Sleep(ctx, journalDelay) {
			j.flush()
		}
		j.flush()
	})
	return j, func() {
		cancel()
		writer.Wait()
	}
}

func weight(line LogLine) int { return len(line.Text) + lineOverhead }

func (j *journal) add(level slog.Level, text string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	line := LogLine{time.Now().UTC(), level, text, j.server}
	j.pending, j.bytes = append(j.pending, line), j.bytes+weight(line)
	j.trim()
	j.wake.Send()
}

func (j *journal) trim() {
	for j.bytes > maxPending {
		j.bytes -= weight(j.pending[0])
		j.pending[0] = LogLine{}
		j.pending, j.dropped = j.pending[1:], j.dropped+1
	}
}

// flush writes what is pending now, which bounds the load that a chatty script puts on the store.
func (j *journal) flush() {
	j.mu.Lock()
	lines, dropped := j.pending, j.dropped
	j.pending, j.bytes, j.dropped = nil, 0, 0
	j.mu.Unlock()
	for len(lines) > 0 {
		var part []LogLine
		if dropped > 0 {
			part = append(part, LogLine{lines[0].Time, LevelSystem, fmt.Sprintf("[%d lines of log left out]", dropped), lines[0].Server})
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

func (j *journal) putBack(lines []LogLine, dropped int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, line := range lines {
		j.bytes += weight(line)
	}
	j.pending, j.dropped = append(lines, j.pending...), j.dropped+dropped
	j.trim()
	j.wake.Send()
}
