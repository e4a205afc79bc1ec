package sqlitedb

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/internal/hub"
)

const (
	// relistenDelay is the pause after the hint file could not be watched, or went away.
	relistenDelay = time.Second

	// Busy servers end jobs all the time, and only a Wait cares. So that they do not
	// keep waking each other, a process tells the others at most once in endedGap.
	endedGap = 200 * time.Millisecond
)

// Notify implements [store.Store].
func (s *Store) Notify(h store.Hint) {
	s.local.Notify(h)
	switch {
	case s.shared == nil:
	case h.Topic == store.Ended && !s.shared.maySendEnded():
		s.shared.Local.Notify(h)
	default:
		s.shared.Notify(h)
	}
}

// Watch implements [store.Store].
func (s *Store) Watch(hear func(store.Hint)) (stop func()) {
	if s.shared == nil || s.db.closed.Err() != nil || inBubble() {
		return s.local.Watch(hear)
	}
	s.shared.listening.Do(s.shared.startListening)
	return s.shared.Watch(hear)
}

// inBubble reports whether the caller runs under testing/synctest, whose clock has no
// monotonic reading. That clock would stand still while a goroutine waits for a file to change.
func inBubble() bool {
	now := time.Now()
	return now == now.Round(0) //nolint:staticcheck // Equal ignores whether there is such a reading
}

// sharedHints carries topics between the processes that use one database. A sender
// writes to the hint file, and the operating system tells those that watch it.
// Watchers poll too, so every failure here only delays them, and none is reported.
type sharedHints struct {
	*hub.Relay
	file      *hintFile
	listening sync.Once
	losses    losses
	sentEnded atomic.Pointer[time.Time]
}

func startSharedHints(ctx context.Context, database string) *sharedHints {
	h := &sharedHints{file: newHintFile(database), losses: losses{fell: wake.New()}}
	h.Relay = hub.Start(ctx, func(_ context.Context, topics store.Topic) { h.update(topics) }, h.keepListening)
	return h
}

func (h *sharedHints) maySendEnded() bool {
	last := h.sentEnded.Load()
	return (last == nil || time.Since(*last) >= endedGap) && h.sentEnded.CompareAndSwap(last, new(time.Now()))
}

// update sends topics, if there are any, and passes on those that others have sent.
func (h *sharedHints) update(topics store.Topic) {
	if heard, _ := h.file.update(topics); heard != 0 {
		h.Local.Notify(store.Hint{Topic: heard})
	}
}

// startListening makes sure that the topics sent after it returns are heard.
func (h *sharedHints) startListening() {
	_ = h.file.create()
	h.update(0)
	// This watcher keeps the listener until Close. Each Wait would otherwise start a
	// new one, and Linux is slow to release them and allows a user only 128.
	h.Watch(func(store.Hint) {})
}

func (h *sharedHints) keepListening(ctx context.Context) {
	h.listen(ctx)
	for wake.Sleep(ctx, relistenDelay) {
		if h.file.create() == nil {
			h.listen(ctx)
		}
	}
}

// listen passes hints on until ctx ends, the watch fails or the file goes away.
func (h *sharedHints) listen(ctx context.Context) {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return
	}
	defer watcher.Close()
	// Watching the folder would, on macOS, open the database too, and so drop its locks.
	if watcher.Add(h.file.path) != nil {
		return
	}
	for {
		h.losses.rest(ctx)
		h.update(0)
		select {
		case <-ctx.Done():
			return
		case <-watcher.Errors: //nolint:errcheck // whatever went wrong, the remedy is a new watcher
			return
		case event := <-watcher.Events:
			if !event.Has(fsnotify.Write | fsnotify.Chmod) {
				return
			}
		}
	}
}
