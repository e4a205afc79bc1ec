package redisstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/internal/hub"
)

const (
	// silence is how long a subscription may be quiet before it is pinged, and
	// then how long the answer may take.
	silence = 3 * time.Second
	// resubscribeDelay is the pause after a subscription fails.
	resubscribeDelay = 500 * time.Millisecond
)

// hints carries topics between processes over a Pub/Sub channel. A message is
// the sender's name and a byte of topics.
type hints struct {
	*hub.Relay
	client                     redis.UniversalClient
	channel, sender, storeName string

	// What Redis has forbidden once is not tried again.
	publishForbidden, subscribeForbidden atomic.Bool
	warnOnce                             sync.Once
}

func startHints(client redis.UniversalClient, channel, storeName string) *hints {
	h := &hints{client: client, channel: channel, storeName: storeName, sender: rand.Text()}
	h.Relay = hub.Start(context.Background(), h.publish, h.keepListening)
	return h
}

func (h *hints) publish(ctx context.Context, topics store.Topic) {
	if h.publishForbidden.Load() {
		return
	}
	// Watchers poll too, so any other failure only delays them.
	if err := h.send(ctx, append([]byte(h.sender), byte(topics))); isForbidden(err) {
		h.publishForbidden.Store(true)
		h.warn(err)
	}
}

// send publishes on the store's own primary, so that hints depend on no other node.
func (h *hints) send(ctx context.Context, message []byte) error {
	primary, err := primaryOf(ctx, h.client, h.channel)
	if err != nil {
		return err
	}
	return primary.Process(ctx, sentOnce{redis.NewCmd(ctx, "publish", h.channel, message)})
}

// try subscribes, and publishes an empty message, which listeners ignore.
func (h *hints) try(ctx context.Context) error {
	subscription := h.client.Subscribe(ctx, h.channel)
	defer subscription.Close()
	if _, err := subscription.ReceiveTimeout(ctx, silence); err != nil {
		return err
	}
	return h.send(ctx, nil)
}

// isForbidden reports whether this user may not run a command, or nobody may.
func isForbidden(err error) bool {
	return redis.IsPermissionError(err) || redis.HasErrorPrefix(err, "unknown command")
}

func (h *hints) forbiddenWarning(err error) string {
	return fmt.Sprintf("Redis does not let this user use the channel %s, so servers learn of new jobs only by polling; "+
		"give the user &%[1]s +publish +subscribe, and restart the programs that use it (%v)", h.channel, err)
}

func (h *hints) warn(err error) {
	h.warnOnce.Do(func() { slog.Warn(h.forbiddenWarning(err), "store", h.storeName) })
}

// Notify implements [store.Store].
func (s *Store) Notify(hint store.Hint) { s.hints.Notify(hint) }

// Watch implements [store.Store].
func (s *Store) Watch(hear func(store.Hint)) (stop func()) { return s.hints.Watch(hear) }

func (h *hints) keepListening(ctx context.Context) {
	for mending := false; ctx.Err() == nil && !h.subscribeForbidden.Load(); mending = true {
		if err := h.listen(ctx, mending); isForbidden(err) {
			h.subscribeForbidden.Store(true)
			h.warn(err)
		}
		wake.Sleep(ctx, resubscribeDelay)
	}
}

// listen passes hints on until its connection fails or goes silent.
func (h *hints) listen(ctx context.Context, mending bool) error {
	subscription := h.client.Subscribe(ctx, h.channel)
	defer subscription.Close()
	defer context.AfterFunc(ctx, func() { _ = subscription.Close() })()

	for pinged := false; ; {
		received, err := subscription.ReceiveTimeout(ctx, silence)
		if err != nil {
			if pinged || !errors.Is(err, os.ErrDeadlineExceeded) || subscription.Ping(ctx) != nil {
				return err
			}
		}
		pinged = err != nil
		switch m := received.(type) {
		case *redis.Subscription:
			if mending { // Anything may have been missed.
				h.Local.Notify(store.Hint{Topic: hub.AllTopics})
			}
			mending = true
		case *redis.Message:
			if m.Payload != "" && !strings.HasPrefix(m.Payload, h.sender) {
				h.Local.Notify(store.Hint{Topic: store.Topic(m.Payload[len(m.Payload)-1])})
			}
		}
	}
}
