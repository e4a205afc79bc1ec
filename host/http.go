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
)

// An HTTPService serves an http.Server and drains it at shutdown.
type HTTPService struct {
	server *http.Server
	tls    bool

	mu       sync.Mutex
	listener net.Listener // open and waiting for Run
	addr     net.Addr
}

// HTTP returns a service for server, which speaks TLS if its TLSConfig is set.
// Where BaseContext and ErrorLog are nil, the service sets them so that [Logger]
// works in handlers and the server's own errors reach it.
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
	s.listener, s.addr = listener, listener.Addr()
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
	defer listener.Close() // ServeTLS leaves it open if it refuses the certificates

	if s.server.BaseContext == nil {
		s.server.BaseContext = func(net.Listener) context.Context { return context.WithoutCancel(ctx) }
	}
	if s.server.ErrorLog == nil {
		s.server.ErrorLog = slog.NewLogLogger(Logger(ctx).Handler(), slog.LevelWarn)
	}
	served := make(chan error, 1)
	go func() { served <- s.serve(listener) }()
	select {
	case err := <-served:
		return err
	case <-ctx.Done():
	}

	grace, cancel := Grace(ctx)
	defer cancel()
	err := s.server.Shutdown(grace)
	if serveErr := <-served; !errors.Is(serveErr, http.ErrServerClosed) {
		err = errors.Join(err, serveErr)
	}
	if err != nil && grace.Err() != nil {
		_ = s.server.Close() // its error is that of the listener, which is closed
		return fmt.Errorf("requests were cut off: %w", context.Cause(grace))
	}
	return err
}

func (s *HTTPService) serve(listener net.Listener) error {
	// Serving fills in an empty TLSConfig for HTTP/2, so a restart cannot go by that field.
	if s.tls {
		return s.server.ServeTLS(listener, "", "")
	}
	return s.server.Serve(listener)
}
