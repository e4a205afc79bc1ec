//go:build unix

package main

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// everythingExpired is longer than errand keeps anything.
const everythingExpired = 40 * 24 * time.Hour

// endLoad stops what makes jobs on the servers: the schedule, once it has caught
// up, and their own enqueues. The servers that replace them know every kind.
func (r *rig) endLoad(servers []*node) {
	calm := r.ledger.epoch.Add(storeAhead + r.ledger.now())
	if !r.await(func() bool {
		s, err := r.client.Schedule(r.ctx, scheduleName)
		return err == nil && s.LastTick.After(calm) && r.client.PauseSchedule(r.ctx, scheduleName) == nil
	}) {
		r.complain(oncePerTick, "the schedule has stopped firing")
	}
	for _, n := range servers {
		n.during(deploy, n.stop)
		n.config.Role, n.config.Release = quietRole, int(r.release.Load())
		n.start()
	}
	// A killed server declares the schedule until it is judged dead, and a sweep
	// that finds the schedule looks at its runs again only up to a day later.
	if !r.await(func() bool {
		_, err := r.client.Schedule(r.ctx, scheduleName)
		return errors.Is(err, errand.ErrNotFound)
	}) {
		r.complain(nothingLeft, "the schedule is still there, though no server declares it")
	}
}

// settle waits for all jobs to end, stops the servers and has the store emptied.
func (r *rig) settle(servers []*node) {
	idle := r.drain()
	stopAll(servers)
	if idle {
		r.empty()
	}
	r.noteLeftovers()
}

// drain waits for as long as jobs keep ending, and reports whether all have.
func (r *rig) drain() bool {
	for before := math.MaxInt; !r.await(r.idle); {
		left, err := unfinished(r.ctx, r.client)
		must(r.tb, err)
		if left >= before {
			return false
		}
		before = left
	}
	return true
}

func (r *rig) idle() bool {
	// A large call that is committed but still staged will add more jobs.
	stages, err := txn.New(r.tap).ScanAll(r.ctx, "stage/")
	if err != nil || slices.ContainsFunc(stages, func(record store.Record) bool {
		var stage struct{ Committed bool }
		return json.Unmarshal(record.Value, &stage) != nil || stage.Committed
	}) {
		return false
	}
	n, err := unfinished(r.ctx, r.client)
	return err == nil && n == 0
}

// empty deletes the failed jobs, as a person would, and runs a server far in the
// future, which should remove all the rest.
func (r *rig) empty() {
	r.tap.skew.Store(int64(everythingExpired))
	future := errand.NewClient(r.tap)
	_, err := future.DeleteWhere(r.ctx, errand.Filter{States: []errand.State{errand.Failed}})
	must(r.tb, err)
	janitor := errand.NewServer(future, errand.ServerConfig{
		Lease: r.Lease, Retention: errand.Retention{Age: time.Millisecond}, Logger: slog.New(slog.DiscardHandler),
	})
	ctx, stop := context.WithCancel(r.ctx)
	stopped := make(chan error, 1)
	go func() { stopped <- janitor.Run(ctx) }()
	dismiss := sync.OnceValue(func() error {
		stop()
		return <-stopped
	})
	r.tb.Cleanup(func() { _ = dismiss() }) // The run may be cut short.
	r.await(func() bool {
		const janitorsOwn = 2
		jobs, records := r.leftovers()
		return len(jobs) == 0 && len(records) == janitorsOwn && !slices.ContainsFunc(records, func(record store.Record) bool {
			return !strings.HasPrefix(record.Key, "server/") && !strings.HasPrefix(record.Key, keyspace.Heartbeat)
		})
	})
	must(r.tb, dismiss())
}

// leftovers returns some of what an empty store should not hold.
func (r *rig) leftovers() (jobs []store.Job, records []store.Record) {
	const some = 1000
	jobs, _, jobsErr := r.tap.Jobs(r.ctx, store.Filter{}, store.Page{Limit: 20})
	records, recordsErr := r.tap.Scan(r.ctx, "", "\xff", some)
	must(r.tb, errors.Join(jobsErr, recordsErr))
	return jobs, slices.DeleteFunc(records, func(record store.Record) bool {
		// The pause of a schedule that is no longer declared is remembered for a while.
		return strings.HasPrefix(record.Key, "kind/") || strings.HasPrefix(record.Key, "retention/") || record.Key == "servers" ||
			record.Key == keyspace.Declarations || record.Key == "clock" || record.Key == keyspace.SchedulePause+scheduleName
	})
}

func (r *rig) noteLeftovers() {
	jobs, records := r.leftovers()
	for _, j := range jobs {
		r.complain(nothingLeft, "job %s is still there, %s", job.Show(j.ID), job.StateName(j.State))
	}
	for _, record := range records {
		r.complain(nothingLeft, "record %q is still there", record.Key)
	}
	counts, err := r.client.Counts(r.ctx)
	must(r.tb, err)
	if len(counts) > 0 {
		r.complain(nothingLeft, "the store still counts %v", counts)
	}
}
