package worker

import (
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

// remindEvery is how often trouble that goes on is logged again.
const remindEvery = time.Minute

// Health tracks which of a server's tasks are failing. Loops retry several times
// a second, so it logs the start and the end of trouble rather than each error.
type Health struct {
	Logger *slog.Logger

	troubled atomic.Bool
	mu       sync.Mutex
	failing  map[string]trouble
}

type trouble struct {
	err    error
	logged time.Time
}

// Report takes the result of a task.
func (h *Health) Report(task string, err error) {
	if err == nil && !h.troubled.Load() {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	t, known := h.failing[task]
	switch {
	case err == nil && known:
		h.Logger.Info("errand: working again", "task", task)
		delete(h.failing, task)
	case err != nil:
		if t.err = err; !known || time.Since(t.logged) >= remindEvery {
			h.Logger.Error("errand: a task failed and will be tried again", "task", task, "error", err)
			t.logged = time.Now()
		}
		if h.failing == nil {
			h.failing = map[string]trouble{}
		}
		h.failing[task] = t
	}
	h.troubled.Store(len(h.failing) > 0)
}

// Err returns the failure of the heartbeat or of recording outcomes, which are
// the ones that mean no work gets done.
func (h *Health) Err() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, task := range []string{exchangeTask, concludeTask, heartbeatTask} {
		if t, ok := h.failing[task]; ok {
			return fmt.Errorf("%s: %w", task, t.err)
		}
	}
	return nil
}
