package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/errand/errand/host/stall"
)

// These stand in for the time-outs that a server leaves at zero.
const (
	headerTimeout = 10 * time.Second
	stallTimeout  = time.Minute
	idleTimeout   = 2 * time.Minute
)

// An HTTPService serves an http.Server and drains it at shutdown.
type HTTPService struct {
	// MaxConnections is the most connections that are open at once. The default is
	// half of the files that the process may open. At the limit, idle and stalled
	// ones are closed to make room. Set it before the service starts.
	MaxConnections int

	server  *http.Server
	tls     bool
	bounded sync.Once

	mu       sync.Mutex
	listener *boundedListener // Start opens it, and Run takes it.
	addr     net.Addr
}

// HTTP returns a service for server, which speaks TLS if its TLSConfig is set.
// Where BaseContext and ErrorLog are nil, the service sets them so that [Logger]
// works in handlers and the server's own errors reach it.
//
// Where the server's time-outs are zero, a client has 10 s for a header, may
// pause for a minute in sending a body or taking an answer, and may be idle for
// 2 minutes. A negative time-out is none.
func HTTP(server *http.Server) *HTTPService {
	return &HTTPService{server: server, tls: server.TLSConfig != nil}
}

// Start listens on the server's address, so that a taken port fails the start.
func (s *HTTPService) Start(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listener != nil {
		return nil
	}
	usual := ":http"
	if s.tls {
		usual = ":https"
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(s.server.Addr, usual))
	if err != nil {
		return err
	}
	limit := s.MaxConnections
	if limit <= 0 {
		limit = fileLimit() / 2
	}
	s.listener, s.addr = newBoundedListener(listener.(*net.TCPListener), limit, Logger(ctx)), listener.Addr()
	Logger(ctx).Info("listening", "address", s.addr.String())
	return nil
}

// Addr returns the address listened on, or nil before the service has started.
// It tells which port the system chose for ":0".
func (s *HTTPService) Addr() net.Addr {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.addr
}

// Run serves until ctx is cancelled, then refuses new connections and lets
// requests finish. It cuts off those that outlast [Grace] and returns an error.
// It listens first if Start has not.
func (s *HTTPService) Run(ctx context.Context) error {
	if err := s.Start(ctx); err != nil {
		return err
	}
	s.mu.Lock()
	listener := s.listener
	s.listener = nil
	s.mu.Unlock()
	defer listener.Close() // ServeTLS leaves it open if it refuses the certificates.

	if s.server.BaseContext == nil {
		s.server.BaseContext = func(net.Listener) context.Context { return context.WithoutCancel(ctx) }
	}
	if s.server.ErrorLog == nil {
		s.server.ErrorLog = slog.NewLogLogger(Logger(ctx).Handler(), slog.LevelWarn)
	}
	s.bounded.Do(func() { boundWaits(s.server) })
	served := make(chan error, 1)
	go func() { served <- s.serve(listener) }()
	select {
	case err := <-served:
		return err
	case <-ctx.Done():
	}

	grace, cancel := Grace(ctx)
	defer cancel()
	go listener.closeStalled(grace)
	err := s.server.Shutdown(grace)
	if serveErr := <-served; !errors.Is(serveErr, http.ErrServerClosed) {
		err = errors.Join(err, serveErr)
	}
	if err != nil && grace.Err() != nil {
		_ = s.server.Close() // Its error is that of the listener, which is closed already.
		return fmt.Errorf("requests were cut off: %w", context.Cause(grace))
	}
	return err
}

// boundWaits fills in the time-outs that server lacks, and lets the listener see its states.
func boundWaits(server *http.Server) {
	server.IdleTimeout = cmp.Or(server.IdleTimeout, server.ReadTimeout, idleTimeout)
	// The server's own time-outs cover the requests that net/http answers by itself.
	// For the rest, stall.Limit replaces them.
	var read, write time.Duration
	if server.ReadTimeout == 0 {
		server.ReadTimeout, read = headerTimeout, stallTimeout
	}
	if server.WriteTimeout == 0 {
		server.WriteTimeout, write = stallTimeout, stallTimeout
	}
	if server.Handler == nil {
		server.Handler = http.DefaultServeMux
	}
	server.Handler = stall.Limit(server.Handler, read, write)

	theirs := server.ConnState
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		noteState(conn, state)
		if theirs != nil {
			theirs(conn, state)
		}
	}
}

func (s *HTTPService) serve(listener net.Listener) error {
	// Serving fills in an empty TLSConfig for HTTP/2, so a restart cannot go by that field.
	if s.tls {
		return s.server.ServeTLS(listener, "", "")
	}
	return s.server.Serve(listener)
}
