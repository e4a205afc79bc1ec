//go:build unix

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/script"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/anystore"
)

// nodeEnv holds a nodeConfig, and makes this program a node. It takes orders on
// its standard input, and stops in good order when that ends.
const nodeEnv = "ERRAND_FAULTS_NODE"

// retention keeps the store small, and has the sweep run under faults too.
const retention = time.Minute

type role string

const (
	producerRole role = "producer"
	serverRole   role = "server"
	// This server has the default settings and a script runner, and enqueues nothing.
	defaultRole role = "default-server"
	// This server has the run's lease, and enqueues nothing.
	quietRole role = "quiet-server"
)

type nodeConfig struct {
	settings
	Role    role
	Number  int // No two processes of a run share a number.
	Release int
	URL     string
	Epoch   time.Time
}

func (c nodeConfig) name() string { return fmt.Sprint(c.Role, "-", c.Number) }

// An order tells a node how to behave. It replaces all that earlier orders have set.
type order struct {
	Skew          time.Duration
	RepliesToLose int
	Release       int
}

// runNode runs a child process. Tests use wrap to put a broken store between errand and the tap.
func runNode(configJSON string, wrap func(store.Store) store.Store) error {
	var config nodeConfig
	if err := json.Unmarshal([]byte(configJSON), &config); err != nil {
		return err
	}
	book, err := createLedger(config.Dir, config.name(), config.Epoch)
	if err != nil {
		return err
	}
	t, p := &tap{ledger: book}, &producer{nodeConfig: config, ledger: book}
	p.release.Store(int64(config.Release))
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		var o order
		for orders := json.NewDecoder(os.Stdin); orders.Decode(&o) == nil; {
			t.skew.Store(int64(o.Skew))
			t.repliesToLose.Store(int64(o.RepliesToLose))
			p.release.Store(int64(o.Release))
		}
	}()

	if !persist(ctx, func() (err error) {
		t.Store, err = anystore.Open(ctx, config.URL)
		return err
	}) {
		return nil
	}
	defer t.Close()
	p.client = errand.NewClient(wrap(t))
	switch config.Role {
	case producerRole:
		p.produce(ctx)
	case defaultRole:
		return p.serveWithDefaults(ctx)
	default:
		p.serve(ctx)
	}
	return nil
}

// persist repeats a step of the start, as a service manager would, until it works or ctx ends.
func persist(ctx context.Context, step func() error) bool {
	for {
		err := step()
		if err == nil {
			return true
		}
		slog.Warn("cannot start yet", "error", err)
		if !wake.Sleep(ctx, failurePause) {
			return false
		}
	}
}

func (p *producer) handler() *handler { return &handler{ledger: p.ledger, first: p.Number == 1} }

func (p *producer) serve(ctx context.Context) {
	config := errand.ServerConfig{
		Name: p.name(), Lease: p.Lease, StopGrace: min(p.Lease/4, time.Second), Retention: errand.Retention{Age: retention},
		Logger: slog.New(withoutJobs{slog.Default().Handler()}),
	}
	var load sync.WaitGroup
	defer load.Wait()
	if p.Role == serverRole {
		// With a back-fill, an outage makes ticks late rather than missing.
		config.Schedules = []errand.Schedule{{
			Name: scheduleName, Spec: fmt.Sprint("@every ", tickEvery), Request: work.With(plan{Class: recurring}),
			Missed: 1000, Overlap: errand.OverlapAllow,
		}}
		// A server's own jobs can be stored already claimed, which takes a different path through the code.
		load.Go(func() { p.trickle(ctx, time.Second/5, func(*rand.Rand) plan { return plan{} }) })
	}
	server := errand.NewServer(p.client, config)
	for release := range p.Release + 1 {
		kindOf(release).Handle(server, p.handler().handle)
	}
	if persist(ctx, func() error { return server.Start(ctx) }) {
		if err := server.Run(ctx); err != nil {
			slog.Warn("the stop left outcomes unrecorded", "error", err) // The checker requires a fault that explains it.
		}
	}
}

func (p *producer) serveWithDefaults(ctx context.Context) error {
	server := errand.NewServer(p.client, errand.ServerConfig{})
	work.Handle(server, p.handler().handle)
	runner, err := script.NewRunner(p.client, server, script.Config{Dir: filepath.Join(p.Dir, p.name()), Name: p.name()})
	if err != nil {
		return err
	}
	scripts := make(chan error)
	go func() { scripts <- runner.Run(ctx) }()
	return errors.Join(server.Run(ctx), <-scripts)
}

// withoutJobs leaves the planned failures of jobs out of a server's log.
type withoutJobs struct{ slog.Handler }

func (h withoutJobs) Handle(ctx context.Context, r slog.Record) error {
	planned := false
	r.Attrs(func(a slog.Attr) bool {
		planned = a.Value.String() == errPlanned.Error()
		return !planned
	})
	if planned {
		return nil
	}
	return h.Handler.Handle(ctx, r)
}
