package pgstore

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/internal/hub"
	"github.com/errand/errand/store/internal/upkeep"
)

const (
	// A listening connection that has been quiet this long is pinged.
	quietSpell     = 3 * time.Second
	reconnectDelay = 250 * time.Millisecond
)

// Behind a pooler a LISTEN would stay with its connection, and reach the next client to get that connection.
var errPooled = errors.New("the connection is not a session of its own")

// hints carries topics between processes by NOTIFY.
type hints struct {
	*hub.Relay
	pool    *ownPool
	channel string
	sender  string // It starts this value's payloads, so that it can ignore them.

	sending, listening *upkeep.Task
}

func startHints(ctx context.Context, pool *ownPool, storeName, channel string) *hints {
	h := &hints{
		pool: pool, channel: channel, sender: rand.Text(),
		sending:   upkeep.New(storeName, "telling other processes of new work"),
		listening: upkeep.New(storeName, "listening for the work of other processes"),
	}
	h.Relay = hub.Start(ctx, h.send, h.listen)
	return h
}

func (h *hints) send(ctx context.Context, topics store.Topic) {
	payload := h.sender + " " + strconv.Itoa(int(topics))
	h.sending.Tried(h.pool.write(ctx, statement{sql: "SELECT pg_notify($1, $2)", args: []any{h.channel, payload}}))
}

// listen keeps a connection listening until ctx is done.
func (h *hints) listen(ctx context.Context) {
	for ctx.Err() == nil {
		err := h.listenOnce(ctx)
		if errors.Is(err, errPooled) || ctx.Err() != nil {
			return
		}
		h.listening.Tried(err)
		wake.Sleep(ctx, reconnectDelay)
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
	err = h.receive(ctx, conn)
	if ctx.Err() == nil {
		h.pool.reset()
	}
	return err
}

func (h *hints) receive(ctx context.Context, conn *pgx.Conn) error {
	subscribing, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	if err := conn.PgConn().Exec(subscribing, "LISTEN "+pgx.Identifier{h.channel}.Sanitize()).Close(); err != nil {
		return err
	}
	h.listening.Tried(nil)
	h.hear(hub.AllTopics) // Anything may have been said while nobody listened.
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
			h.Local.Notify(store.Hint{Topic: topic})
		}
	}
}
