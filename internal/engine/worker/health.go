package worker

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/store"
)

const (
	// remindEvery is how often trouble that goes on is logged again.
	remindEvery = time.Minute
	// lastingAfter is how long a task must fail before the heartbeat tells others of it.
	lastingAfter = 15 * time.Second
	// forgetAfter ends the trouble of a task that has had no reason to run again.
	forgetAfter = 2 * time.Minute
)

// Health tracks which of a server's tasks are failing. Loops retry several times
// a second, so it logs the start and the end of trouble rather than each error.
type Health struct {
	Logger *slog.Logger

	troubled atomic.Bool
	mu       sync.Mutex
	failing  map[string]trouble
}

type trouble struct {
	err                 error
	first, last, logged time.Time
}

// Report takes the result of a task.
func (h *Health) Report(task string, err error) {
	if err == nil && !h.troubled.Load() {
		return
	}
	if errors.Is(err, codec.ErrDamaged) {
		task += ", which met damaged data" // Its next run goes past the damage, and proves nothing.
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	t, known := h.failing[task]
	switch {
	case err == nil && known:
		h.Logger.Info("errand: working again", "task", task)
		delete(h.failing, task)
	case err != nil:
		if !known {
			t.first = time.Now()
		}
		t.err, t.last = err, time.Now()
		if !known || time.Since(t.logged) >= remindEvery {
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

// lasting returns the tasks that keep failing, by name. now is the store's time.
func (h *Health) lasting(now store.Time) (tasks []cluster.FailingTask) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, task := range slices.Sorted(maps.Keys(h.failing)) {
		t := h.failing[task]
		if time.Since(t.last) > forgetAfter {
			delete(h.failing, task)
		} else if t.last.Sub(t.first) >= lastingAfter || errors.Is(t.err, codec.ErrDamaged) {
			tasks = append(tasks, cluster.FailingTask{Task: task, Error: job.Clip(t.err.Error(), 500), Since: now.Add(-time.Since(t.first))})
		}
	}
	return tasks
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
