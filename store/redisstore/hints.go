package redisstore

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/internal/hub"
)

const (
	// silence is how long a subscription may be quiet before it is pinged, and
	// then how long the answer may take.
	silence = 3 * time.Second
	// resubscribeDelay is the pause after a subscription fails.
	resubscribeDelay = 500 * time.Millisecond
	publishTimeout   = 2 * time.Second
)

// hints carries topics between processes over a Pub/Sub channel. A message is
// the sender's name and a byte of topics.
type hints struct {
	client          redis.UniversalClient
	channel, sender string
	local           hub.Hub
	outbox          *hub.Outbox

	ctx   context.Context // ends at close
	stop  context.CancelFunc
	loops sync.WaitGroup

	mu            sync.Mutex
	watchers      int
	stopListening context.CancelFunc
}

func startHints(client redis.UniversalClient, channel string) *hints {
	h := &hints{client: client, channel: channel, sender: rand.Text(), outbox: hub.NewOutbox()}
	h.ctx, h.stop = context.WithCancel(context.Background())
	h.loops.Go(func() { h.outbox.Run(h.ctx, h.publish) })
	return h
}

func (h *hints) close() {
	h.mu.Lock()
	h.stop()
	h.mu.Unlock()
	h.loops.Wait()
}

func (h *hints) publish(topics store.Topic) {
	ctx, cancel := context.WithTimeout(context.Background(), publishTimeout)
	defer cancel()
	// Watchers poll too, so a failure only delays them.
	_ = h.client.Process(ctx, sentOnce{redis.NewCmd(ctx, "publish", h.channel, append([]byte(h.sender), byte(topics)))})
}

// Notify implements [store.Store].
func (s *Store) Notify(hint store.Hint) {
	s.hints.local.Notify(hint)
	s.hints.outbox.Add(hint.Topic)
}

// Watch implements [store.Store]. Watchers share one subscription, which lasts
// while there are any.
func (s *Store) Watch(hear func(store.Hint)) (stop func()) {
	h := s.hints
	stopLocal := h.local.Watch(hear)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.watchers++; h.watchers == 1 {
		ctx, cancel := context.WithCancel(h.ctx)
		h.stopListening = cancel
		if ctx.Err() == nil {
			h.loops.Go(func() { h.keepListening(ctx) })
		}
	}
	return sync.OnceFunc(func() {
		stopLocal()
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.watchers--; h.watchers == 0 {
			h.stopListening()
		}
	})
}

func (h *hints) keepListening(ctx context.Context) {
	for mending := false; ; mending = true {
		h.listen(ctx, mending)
		select {
		case <-ctx.Done():
			return
		case <-time.After(resubscribeDelay):
		}
	}
}

// listen passes hints on until its connection fails or goes silent.
func (h *hints) listen(ctx context.Context, mending bool) {
	subscription := h.client.Subscribe(ctx, h.channel)
	defer subscription.Close()
	defer context.AfterFunc(ctx, func() { _ = subscription.Close() })()

	for pinged := false; ; {
		received, err := subscription.ReceiveTimeout(ctx, silence)
		if err != nil {
			if pinged || !errors.Is(err, os.ErrDeadlineExceeded) || subscription.Ping(ctx) != nil {
				return
			}
		}
		pinged = err != nil
		switch m := received.(type) {
		case *redis.Subscription:
			if mending { // anything may have been missed
				h.local.Notify(store.Hint{Topic: store.Work | store.JobDue | store.RecordDue | store.Ended | store.Control})
			}
			mending = true
		case *redis.Message:
			if m.Payload != "" && !strings.HasPrefix(m.Payload, h.sender) {
				h.local.Notify(store.Hint{Topic: store.Topic(m.Payload[len(m.Payload)-1])})
			}
		}
	}
}
