package main

import (
	"os"
	"path/filepath"
	"slices"
	"time"
)

// A fleet is the child processes of one trial, with the store and the ledger that they share.
type fleet struct {
	t        *trial
	ledger   ledger
	common   orders // what all children are told
	children []*process
	// profiles are the trial's. They are taken in one child, and not in the parent.
	profiles *profiles
}

// newFleet has a ledger for the given number of jobs. The parent must have opened the store.
func newFleet(t *trial, who contender, jobs int) *fleet {
	f := &fleet{t: t, profiles: t.profiles, common: orders{
		Contender: who, Store: t.store, URL: t.url, Point: t.point, Seed: t.runner.seed,
		Ledger: filepath.Join(t.tempDir(), "ledger"), Jobs: jobs,
	}}
	t.profiles = &profiles{}
	f.ledger = openLedger(t, f.common.Ledger, jobs)
	return f
}

// reachThroughProxy makes children that start later reach the store through a proxy.
func (f *fleet) reachThroughProxy(delay time.Duration) *proxy {
	p := startProxy(f.t, delay)
	f.common.URL = p.url
	return p
}

// start starts a child for each task, and returns them once they are ready.
func (f *fleet) start(tasks ...task) (started []*process) {
	t := f.t
	self, err := os.Executable()
	t.must(err)
	for _, task := range tasks {
		o := f.common
		o.Task = task
		if len(f.children) == t.runner.profiledChild {
			f.collectProfiles(&o)
		}
		child := startProcess(t, o, childVariable+"=1", self)
		started, f.children = append(started, child), append(f.children, child)
	}
	t.Cleanup(func() { stopAll(t, f.children...) })
	await("ready", started...)
	return started
}

// collectProfiles orders a child to write profiles, and reads them once it has stopped.
func (f *fleet) collectProfiles(o *orders) {
	dir := f.t.tempDir()
	if f.profiles.cpuPath != "" {
		o.CPUProfile = filepath.Join(dir, "cpu")
	}
	if f.profiles.memPath != "" {
		o.MemProfile = filepath.Join(dir, "mem")
	}
	f.t.Cleanup(func() { f.profiles.add(f.t, o.CPUProfile, o.MemProfile) })
}

// startServers starts as many children as the trial's point has servers.
func (f *fleet) startServers(r role) []*process {
	return f.start(slices.Repeat([]task{{Role: r}}, f.t.point.Servers)...)
}

// startProducers deals the calls out among n children.
func (f *fleet) startProducers(n int, calls []call) []*process {
	tasks := slices.Repeat([]task{{Role: producing}}, n)
	for i, c := range calls {
		tasks[i%n].Calls = append(tasks[i%n].Calls, c)
	}
	return f.start(tasks...)
}

// startIdleServers returns once the servers run and have nothing left to do.
func (f *fleet) startIdleServers() {
	begin(f.startServers(serving)...)
	f.t.sleep(f.t.duration(2 * settleTime))
}

// work begins the processes, and returns the time at which the first n jobs have
// run and the store shows none unfinished. Each of those must have run just once.
// The store is not asked before the last handler has begun, so the asking slows nobody.
func (f *fleet) work(lib library, n int, processes ...*process) (end time.Time) {
	t, jobs := f.t, f.ledger.jobs[:n]
	t.timed(func() {
		begin(processes...)
		for i := range jobs {
			t.until(func() bool { return jobs[i].attempts.Load() > 0 })
		}
		t.until(func() bool { return lib.unfinished() == 0 })
		end = time.Now()
	})
	for i := range jobs {
		if attempts := jobs[i].attempts.Load(); attempts != 1 {
			t.Fatalf("job %d ran %d times", i, attempts)
		}
	}
	return end
}

// drain returns the jobs a second at which new servers work off a backlog of all
// the ledger's jobs. The time counts from the first handler, and so leaves out start-up.
func (f *fleet) drain(lib library, r role) float64 {
	servers, n := f.startServers(r), len(f.ledger.jobs)
	f.t.settle()
	end := f.work(lib, n, servers...)
	return float64(n) / end.Sub(f.ledger.starts()[0]).Seconds()
}

// unevenCalls plans the jobs from first up to end, at random times within a span, in order of time.
func (t *trial) unevenCalls(first, end int, span time.Duration, key busyKey) []call {
	random, times := t.mix.random(-1-first), make([]time.Duration, end-first)
	for i := range times {
		times[i] = time.Duration(random.Int64N(int64(span)))
	}
	slices.Sort(times)
	calls := make([]call, len(times))
	for i, at := range times {
		calls[i] = call{Job: first + i, At: at, Key: key}
	}
	return calls
}
