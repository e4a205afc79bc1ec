// Package hub carries hints between the users of one store value, and merges
// them on their way to other processes.
package hub

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/errand/errand/store"
)

// Hub implements Notify and Watch within a process. The zero value is ready.
type Hub struct {
	mu       sync.Mutex
	watchers atomic.Pointer[[]*func(store.Hint)]
}

// Notify passes h to every watcher.
func (b *Hub) Notify(h store.Hint) {
	for _, hear := range b.current() {
		(*hear)(h)
	}
}

// Watch calls hear for each hint until stop is called.
func (b *Hub) Watch(hear func(store.Hint)) (stop func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	with := append(slices.Clone(b.current()), &hear)
	b.watchers.Store(&with)
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		without := slices.DeleteFunc(slices.Clone(b.current()), func(w *func(store.Hint)) bool { return w == &hear })
		b.watchers.Store(&without)
	}
}

func (b *Hub) current() []*func(store.Hint) {
	if watchers := b.watchers.Load(); watchers != nil {
		return *watchers
	}
	return nil
}

// sendGap is the least time between two messages to other processes.
const sendGap = 10 * time.Millisecond

// Outbox merges topics into few messages: the first goes at once, and those
// that follow it closely share one.
type Outbox struct {
	pending atomic.Uint32
	wake    chan struct{}
}

// NewOutbox returns an empty outbox.
func NewOutbox() *Outbox { return &Outbox{wake: make(chan struct{}, 1)} }

// Add queues a topic. It never blocks.
func (o *Outbox) Add(topic store.Topic) {
	if o.pending.Or(uint32(topic)) != 0 {
		return
	}
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// Run sends what is added until ctx is done, and then what is left, so that a
// short-lived producer still wakes the servers.
func (o *Outbox) Run(ctx context.Context, send func(store.Topic)) {
	flush := func() {
		if topics := o.pending.Swap(0); topics != 0 {
			send(store.Topic(topics))
		}
	}
	defer flush()
	for {
		select {
		case <-ctx.Done():
			return
		case <-o.wake:
		}
		flush()
		select {
		case <-ctx.Done():
			return
		case <-time.After(sendGap):
		}
	}
}
