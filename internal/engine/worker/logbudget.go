package worker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxUnwrittenLogs bounds the log lines that a server holds for the store, beyond
	// two parts for each attempt.
	maxUnwrittenLogs = 32 << 20
	// logPatience is how long a store may take no log lines before handlers stop waiting for it.
	logPatience = 2 * time.Second
)

// A logBudget counts a server's unwritten logs. Handlers that log faster than the
// store takes it wait for room. While the store takes nothing they drop lines
// instead, so that an outage holds up no job.
type logBudget struct {
	mu      sync.Mutex
	bytes   int
	freed   chan struct{} // closed when the store has taken some; nil while nobody waits
	stalled atomic.Bool   // a wait was in vain, and the store has taken nothing since
}

// add counts lines as they are logged, or with a negative number as they are dropped.
func (b *logBudget) add(bytes int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.bytes += bytes
}

// written takes off lines that the store now has.
func (b *logBudget) written(bytes int) {
	if bytes == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.bytes -= bytes
	b.stalled.Store(false)
	if b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
}

// overdrawn returns nil while there is room, and otherwise what to give to await.
func (b *logBudget) overdrawn() (freed chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.bytes < maxUnwrittenLogs {
		return nil
	}
	if b.freed == nil {
		b.freed = make(chan struct{})
	}
	return b.freed
}

// await waits for the store to take some lines, and reports whether it did.
func (b *logBudget) await(ctx context.Context, freed chan struct{}) bool {
	if b.stalled.Load() {
		return false
	}
	select {
	case <-freed:
		return true
	case <-time.After(logPatience):
		b.stalled.Store(true)
	case <-ctx.Done():
	}
	return false
}
