//go:build unix

package main

import (
	"context"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/store"
)

// sabotageEnv names what a node's store breaks.
const sabotageEnv = "ERRAND_FAULTS_SABOTAGE"

func sabotaged(s store.Store) store.Store {
	switch os.Getenv(sabotageEnv) {
	case "guard":
		return unguarded{s}
	case "lease":
		return impatient{s}
	case "grace":
		return forgetful{s}
	}
	return s
}

// unguarded takes a finish whatever has become of its job.
type unguarded struct{ store.Store }

func (s unguarded) Exchange(ctx context.Context, x store.Exchange) ([]store.ID, []store.Job, error) {
	x.Put = slices.Clone(x.Put)
	for i, put := range x.Put {
		current, err := s.JobsByID(ctx, []store.ID{put.ID}, false, 0)
		if err != nil {
			return nil, nil, err
		}
		if len(current) == 1 {
			x.Put[i].Version, x.Put[i].Was = current[0].Version, current[0].State
		}
	}
	return s.Store.Exchange(ctx, x)
}

// impatient reads every server's lease as having almost no length.
type impatient struct{ store.Store }

func (s impatient) Scan(ctx context.Context, from, to string, limit int) ([]store.Record, error) {
	records, err := s.Store.Scan(ctx, from, to, limit)
	if err == nil && from == keyspace.Heartbeat {
		for i := range records {
			records[i].Value, err = json.Marshal(cluster.Heartbeat{Lease: time.Nanosecond})
		}
	}
	return records, err
}

func (r *rig) addSaboteur(what string) *node {
	sound := r.environ
	defer func() { r.environ = sound }()
	r.environ = append(slices.Clip(sound), sabotageEnv+"="+what)
	return r.addNode(quietRole)
}

func wantBroken(t *testing.T, v *verdict, want ...rule) {
	t.Helper()
	slices.Sort(want)
	if !slices.Equal(slices.Sorted(maps.Keys(v.broken)), want) {
		t.Errorf("want these broken: %q\n%s", want, v)
	}
}

// A frozen server loses its job, thaws after another has finished it, and offers its own success.
func TestCheckerCatchesABrokenGuardOnFinishes(t *testing.T) {
	t.Parallel()
	for what, want := range map[string][]rule{"guard": {outcomeStays}, "nothing": nil} {
		t.Run(what, func(t *testing.T) {
			r := testRig(t, settings{Store: "redis", Lease: 4 * time.Second})
			frozen := r.addSaboteur(what)
			r.begin(plan{Sticks: true})
			var heir *node
			frozen.freeze(func() {
				heir = r.addNode(quietRole)
				r.expect("the job has ended", r.idle)
			})
			r.settle([]*node{frozen, heir})
			wantBroken(t, check(r.history()), want...)
		})
	}
}

func TestCheckerCatchesABrokenLease(t *testing.T) {
	r := testRig(t, settings{Store: "sqlite", Lease: time.Hour})
	victim := r.addNode(quietRole)
	r.begin(plan{Sticks: true})
	r.settle([]*node{victim, r.addSaboteur("lease")})
	wantBroken(t, check(r.history()), leaseHolds)
}

func TestCheckerCatchesWhatIsLeftBehind(t *testing.T) {
	r := testRig(t, settings{Store: "sqlite", Lease: time.Minute})
	must(t, r.tap.Commit(r.ctx, store.Change{PutRecords: []store.Record{{Key: "limit/leaked"}}}))
	_, err := r.client.Enqueue(r.ctx, plan{}.request())
	must(t, err)
	r.noteLeftovers()
	if v := check(r.history()); len(v.broken[nothingLeft]) != 3 {
		t.Errorf("want the record, the job and its count:\n%s", v)
	}
}

func TestCheckerCatchesACrash(t *testing.T) {
	r := testRig(t, settings{Store: "sqlite", Lease: time.Minute})
	n := r.addNode(quietRole)
	must(t, n.process.Kill())
	<-n.exited
	wantBroken(t, check(r.history()), noCrash)
}

// forgetful has no memory of the servers that were lost.
type forgetful struct{ store.Store }

func (s forgetful) Records(ctx context.Context, keys []string) ([]store.Record, error) {
	records, err := s.Store.Records(ctx, keys)
	for i, r := range records {
		if strings.HasPrefix(r.Key, keyspace.LostServer) {
			records[i].Value = nil
		}
	}
	return records, err
}

// A server is frozen in a sole run, and another frees its slot for the next.
func TestCheckerCatchesASoleRunsSlotBeingFreed(t *testing.T) {
	r := testRig(t, settings{Store: "redis", Lease: 4 * time.Second})
	frozen := r.addNode(quietRole)
	r.offer(plan{Class: sole, Sticks: true}, plan{Class: sole})
	r.expect("the first has started", func() bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(r.history().jobs)), func(j *jobHistory) bool { return len(j.runs) > 0 })
	})
	var heir *node
	frozen.freeze(func() {
		heir = r.addSaboteur("grace")
		r.expect("the jobs have ended", r.idle)
	})
	r.settle([]*node{frozen, heir})
	wantBroken(t, check(r.history()), limitHolds)
}
