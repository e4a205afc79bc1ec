package testserver

import (
	"io"
	"net"
	"net/http"
)

// A PipeServer serves HTTP over connections in memory, so that its time-outs
// follow the clock of testing/synctest.
type PipeServer struct {
	tb    TB
	conns chan net.Conn
}

// StartPipeServer runs server until the test ends.
func StartPipeServer(tb TB, server *http.Server) *PipeServer {
	p := &PipeServer{tb: tb, conns: make(chan net.Conn)}
	go func() { _ = server.Serve(p) }() // Serve returns an error when it is closed.
	tb.Cleanup(func() { _ = server.Close() })
	return p
}

// Dial opens a connection.
func (p *PipeServer) Dial() net.Conn {
	near, far := net.Pipe()
	p.conns <- far
	p.tb.Cleanup(func() { _ = near.Close() })
	return near
}

// Send opens a connection and writes text to it.
func (p *PipeServer) Send(text string) net.Conn {
	p.tb.Helper()
	conn := p.Dial()
	_, err := io.WriteString(conn, text)
	must(p.tb, err)
	return conn
}

// Accept implements [net.Listener].
func (p *PipeServer) Accept() (net.Conn, error) {
	if conn, open := <-p.conns; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

// Close implements [net.Listener]. The HTTP server calls it, once.
func (p *PipeServer) Close() error {
	close(p.conns)
	return nil
}

// Addr implements [net.Listener].
func (p *PipeServer) Addr() net.Addr { return &net.UnixAddr{Name: "pipe", Net: "pipe"} }
