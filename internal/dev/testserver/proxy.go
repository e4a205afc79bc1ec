package testserver

import (
	"net"
	"slices"
	"sync"
	"sync/atomic"
)

// Proxy relays TCP connections to a server, and breaks them on demand. Each
// fault hits the connections open at that moment; later ones work.
type Proxy struct {
	Addr string // host:port

	target string
	relays sync.WaitGroup
	// silent makes new connections start out stalled.
	silent atomic.Bool

	mu    sync.Mutex
	links []*link
}

// link is one relayed connection.
type link struct {
	client, server      net.Conn
	stalled, dropsReply atomic.Bool
	closed              atomic.Bool
	// held, once set, is closed when the client's requests may go on.
	held atomic.Pointer[chan struct{}]
}

// StartProxy starts a proxy to target, the address of a server from this package.
func StartProxy(tb TB, target string) *Proxy {
	tb.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(tb, err)
	p := &Proxy{Addr: listener.Addr().String(), target: target}
	var accepting sync.WaitGroup
	accepting.Go(func() { p.accept(listener) })
	tb.Cleanup(func() {
		must(tb, listener.Close())
		accepting.Wait()
		p.Cut()
		p.relays.Wait()
	})
	return p
}

// Cut closes the open connections.
func (p *Proxy) Cut() { p.each((*link).close) }

// Stall makes the open connections go silent for good: they stay open, and
// nothing passes either way.
func (p *Proxy) Stall() { p.each(func(l *link) { l.stalled.Store(true) }) }

// DropReplies lets each open connection's next request through, and closes the
// connection instead of passing on the reply.
func (p *Proxy) DropReplies() { p.each(func(l *link) { l.dropsReply.Store(true) }) }

// Hold keeps back the open connections' requests until release, which must be
// called. The server then gets them even if the client has given up.
func (p *Proxy) Hold() (release func()) {
	held := make(chan struct{})
	p.each(func(l *link) { l.held.Store(&held) })
	return func() { close(held) }
}

// Partition stalls the open connections, and new ones too until Heal.
func (p *Proxy) Partition() {
	p.silent.Store(true)
	p.Stall()
}

// Heal lets new connections work again. Stalled ones stay stalled.
func (p *Proxy) Heal() { p.silent.Store(false) }

func (p *Proxy) each(do func(*link)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.links {
		do(l)
	}
}

func (p *Proxy) accept(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		server, err := net.Dial("tcp", p.target)
		if err != nil {
			_ = client.Close()
			continue
		}
		l := &link{client: client, server: server}
		p.mu.Lock()
		l.stalled.Store(p.silent.Load())
		p.links = append(slices.DeleteFunc(p.links, func(l *link) bool { return l.closed.Load() }), l)
		p.mu.Unlock()
		p.relays.Go(func() { l.relay(server, client) })
		p.relays.Go(func() { l.relay(client, server) })
	}
}

// relay copies one direction until it ends.
func (l *link) relay(from, to net.Conn) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if held := l.held.Load(); held != nil && from == l.client {
			<-*held
		}
		if l.stalled.Load() {
			if err != nil {
				return // A stalled link does not even pass on that it has ended.
			}
			continue
		}
		if err == nil && (from != l.server || !l.dropsReply.Load()) {
			if _, err = to.Write(buffer[:n]); err == nil {
				continue
			}
		}
		l.close()
		return
	}
}

func (l *link) close() {
	l.closed.Store(true)
	_ = l.client.Close()
	_ = l.server.Close()
}
