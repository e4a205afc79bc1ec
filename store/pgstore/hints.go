package pgstore

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/internal/hub"
)

const (
	// A listening connection that has been quiet this long is pinged.
	quietSpell     = 3 * time.Second
	reconnectDelay = 250 * time.Millisecond

	allTopics = store.Work | store.JobDue | store.RecordDue | store.Ended | store.Control
)

var errPooled = errors.New("the connection is not a session of its own")

// hints carries hints within the process, and between processes by NOTIFY.
type hints struct {
	pool    *ownPool
	channel string
	sender  string // starts the payloads of this value, so that it can ignore them
	local   hub.Hub
	outbox  *hub.Outbox

	mu       sync.Mutex
	watchers int
	// watched carries a context that lasts while there are watchers.
	watched   chan context.Context
	unwatched context.CancelFunc
}

func newHints(pool *ownPool, channel string) *hints {
	return &hints{pool: pool, channel: channel, sender: rand.Text(), outbox: hub.NewOutbox(), watched: make(chan context.Context, 1)}
}

func (h *hints) notify(hint store.Hint) {
	h.local.Notify(hint)
	h.outbox.Add(hint.Topic)
}

// send runs until ctx is done. Watchers also poll, so a hint may be lost.
func (h *hints) send(ctx context.Context) {
	h.outbox.Run(ctx, func(topics store.Topic) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), pingTimeout)
		defer cancel()
		_ = h.pool.write(ctx, statement{
			sql:  "SELECT pg_notify($1, $2)",
			args: []arg{textType.one(h.channel), textType.one(h.sender + " " + strconv.Itoa(int(topics)))},
		})
	})
}

func (h *hints) watch(hear func(store.Hint)) (stop func()) {
	unsubscribe := h.local.Watch(hear)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.watchers++; h.watchers == 1 {
		var watched context.Context
		watched, h.unwatched = context.WithCancel(context.Background())
		select {
		case <-h.watched: // an earlier one, over before it was taken
		default:
		}
		h.watched <- watched
	}
	return sync.OnceFunc(func() {
		unsubscribe()
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.watchers--; h.watchers == 0 {
			h.unwatched()
		}
	})
}

// listen keeps a connection listening whenever there are watchers, until ctx is done.
func (h *hints) listen(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case watched := <-h.watched:
			h.listenWhile(ctx, watched)
		}
	}
}

func (h *hints) listenWhile(ctx, watched context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(watched, cancel)()
	for !errors.Is(h.listenOnce(ctx), errPooled) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(reconnectDelay):
		}
	}
}

// listenOnce listens until the connection fails.
func (h *hints) listenOnce(ctx context.Context) error {
	conn, err := h.subscribe(ctx)
	if conn != nil {
		defer conn.Close(ctx)
	}
	if err != nil {
		return err
	}
	h.hear(allTopics) // for whatever was said while nobody listened
	for {
		quiet, cancel := context.WithTimeout(ctx, quietSpell)
		notification, err := conn.WaitForNotification(quiet)
		cancel()
		if pgconn.Timeout(err) {
			answer, cancel := context.WithTimeout(ctx, pingTimeout)
			err = conn.Ping(answer)
			cancel()
		}
		if err != nil {
			return err
		}
		if notification == nil {
			continue
		}
		sender, number, _ := strings.Cut(notification.Payload, " ")
		if topics, err := strconv.ParseUint(number, 10, 8); err == nil && sender != h.sender {
			h.hear(store.Topic(topics))
		}
	}
}

// subscribe may return a connection with an error.
func (h *hints) subscribe(ctx context.Context) (*pgx.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	pooled, err := h.pool.acquire(ctx)
	if err != nil {
		return nil, err
	}
	conn := pooled.Hijack()
	// A LISTEN would stay with the pooler's connection, and reach whoever had that next.
	if connectionOf(conn.PgConn()).pooled {
		return conn, errPooled
	}
	return conn, conn.PgConn().Exec(ctx, "LISTEN "+pgx.Identifier{h.channel}.Sanitize()).Close()
}

func (h *hints) hear(topics store.Topic) {
	for topic := store.Topic(1); topic != 0; topic <<= 1 {
		if topics&topic != 0 {
			h.local.Notify(store.Hint{Topic: topic})
		}
	}
}
