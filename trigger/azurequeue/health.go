package azurequeue

import (
	"errors"
	"fmt"
	"sync"
)

// An activity is a part of a trigger's work that can fail by itself.
type activity int

const (
	counting activity = iota
	fetching
	storing
)

var activityNames = [...]string{"reading the kind and its backlog", "fetching messages", "storing jobs"}

func (a activity) String() string { return activityNames[a] }

// health is how each activity last went.
type health struct {
	mu      sync.Mutex
	errs    [len(activityNames)]error
	started bool // a fetch has been tried, or a full backlog has ruled one out
}

// set reports whether err is news.
func (h *health) set(a activity, err error) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	last := h.errs[a]
	h.errs[a] = err
	h.started = h.started || a == fetching
	return fmt.Sprint(last) != fmt.Sprint(err)
}

func (h *health) reset() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.started = false
	clear(h.errs[:])
}

func (h *health) err() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for a, err := range h.errs {
		if err != nil {
			return fmt.Errorf("%s: %w", activity(a), err)
		}
	}
	if !h.started {
		return errors.New("the queue has not been polled yet")
	}
	return nil
}
