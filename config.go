package errand

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"time"

	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/lease"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/schedule"
	"github.com/errand/errand/internal/engine/worker"
)

// ServerConfig is a server's settings. The zero value works.
type ServerConfig struct {
	// Workers is the most jobs that run at once. The default is 100.
	Workers int
	// Queues are the queues to serve. By default it is all of them, equally.
	Queues []QueueConfig
	// StrictQueues takes from a queue only while those before it have nothing to
	// start, in place of sharing by weight.
	StrictQueues bool

	// Schedules are the schedules that this program declares. One that is dropped
	// from the list goes away once no live server of the program declares it.
	// While servers disagree on one, the last to start wins.
	Schedules []Schedule
	// Program tells programs that share a store apart, so that none removes
	// another's schedules or replaces its retention.
	// The default is the import path of package main.
	Program string
	// Name is what the server is called in listings. The default is the host's name.
	Name string

	// Middleware wraps every attempt. The first is the outermost.
	Middleware []Middleware
	// Logger gets failed attempts and trouble with the store. The default is the
	// host's, or else slog's.
	Logger *slog.Logger
	// EchoJobLogs also sends what handlers write to [Logger] to the server's logger.
	EchoJobLogs bool

	// StopGrace is how long handlers may go on at shutdown before their contexts
	// are cancelled. The default is 15 s.
	StopGrace time.Duration
	// Lease is how long the server may be silent before others take its jobs. The
	// default is 10 s. A shorter one takes a pause of the process for a death sooner.
	Lease time.Duration
	// Retention is how much of the past the store keeps. What is left unset
	// shortens nothing that another server has set.
	Retention Retention
}

// QueueConfig is how a server serves one queue.
type QueueConfig struct {
	// Name is the queue's name, or "*" for each queue that has no entry of its own.
	Name string
	// Weight is its share of starts while several queues have work. The default is 1.
	Weight int
	// Max is the most of its jobs that this server runs at once. The default is no cap.
	Max int
}

const defaultLease = 10 * time.Second

func (c *ServerConfig) resolve(ctx context.Context) (worker.Config, error) {
	w := worker.Config{
		Name: cmp.Or(c.Name, hostName()), Program: cmp.Or(c.Program, programName()),
		Workers: cmp.Or(c.Workers, 100), StrictQueues: c.StrictQueues,
		Lease: cmp.Or(c.Lease, defaultLease), StopGrace: cmp.Or(c.StopGrace, 15*time.Second),
		Logger:    cmp.Or(c.Logger, loggerOf(ctx)),
		Retention: cluster.Retention(c.Retention),
	}
	err := cmp.Or(
		refusal.CheckName("Name", w.Name), refusal.CheckName("Program", w.Program), checkCount("Workers", w.Workers),
		checkRange("Lease", w.Lease, lease.ShortestTerm, time.Hour), checkPeriod("StopGrace", w.StopGrace),
		checkRange("Retention.Age", w.Retention.Age, 0, century), checkRange("Retention.Count", w.Retention.Count, 0, math.MaxInt32),
		checkRange("Retention.LogBytes", w.Retention.LogBytes, 0, math.MaxInt64))
	for _, q := range c.Queues {
		if slices.ContainsFunc(w.Queues, func(other worker.Queue) bool { return other.Name == q.Name }) {
			err = cmp.Or(err, refusal.Invalid("the queue %q is listed twice", q.Name))
		}
		q.Weight = cmp.Or(q.Weight, 1)
		err = cmp.Or(err, refusal.CheckName("a queue's Name", q.Name),
			checkRange("a queue's Weight", q.Weight, 1, 1_000_000), checkRange("a queue's Max", q.Max, 0, math.MaxInt32))
		w.Queues = append(w.Queues, worker.Queue(q))
	}
	if err != nil {
		return w, refusal.Invalid("server config: %s", refusal.Message(err))
	}
	return w, nil
}

func (c *ServerConfig) definitions() ([]schedule.Definition, error) {
	all := make([]schedule.Definition, len(c.Schedules))
	seen := make(map[string]bool, len(all))
	for i, s := range c.Schedules {
		var err error
		if all[i], err = s.definition(); err != nil {
			return nil, err
		}
		if seen[s.Name] {
			return nil, refusal.Invalid("server config: the schedule %q is declared twice", s.Name)
		}
		seen[s.Name] = true
	}
	return all, nil
}

// loggerOf returns the logger that a host gave to a service's context, or slog's default.
func loggerOf(ctx context.Context) *slog.Logger {
	logger, _ := ctx.Value((*slog.Logger)(nil)).(*slog.Logger)
	return cmp.Or(logger, slog.Default())
}

func hostName() string {
	name, _ := os.Hostname() // a server needs no name to work
	return cmp.Or(name, "server")
}

// programName stays the same across builds, whatever the file is called.
func programName() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Path != "" && info.Path != "command-line-arguments" {
		return info.Path
	}
	return filepath.Base(os.Args[0])
}
