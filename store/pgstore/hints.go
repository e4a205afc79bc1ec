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
	"github.com/errand/errand/store/internal/upkeep"
)

const (
	// A listening connection that has been quiet this long is pinged.
	quietSpell     = 3 * time.Second
	reconnectDelay = 250 * time.Millisecond

	allTopics = store.Work | store.JobDue | store.RecordDue | store.Ended | store.Control
)

// Behind a pooler a LISTEN would stay with its connection, and reach whoever had that next.
var errPooled = errors.New("the connection is not a session of its own")

// hints carries hints within the process, and between processes by NOTIFY.
type hints struct {
	pool    *ownPool
	channel string
	sender  string // starts the payloads of this value, so that it can ignore them
	local   hub.Hub
	outbox  *hub.Outbox

	sending, listening *upkeep.Task

	mu       sync.Mutex
	watchers int
	// watched carries a context that lasts while there are watchers.
	watched   chan context.Context
	unwatched context.CancelFunc
}

func newHints(pool *ownPool, storeName, channel string) *hints {
	return &hints{
		pool: pool, channel: channel, sender: rand.Text(), outbox: hub.NewOutbox(), watched: make(chan context.Context, 1),
		sending:   upkeep.New(storeName, "telling other processes of new work"),
		listening: upkeep.New(storeName, "listening for the work of other processes"),
	}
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
		h.sending.Tried(h.pool.write(ctx, statement{
			sql:  "SELECT pg_notify($1, $2)",
			args: []arg{textType.one(h.channel), textType.one(h.sender + " " + strconv.Itoa(int(topics)))},
		}))
	})
}

func (h *hints) watch(hear func(store.Hint)) (stop func()) {
	unsubscribe := h.local.Watch(hear)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.watchers++
	if h.watchers == 1 {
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
		h.watchers--
		if h.watchers == 0 {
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
	for {
		err := h.listenOnce(ctx)
		if errors.Is(err, errPooled) || ctx.Err() != nil {
			return
		}
		h.listening.Tried(err)
		select {
		case <-ctx.Done():
			return
		case <-time.After(reconnectDelay):
		}
	}
}

// listenOnce listens until the connection fails.
func (h *hints) listenOnce(ctx context.Context) error {
	lent, err := h.pool.acquire(ctx)
	if err != nil {
		return err
	}
	conn := lent.Hijack()
	defer drop(conn)
	if connectionOf(conn.PgConn()).pooled {
		return errPooled
	}
	err = h.relay(ctx, conn)
	if ctx.Err() == nil {
		h.pool.reset()
	}
	return err
}

func (h *hints) relay(ctx context.Context, conn *pgx.Conn) error {
	subscribing, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	if err := conn.PgConn().Exec(subscribing, "LISTEN "+pgx.Identifier{h.channel}.Sanitize()).Close(); err != nil {
		return err
	}
	h.listening.Tried(nil)
	h.hear(allTopics) // for whatever was said while nobody listened
	for {
		quiet, cancel := context.WithTimeout(ctx, quietSpell)
		notification, err := conn.WaitForNotification(quiet)
		cancel()
		if pgconn.Timeout(err) {
			err = connectionOf(conn.PgConn()).ping(ctx)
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

func (h *hints) hear(topics store.Topic) {
	for topic := store.Topic(1); topic != 0; topic <<= 1 {
		if topics&topic != 0 {
			h.local.Notify(store.Hint{Topic: topic})
		}
	}
}
