//go:build unix

package clustertest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/store"
)

type none struct{}

var (
	quick = errand.Define[none]("quick")
	// held runs until it is released or cancelled; stubborn until it is released.
	// The result of both is the node's name and how often it has started the job.
	held     = errand.Define[none]("held")
	stubborn = errand.Define[none]("stubborn")
	failing  = errand.Define[none]("failing")
	poison   = errand.Define[none]("poison")
)

// nodeConfig is what a node does: run a server, or else a single-instance service.
type nodeConfig struct {
	Name, URL  string
	Lease      time.Duration
	Workers    int
	Queues     []errand.QueueConfig
	Ticks      string        // the spec of a schedule to declare
	ClockAhead time.Duration // of the store's
	Single     bool
}

type happening string

const (
	ready     happening = "ready"
	obeyed    happening = "obeyed"
	started   happening = "started"
	cancelled happening = "cancelled"
	returned  happening = "returned"
	rescuing  happening = "rescuing"
)

type event struct {
	Node    string
	What    happening
	Job     errand.ID `json:",omitzero"`
	Queue   string    `json:",omitzero"`
	Attempt int       `json:",omitzero"`
	Cause   string    `json:",omitzero"`
	Tick    time.Time `json:",omitzero"`
	At      time.Time // by the node's own clock
}

type order string

const (
	release   order = "release" // the jobs that wait, and later ones
	holdAgain order = "hold"
	mute      order = "mute" // heartbeats fail
	unmute    order = "unmute"
	dawdle    order = "dawdle" // tell of each rescue, and delay its write a little
	produce   order = "produce"
	stepClock order = "step" // the store's clock jumps ahead
)

const producers, jobsPerProducer = 16, 10

// program is the inside of a node.
type program struct {
	nodeConfig
	store  *oddStore
	client *errand.Client
	emit   func(event)

	mu       sync.Mutex
	released chan struct{}
	starts   map[errand.ID]int
}

// runNode works until orders is closed.
func runNode(config nodeConfig, s store.Store, orders <-chan order, emit func(event), logs io.Writer) error {
	p := &program{nodeConfig: config, emit: emit, released: make(chan struct{}), starts: map[errand.ID]int{}}
	p.store = &oddStore{Store: s, onRescue: func() { p.tell(event{What: rescuing}) }}
	p.store.shift.Store(int64(-config.ClockAhead))
	p.client = errand.NewClient(p.store)

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	service := errand.Single(p.client, "only", p)
	if !config.Single {
		server := p.server(logs)
		if err := server.Start(ctx); err != nil {
			return err
		}
		service = server
	}
	done := make(chan error)
	go func() { done <- service.Run(ctx) }()
	p.tell(event{What: ready})
	var err error
	for o := range orders {
		err = errors.Join(err, p.obey(ctx, o))
		p.tell(event{What: obeyed})
	}
	stop()
	return errors.Join(err, <-done)
}

func (p *program) tell(e event) {
	e.Node, e.At = p.Name, time.Now()
	p.emit(e)
}

// Run is the single-instance service.
func (p *program) Run(ctx context.Context) error {
	p.tell(event{What: started})
	<-ctx.Done()
	p.tell(event{What: cancelled, Cause: context.Cause(ctx).Error()})
	return nil
}

func (p *program) server(logs io.Writer) *errand.Server {
	config := errand.ServerConfig{
		Name: p.Name, Lease: p.Lease, Workers: p.Workers, Queues: p.Queues, StopGrace: time.Millisecond,
		Logger: slog.New(slog.NewTextHandler(logs, nil)), Middleware: []errand.Middleware{p.tellStart},
	}
	if p.Ticks != "" {
		// With a back-fill, a starved machine makes a tick late rather than missing.
		config.Schedules = []errand.Schedule{{Name: "tick", Spec: p.Ticks, Request: quick.With(none{}), Missed: 1000, Overlap: errand.OverlapAllow}}
	}
	s := errand.NewServer(p.client, config)
	quick.Handle(s, func(context.Context, none) error { return nil })
	held.Handle(s, func(ctx context.Context, _ none) error { return p.hold(ctx, false) })
	stubborn.Handle(s, func(ctx context.Context, _ none) error { return p.hold(ctx, true) })
	failing.Handle(s, func(ctx context.Context, _ none) error { return errors.Join(p.hold(ctx, false), errors.New("no luck")) })
	poison.Handle(s, func(context.Context, none) error {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	})
	return s
}

func (p *program) tellStart(next errand.Handler) errand.Handler {
	return func(ctx context.Context, a errand.Attempt) error {
		p.tell(event{What: started, Job: a.ID, Queue: a.Queue, Attempt: a.Attempt, Tick: a.Tick})
		return next(ctx, a)
	}
}

func (p *program) hold(ctx context.Context, ignoreCancel bool) error {
	id := errand.Current(ctx).ID
	p.mu.Lock()
	p.starts[id]++
	result, released := fmt.Sprint(p.Name, p.starts[id]), p.released
	p.mu.Unlock()
	select {
	case <-released:
	case <-ctx.Done():
		p.tell(event{What: cancelled, Job: id, Cause: context.Cause(ctx).Error()})
		if !ignoreCancel {
			return ctx.Err()
		}
		<-released
	}
	if ignoreCancel {
		time.Sleep(rand.N(4 * maxDawdle))
		defer p.tell(event{What: returned, Job: id})
	}
	return errand.SetResult(ctx, result)
}

func (p *program) obey(ctx context.Context, o order) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch o {
	case release:
		close(p.released)
	case holdAgain:
		p.released = make(chan struct{})
	case mute, unmute:
		p.store.muted.Store(o == mute)
	case dawdle:
		p.store.dawdles.Store(true)
	case stepClock:
		p.store.shift.Add(int64(2 * time.Minute))
	case produce:
		errs := make([]error, producers)
		var all sync.WaitGroup
		for i := range errs {
			all.Go(func() {
				for n := range jobsPerProducer {
					var guarded errand.Option
					if n%2 == 0 {
						guarded = errand.IdempotencyKey(fmt.Sprint(p.Name, i, n))
					}
					_, err := p.client.Enqueue(ctx, quick.With(none{}, guarded))
					errs[i] = errors.Join(errs[i], err)
				}
			})
		}
		all.Wait()
		return errors.Join(errs...)
	}
	return nil
}

const maxDawdle = 10 * time.Millisecond

// oddStore is a store as one node sees it.
type oddStore struct {
	store.Store
	muted, dawdles atomic.Bool
	onRescue       func()
	// shift moves the store's clock. A test cannot set the machine's, and only
	// the difference between the two matters.
	shift atomic.Int64
}

func (s *oddStore) Now(ctx context.Context) (store.Time, error) {
	now, err := s.Store.Now(ctx)
	return now.Add(time.Duration(s.shift.Load())), err
}

func (s *oddStore) Commit(ctx context.Context, c store.Change) error {
	for _, r := range c.PutRecords {
		if s.muted.Load() && strings.HasPrefix(r.Key, keyspace.Heartbeat) {
			return errors.New("the node is muted")
		}
	}
	if s.dawdles.Load() && len(c.PutJobs) > 0 {
		s.onRescue()
		time.Sleep(rand.N(maxDawdle))
	}
	return s.Store.Commit(ctx, c)
}
