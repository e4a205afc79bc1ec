//go:build unix

package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/script"
)

// A drill injects a single fault into servers with the default settings.

const (
	defaultLease  = 10 * time.Second
	restartWithin = 15 * time.Second
	drillJobs     = 50
)

func (r *rig) expect(what string, done func() bool) {
	if !r.await(done) {
		r.tb.Fatalf("gave up waiting until %s", what)
	}
}

// begin enqueues jobs from the harness itself, and waits until each has started.
func (r *rig) begin(jobs ...plan) {
	r.offer(jobs...)
	r.awaitRuns(1)
}

func (r *rig) offer(jobs ...plan) {
	p := &producer{nodeConfig: nodeConfig{settings: r.settings}, client: r.client, ledger: r.ledger}
	p.Lease = patience
	if p.enqueue(jobs...) != acknowledged {
		r.tb.Fatalf("the jobs were not acknowledged")
	}
}

func (r *rig) awaitRuns(n int) {
	r.expect(fmt.Sprintf("each job has started %d times", n), func() bool {
		for _, j := range r.history().jobs {
			if len(j.runs) < n {
				return false
			}
		}
		return true
	})
}

func (r *rig) awaitServers(n int) {
	r.expect("the servers have started", func() bool {
		live, err := r.client.Servers(r.ctx)
		return err == nil && len(live) == n
	})
}

// killDrill kills a busy server, and returns how long the last of its jobs took to start again.
func (r *rig) killDrill() (slowest time.Duration) {
	victim := r.addNode(defaultRole)
	r.begin(slices.Repeat([]plan{{Sticks: true}}, drillJobs)...)
	survivors := []*node{r.addNode(defaultRole), r.addNode(defaultRole)}
	r.awaitServers(usualServers)
	// The seed picks when the kill comes between two heartbeats.
	wake.Sleep(r.ctx, upTo(rand.New(rand.NewPCG(r.Seed, 0)), defaultLease/10))

	killed := r.ledger.now()
	victim.during(kill, victim.kill)
	r.awaitRuns(2)
	for _, j := range r.history().jobs {
		slowest = max(slowest, j.runs[1].from-killed)
	}
	if slowest > restartWithin {
		r.complain(restartsInTime, "it took %s", slowest)
	}
	r.settle(survivors)
	return slowest
}

// outageDrill takes the store away for the run's duration, while plain jobs
// and scripts run. Some of each end during the outage, and some after it.
func (r *rig) outageDrill() {
	nodes := []*node{r.addNode(defaultRole), r.addNode(defaultRole), r.addNode(defaultRole)}
	r.awaitServers(usualServers)
	during, after := r.beginScript("during"), r.beginScript("after")
	jobs := make([]plan, drillJobs)
	for i := range jobs {
		jobs[i].Takes = (r.Duration + restartWithin) * time.Duration(i+1) / drillJobs
	}
	r.begin(jobs...)

	halfway := time.AfterFunc(r.Duration/2, during.release)
	defer halfway.Stop()
	r.outage(r.backend.outages()[0], r.Duration)
	// A wrong verdict on a server would come a lease after the store is back.
	wake.Sleep(r.ctx, restartWithin)
	after.release()
	during.check()
	after.check()

	r.expect("all jobs have ended", r.idle)
	for _, j := range r.history().jobs {
		if len(j.runs) != 1 || j.runs[0].ending != succeeded {
			r.complain(ridesOutOutage, "%s", j)
		}
	}
	stopAll(nodes)
}

// scriptRun is a run of a script that keeps a ledger of its own, and goes on until it is released.
type scriptRun struct {
	rig  *rig
	id   errand.ID
	path string
}

func (r *rig) beginScript(name string) scriptRun {
	const text = `echo started >> "$1"
until [ -e "$1.released" ]; do sleep 0.2; done
echo ended >> "$1"
`
	s := scriptRun{rig: r, path: filepath.Join(r.Dir, name+".script")}
	scripts, ref := script.NewClient(r.client), script.Ref{Name: name, Type: script.Triggered}
	_, err := scripts.Deploy(r.ctx, ref, script.FromReader("run.sh", strings.NewReader(text)))
	must(r.tb, err)
	s.id, err = scripts.Run(r.ctx, ref, script.RunOptions{Arguments: `"` + s.path + `"`})
	must(r.tb, err)
	r.expect("the script has started", func() bool { return s.ledger() != "" })
	return s
}

func (s scriptRun) ledger() string {
	text, _ := os.ReadFile(s.path) // The file is absent until the script starts.
	return string(text)
}

func (s scriptRun) release() { must(s.rig.tb, os.WriteFile(s.path+".released", nil, 0o600)) }

func (s scriptRun) check() {
	var job *errand.Job
	s.rig.expect("the script has ended", func() bool {
		var err error
		job, err = s.rig.client.Job(s.rig.ctx, s.id)
		return err == nil && job.State.Final()
	})
	if job.State != errand.Succeeded || s.ledger() != "started\nended\n" {
		s.rig.complain(ridesOutOutage, "%s is %s (%s), and wrote %q", job.Kind, job.State, job.Error, s.ledger())
	}
}
