package worker

import (
	"context"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/errand/errand/internal/base/machine"
	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/lease"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/internal/engine/schedule"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// pollEvery bounds how late a server notices what it got no hint of.
const pollEvery = 200 * time.Millisecond

// env is what all the loops of a server need.
type env struct {
	Config
	engine      *lifecycle.Engine
	declaration *schedule.Declaration // Only the declarer uses more than its digest.
	catalog     atomic.Pointer[Catalog]
	self        atomic.Pointer[identity]
	standby     atomic.Bool // Another server goes first with what is due; see timer.
	duty        atomic.Pointer[duty]
	health      Health
}

func (e *env) handles(kind string) bool { return e.catalog.Load().Handlers[kind] != nil }

// patience is the limit on ordinary calls to the store. A connection that has gone
// silent holds a loop up for this long.
func (e *env) patience() time.Duration { return max(e.Lease, 5*time.Second) }

// call runs one piece of a loop's work, and reports whether it succeeded.
func (e *env) call(ctx context.Context, task string, work func(context.Context) error) bool {
	return e.callWithin(ctx, task, e.patience(), work)
}

func (e *env) callWithin(ctx context.Context, task string, limit time.Duration, work func(context.Context) error) bool {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := work(limited)
	if ctx.Err() == nil {
		e.health.Report(task, err)
	}
	return err == nil
}

// runningJobs returns the Running jobs of one server, or with the zero ID of all.
func (e *env) runningJobs(ctx context.Context, owner store.ID) ([]store.Job, error) {
	tx := e.engine.Read(ctx)
	jobs := slices.Collect(tx.ListAll(txn.RunningOn(owner)))
	return jobs, tx.Err
}

// An identity is what a server is registered as. A server that was judged dead takes
// a new one, so that nothing it once claimed is its own again, apart from the sole
// runs that its heartbeat vouches for.
type identity struct {
	id      store.ID
	started store.Time
	term    time.Duration
	renewed atomic.Pointer[time.Time]
}

func (i *identity) trusted() bool { return i.trustedAt(time.Now()) }

func (i *identity) trustedAt(t time.Time) bool {
	return t.Sub(*i.renewed.Load()) < lease.Trust(i.term)
}

func (e *env) describe(self *identity, c *Catalog) *cluster.Server {
	d := &cluster.Server{
		ID: uuid.UUID(self.id), Name: e.Name, Program: e.Program, Retention: e.Retention,
		Process:  machine.Process{Space: machine.Space(), PID: os.Getpid()},
		Declares: e.declaration.Digest, Started: self.started, Workers: e.Workers, Kinds: c.names,
	}
	for _, q := range e.Queues {
		d.Queues = append(d.Queues, q.Name)
	}
	return d
}

// Config is a server's settings, with every default filled in but those of Retention.
type Config struct {
	Name, Program string
	Workers       int
	Queues        []Queue // If empty, it serves all.
	StrictQueues  bool
	Lease         time.Duration
	StopGrace     time.Duration
	Retention     cluster.Retention
	Schedules     []schedule.Definition
	Logger        *slog.Logger
	Echo          slog.Handler // also gets jobs' logs, if set
}

// Queue is how a server serves one queue. The name "*" stands for all others.
type Queue struct {
	Name   string
	Weight int
	Max    int
}

// Handler runs an attempt of a job. The job is its own only until it returns.
type Handler func(context.Context, *job.Job) error

// Catalog is what a server handles. It is not changed once set.
type Catalog struct {
	Handlers map[string]Handler // by name and alias
	Kinds    []job.Kind
	names    []string // These are the keys of Handlers, sorted.
}

// NewCatalog returns a catalog that shares nothing that its caller may change.
func NewCatalog(handlers map[string]Handler, kinds []job.Kind) *Catalog {
	return &Catalog{maps.Clone(handlers), slices.Clone(kinds), slices.Sorted(maps.Keys(handlers))}
}
