package errand

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/worker"
)

// Server runs jobs. It claims only the kinds that it has handlers for, and also
// does its part of the store's upkeep: delays, schedules, rescues and retention.
// Any number can share a store; none is the leader.
type Server struct {
	client *Client
	config ServerConfig

	mu       sync.Mutex
	handlers map[string]worker.Handler // by name and alias
	kinds    []job.Kind
	current  *worker.Server // from Start to the end of Run
	running  bool
}

// Handler runs an attempt of any kind.
type Handler func(ctx context.Context, a Attempt) error

// Middleware wraps the handlers of a server. It may change the context and the
// attempt's Args on the way in, and the error on the way out.
type Middleware func(next Handler) Handler

// NewServer returns a server that has no handlers yet; see [Kind.Handle]. A bad
// config is an error from Start or Run.
func NewServer(client *Client, config ServerConfig) *Server {
	return &Server{client: client, config: config, handlers: map[string]worker.Handler{}}
}

func (s *Server) add(kind job.Kind, handler Handler) {
	for _, wrap := range slices.Backward(s.config.Middleware) {
		handler = wrap(handler)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	names := append([]string{kind.Name}, kind.Aliases...)
	for _, name := range names {
		if s.handlers[name] != nil {
			panic(fmt.Sprintf("errand: the server already has a handler for kind %q", name))
		}
	}
	for _, name := range names {
		s.handlers[name] = func(ctx context.Context, j *job.Job) error { return handler(ctx, newAttempt(j)) }
	}
	s.kinds = append(s.kinds, kind)
	s.changed()
}

func (s *Server) remove(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.kinds, func(k job.Kind) bool { return k.Name == name })
	if i < 0 {
		return
	}
	for _, name := range append([]string{name}, s.kinds[i].Aliases...) {
		delete(s.handlers, name)
	}
	s.kinds = slices.Delete(s.kinds, i, i+1)
	s.changed()
}

func (s *Server) changed() {
	if s.current != nil {
		s.current.SetCatalog(worker.NewCatalog(s.handlers, s.kinds))
	}
}

// Start checks the config and makes the server, its kinds and its schedules
// known in the store. Run does that itself if need be; a host calls Start so that
// the services after this one find them there.
func (s *Server) Start(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.start(ctx)
}

func (s *Server) start(ctx context.Context) error {
	e := s.client.engine
	if s.current != nil {
		return nil
	}
	if e.InTx() {
		return refusal.Invalid("a server cannot run on a client that is inside a transaction")
	}
	config, err := s.config.resolve(ctx)
	if err != nil {
		return err
	}
	if config.Schedules, err = s.config.definitions(); err != nil {
		return err
	}
	if s.config.EchoJobLogs {
		config.Echo = config.Logger.Handler()
	}
	w := worker.New(e, config, worker.NewCatalog(s.handlers, s.kinds))
	if err := w.Start(ctx); err != nil {
		return fmt.Errorf("errand: starting the server: %w", err)
	}
	s.current = w
	return nil
}

// Run works until ctx ends. It then claims no more, lets handlers go on for
// StopGrace, cancels the rest, waits for them to return, and hands their jobs
// back. It returns nil unless the start failed or outcomes could not be stored.
// Once it has started, a store outage does not end it. It can be called again.
func (s *Server) Run(ctx context.Context) error {
	return s.run(ctx, func(w *worker.Server) error { return w.Run(ctx) })
}

// Drain is Run until nothing is due and nothing that this server could start is
// left, children and retries without a wait included. Jobs for later stay.
// It applies the config's Retention once. If ctx ends first, it returns ctx's error.
func (s *Server) Drain(ctx context.Context) error {
	err := s.run(ctx, func(w *worker.Server) error {
		working, stop := context.WithCancel(ctx)
		idle := make(chan error, 1)
		go func() {
			idle <- w.AwaitIdle(working)
			stop()
		}()
		err := w.Run(working)
		return errors.Join(err, <-idle)
	})
	return cmp.Or(err, ctx.Err())
}

func (s *Server) run(ctx context.Context, work func(*worker.Server) error) error {
	s.mu.Lock()
	err := refusal.State("the server is already running")
	if !s.running {
		err = s.start(ctx)
		s.running = err == nil
	}
	w := s.current
	s.mu.Unlock()
	if err != nil {
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			return nil // told to stop before it had started
		}
		return err
	}
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.current, s.running = nil, false
	}()
	return work(w)
}

// Ready returns nil while the server has started and is in touch with its store.
func (s *Server) Ready(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == nil {
		return errors.New("errand: the server is not running")
	}
	return s.current.Ready()
}
