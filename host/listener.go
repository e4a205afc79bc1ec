package host

import (
	"context"
	"crypto/tls"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A client's time-outs are divided by these while others wait to connect, and while
	// the service stops. The 10 s for a header thus become 250 ms or 1 s.
	divisorWhenFull, divisorAtStop = 40, 10
	// stallCheck is how often the listener then looks for a connection to close.
	stallCheck = 25 * time.Millisecond
)

// A boundedListener keeps a limited number of connections open. When one more
// comes, it closes the one that is nearest to timing out on its client. Stalled
// clients can then neither use up the process's files nor keep others out.
// Connections whose handlers are at work stay, and the newcomer waits for them.
type boundedListener struct {
	*net.TCPListener
	log       *slog.Logger
	inUse     chan struct{}
	closed    chan struct{}
	closeOnce sync.Once
	warned    time.Time

	mu    sync.Mutex
	conns map[*watchedConn]struct{}
}

func newBoundedListener(inner *net.TCPListener, limit int, log *slog.Logger) *boundedListener {
	return &boundedListener{
		TCPListener: inner, log: log,
		inUse: make(chan struct{}, limit), closed: make(chan struct{}), conns: map[*watchedConn]struct{}{},
	}
}

func (l *boundedListener) Accept() (net.Conn, error) {
	tcp, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	if !l.reserve() {
		_ = tcp.Close()
		return nil, net.ErrClosed
	}
	conn := &watchedConn{TCPConn: tcp, listener: l, stateSince: time.Now()}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conns[conn] = struct{}{}
	return conn, nil
}

func (l *boundedListener) Close() error {
	l.closeOnce.Do(func() { close(l.closed) })
	return l.TCPListener.Close()
}

// reserve waits for room for one more connection. It returns false if the listener is closed first.
func (l *boundedListener) reserve() bool {
	for {
		if len(l.inUse) == cap(l.inUse) {
			l.makeRoom()
		}
		select {
		case l.inUse <- struct{}{}:
			return true
		case <-l.closed:
			return false
		case <-time.After(stallCheck):
		}
	}
}

func (l *boundedListener) makeRoom() {
	if time.Since(l.warned) > time.Minute {
		l.warned = time.Now()
		l.log.Warn("too many connections; closing idle and stalled ones early", "limit", cap(l.inUse))
	}
	var stalest *watchedConn
	var nearest allowance
	for _, conn := range l.open() {
		if a := conn.awaited(); a.endsBefore(nearest) {
			stalest, nearest = conn, a
		}
	}
	if stalest != nil && nearest.spent(divisorWhenFull) {
		_ = stalest.Close() // The server sees its wait fail.
	}
}

// closeStalled keeps stalled clients from holding up a stop, until ctx ends.
func (l *boundedListener) closeStalled(ctx context.Context) {
	repeat(ctx, stallCheck, func() {
		for _, conn := range l.open() {
			if conn.awaited().spent(divisorAtStop) {
				_ = conn.Close()
			}
		}
	})
}

func (l *boundedListener) open() []*watchedConn {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.conns))
}

func (l *boundedListener) remove(conn *watchedConn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, open := l.conns[conn]; open {
		delete(l.conns, conn)
		<-l.inUse
	}
}

// An allowance is the time that a client has to send or take something. A zero end means no limit.
type allowance struct{ start, end time.Time }

func (a allowance) endsBefore(b allowance) bool {
	return !a.end.IsZero() && (b.end.IsZero() || a.end.Before(b.end))
}

func (a allowance) spent(divisor time.Duration) bool {
	return !a.end.IsZero() && time.Since(a.start) >= a.end.Sub(a.start)/divisor
}

// A direction is a connection's reads, or its writes.
type direction struct {
	allowance
	calls atomic.Int32 // It counts the calls that are under way.
}

// A watchedConn knows whether the server is waiting for its client, and until when.
type watchedConn struct {
	*net.TCPConn
	listener *boundedListener

	mu            sync.Mutex
	state         http.ConnState
	stateSince    time.Time
	reads, writes direction
}

// awaited returns the allowance of the wait under way. The read by which net/http
// notices a hang-up during a handler has no deadline, so it does not count.
func (c *watchedConn) awaited() (nearest allowance) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch c.state {
	case http.StateNew, http.StateIdle:
		return allowance{c.stateSince, c.stateSince.Add(headerTimeout)}
	case http.StateActive:
		for _, d := range []*direction{&c.reads, &c.writes} {
			if d.calls.Load() > 0 && d.endsBefore(nearest) {
				nearest = d.allowance
			}
		}
	}
	return nearest
}

// noteState is a server's ConnState hook.
func noteState(conn net.Conn, state http.ConnState) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if c, ok := conn.(*watchedConn); ok {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.state, c.stateSince = state, time.Now()
	}
}

func (c *watchedConn) allow(d *direction, until time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	d.allowance = allowance{time.Now(), until}
}

func (c *watchedConn) Read(p []byte) (int, error) {
	c.reads.calls.Add(1)
	defer c.reads.calls.Add(-1)
	return c.TCPConn.Read(p)
}

func (c *watchedConn) Write(p []byte) (int, error) {
	c.writes.calls.Add(1)
	defer c.writes.calls.Add(-1)
	return c.TCPConn.Write(p)
}

func (c *watchedConn) SetReadDeadline(t time.Time) error {
	c.allow(&c.reads, t)
	return c.TCPConn.SetReadDeadline(t)
}

func (c *watchedConn) SetWriteDeadline(t time.Time) error {
	c.allow(&c.writes, t)
	return c.TCPConn.SetWriteDeadline(t)
}

func (c *watchedConn) Close() error {
	defer c.listener.remove(c)
	return c.TCPConn.Close()
}
