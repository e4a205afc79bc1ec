package upkeep

import (
	"log/slog"
	"sync"
	"time"
)

const (
	// persistent is how many failures in a row are more than a passing fault.
	persistent = 3
	// A task that has not been tried for this long may well work by now.
	staleAfter = time.Minute
)

// A Task is one sort of upkeep. It is safe for concurrent use.
type Task struct {
	store, name string

	mu       sync.Mutex
	failures int
	last     error
	lastAt   time.Time
}

// New returns a task of the named store. Its name is a phrase such as "summing up counts".
func New(store, name string) *Task { return &Task{store: store, name: name} }

// Tried records the outcome of a try. It writes to slog's default logger once
// when failures persist, and once when they end.
func (t *Task) Tried(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil {
		if t.failures >= persistent {
			slog.Info("errand: the store's upkeep works again", "store", t.store, "task", t.name)
		}
		t.failures = 0
		return
	}
	t.failures++
	t.last, t.lastAt = err, time.Now()
	if t.failures == persistent {
		slog.Warn("errand: the store's upkeep keeps failing", "store", t.store, "task", t.name, "error", err)
	}
}

// Warnings returns a line for each task that keeps failing, for a store's Check.
func Warnings(tasks ...*Task) (warnings []string) {
	for _, t := range tasks {
		t.mu.Lock()
		if t.failures >= persistent && time.Since(t.lastAt) < staleAfter {
			warnings = append(warnings, t.name+" keeps failing: "+t.last.Error())
		}
		t.mu.Unlock()
	}
	return warnings
}
