package hub

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/store"
)

// Hub implements Notify and Watch within a process. The zero value is ready.
type Hub struct {
	mu       sync.RWMutex
	watchers []*func(store.Hint) // The slice is replaced, never changed.
}

// Notify passes h to every watcher.
func (b *Hub) Notify(h store.Hint) {
	b.mu.RLock()
	watchers := b.watchers
	b.mu.RUnlock()
	for _, hear := range watchers {
		(*hear)(h)
	}
}

// Watch calls hear for each hint until stop is called.
func (b *Hub) Watch(hear func(store.Hint)) (stop func()) { return b.watch(hear, func() {}) }

// watch calls changed, with the lock held, as the watcher comes and as it goes.
func (b *Hub) watch(hear func(store.Hint), changed func()) (stop func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.watchers = append(slices.Clone(b.watchers), &hear)
	changed()
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.watchers = slices.DeleteFunc(slices.Clone(b.watchers), func(w *func(store.Hint)) bool { return w == &hear })
		changed()
	}
}

const (
	// AllTopics is what a listener passes on when it may have missed messages.
	AllTopics = store.Work | store.JobDue | store.RecordDue | store.Ended | store.Control

	sendGap     = 10 * time.Millisecond // Two messages are at least this far apart.
	sendTimeout = 2 * time.Second
)

// Relay implements Notify and Watch between processes.
type Relay struct {
	Local   Hub // The listener passes what it hears to this.
	listen  func(context.Context)
	pending atomic.Uint32
	added   wake.Signal

	ctx           context.Context
	stop          context.CancelFunc
	stopListening context.CancelFunc // It is nil while nobody watches. Local.mu protects it.
	loops         sync.WaitGroup
}

// Start returns a relay that runs until Close. It calls send with the first topic
// at once, and merges those that follow closely. It runs listen while there are watchers.
func Start(ctx context.Context, send func(context.Context, store.Topic), listen func(context.Context)) *Relay {
	r, lasting := &Relay{listen: listen, added: wake.New()}, context.WithoutCancel(ctx)
	r.ctx, r.stop = context.WithCancel(lasting)
	flush := func() {
		if topics := r.pending.Swap(0); topics != 0 {
			ctx, cancel := context.WithTimeout(lasting, sendTimeout)
			defer cancel()
			send(ctx, store.Topic(topics))
		}
	}
	r.loops.Go(func() {
		defer flush() // A short-lived producer still wakes the servers.
		for r.added.Wait(r.ctx) {
			flush()
			wake.Sleep(r.ctx, sendGap)
		}
	})
	return r
}

// Notify passes h to this process's watchers, and queues its topic for the others.
func (r *Relay) Notify(h store.Hint) {
	r.Local.Notify(h)
	if r.pending.Or(uint32(h.Topic)) == 0 {
		r.added.Send()
	}
}

// Watch calls hear for each hint until stop is called. Watchers share one listener.
func (r *Relay) Watch(hear func(store.Hint)) (stop func()) {
	return r.Local.watch(hear, func() {
		switch watched := len(r.Local.watchers) > 0; {
		case watched && r.stopListening == nil && r.ctx.Err() == nil:
			ctx, cancel := context.WithCancel(r.ctx)
			r.stopListening = cancel
			r.loops.Go(func() { r.listen(ctx) })
		case !watched && r.stopListening != nil:
			r.stopListening()
			r.stopListening = nil
		}
	})
}

// Close sends the last topics, and waits for the listener to end.
func (r *Relay) Close() {
	r.Local.mu.Lock() // With the lock, no listener can start during the wait.
	r.stop()
	r.Local.mu.Unlock()
	r.loops.Wait()
}
