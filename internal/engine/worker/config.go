package worker

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/schedule"
)

// Config is a server's settings, with every default filled in but those of Retention.
type Config struct {
	Name, Program string
	Workers       int
	Queues        []Queue // If empty, it serves all.
	StrictQueues  bool
	Lease         time.Duration
	StopGrace     time.Duration
	Retention     cluster.Retention
	Logger        *slog.Logger
	Echo          slog.Handler // also gets jobs' logs, if set
}

// Queue is how a server serves one queue. The name "*" stands for all others.
type Queue struct {
	Name   string
	Weight int
	Max    int
}

// Handler runs an attempt of a job.
type Handler func(context.Context, *job.Job) error

// Catalog is what a server handles and declares. It is not changed once set.
type Catalog struct {
	Handlers  map[string]Handler // by name and alias
	Kinds     []job.Kind
	Schedules []schedule.Definition
}

// NewCatalog returns a catalog that shares nothing that its caller may change.
func NewCatalog(handlers map[string]Handler, kinds []job.Kind, schedules []schedule.Definition) *Catalog {
	return &Catalog{maps.Clone(handlers), slices.Clone(kinds), schedules}
}
