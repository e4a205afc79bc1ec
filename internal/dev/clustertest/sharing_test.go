//go:build unix

package clustertest

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/teststore"
)

var sharedJobs = flag.Int("jobs", 500, "how many jobs three servers share")

func (c *cluster) spawnThree(config nodeConfig) (nodes []*node) {
	c.t.Helper()
	for i := range 3 {
		config.Name = fmt.Sprint("server-", i)
		nodes = append(nodes, c.launch(config))
	}
	for _, n := range nodes {
		n.awaitAnswers()
	}
	return nodes
}

// ticksFiredOnce checks the ticks of a schedule of every second.
func (c *cluster) ticksFiredOnce() {
	c.t.Helper()
	page, err := c.Find(c.ctx, errand.Filter{Schedule: "tick", Limit: 1000})
	c.check(err)
	slices.SortFunc(page.Jobs, func(a, b *errand.Job) int { return a.Tick.Compare(b.Tick) })
	for i, job := range page.Jobs {
		if want := page.Jobs[0].Tick.Add(time.Duration(i) * time.Second); !job.Tick.Equal(want) {
			c.t.Fatalf("job %d is for the tick %s, want %s", i, job.Tick, want)
		}
	}
	if len(page.Jobs) < 2 {
		c.t.Errorf("only %d ticks fired", len(page.Jobs))
	}
}

func TestThreeServersRunEachJobOnceAndShareTheWork(t *testing.T) {
	onStores(t, teststore.Durable, func(t *testing.T, c *cluster) {
		const workers = 100
		nodes := c.spawnThree(nodeConfig{Workers: workers})
		c.enqueueMany(*sharedJobs, held.With(none{}))
		c.await(started, anyJob, 3*workers)
		for _, n := range nodes {
			n.ask(release)
		}
		c.eventually("all jobs have succeeded", func() bool { return c.count(errand.Succeeded) == *sharedJobs })
		for _, n := range nodes {
			n.stop()
		}
		shares := c.eachRanOnce(*sharedJobs)
		t.Logf("shares: %v", shares)
		if len(shares) != 3 {
			t.Errorf("%d servers took part", len(shares))
		}
	})
}

func TestThreeServersOneScheduleStopAnyBeforeATick(t *testing.T) {
	onStores(t, teststore.Durable, func(_ *testing.T, c *cluster) {
		config := nodeConfig{Name: "replacement", Ticks: "@every 1s"}
		nodes := c.spawnThree(config)
		c.await(started, anyJob, 2)
		for i, end := range []func(*node){(*node).stop, (*node).kill, (*node).stop} {
			if i == len(nodes)-1 {
				c.spawn(config)
			}
			schedule, err := c.Schedule(c.ctx, "tick")
			c.check(err)
			pass(time.Until(schedule.Next[0]) - 5*time.Millisecond)
			end(nodes[i])
			c.eventually("a later tick runs", func() bool {
				return slices.ContainsFunc(c.told(started, anyJob), func(e event) bool { return e.Tick.After(schedule.Next[0]) })
			})
		}
		c.ticksFiredOnce()
	})
}

func TestTwoProcessesShareASQLiteFile(t *testing.T) {
	onStores(t, []teststore.Backend{teststore.SQLite}, func(t *testing.T, c *cluster) {
		nodes := []*node{c.spawn(nodeConfig{Name: "a"}), c.spawn(nodeConfig{Name: "b"})}
		servers := c.serverIDs(2)
		for _, n := range nodes {
			n.ask(produce)
		}
		c.eachRanOnce(2 * producers * jobsPerProducer)
		c.nobodyWasJudgedDead(servers)
		for _, n := range nodes {
			n.stop() // which reports any failed enqueue
			if log := n.log(); strings.Contains(log, "locked") || strings.Contains(log, "BUSY") {
				t.Errorf("%s met a busy error", n.name)
			}
		}
	})
}

func TestCancelFromAnotherProcess(t *testing.T) {
	onStores(t, teststore.Durable, func(_ *testing.T, c *cluster) {
		c.spawn(nodeConfig{Name: "worker"})
		ids := c.enqueueMany(3, held.With(none{}))
		c.await(started, anyJob, 3)
		c.check(c.Cancel(c.ctx, ids[0]))
		c.check(c.Delete(c.ctx, ids[1]))
		c.wasCancelled(ids[0], errand.ErrCancelled)
		c.wasCancelled(ids[1], errand.ErrCancelled)
		c.ends(ids[0], errand.Cancelled)
		c.happened(cancelled, ids[2], 0)
	})
}

// Every node's own clock is two minutes from the store's, so whichever of
// producer and worker used it would make the job early or late.
func TestProducerAndWorkerClocksAreTwoMinutesOff(t *testing.T) {
	t.Parallel()
	for name, ahead := range map[string]time.Duration{"fast": 2 * time.Minute, "slow": -2 * time.Minute} {
		t.Run(name, func(t *testing.T) {
			onStores(t, networked, func(t *testing.T, c *cluster) {
				skewed := &oddStore{Store: c.Store()}
				skewed.shift.Store(int64(-ahead))
				c.Client = errand.NewClient(skewed)
				config := nodeConfig{Name: "worker", Lease: shortLease, ClockAhead: ahead}
				nodes := []*node{c.spawn(config), c.spawn(config)}
				servers := c.serverIDs(2)
				long := c.enqueue(held.With(none{}))

				asked := time.Now()
				delayed := c.enqueue(quick.With(none{}, errand.Delay(3*time.Second)))
				// The margins tell seconds from minutes, whatever the load.
				if waited := c.await(started, delayed, 1).At.Sub(asked); waited < 2*time.Second || waited > time.Minute {
					t.Errorf("a delay of 3 s took %s", waited)
				}

				// Nor does a jump of the store's clock end a lease. Servers read it every 5 s.
				for _, n := range nodes {
					n.do(stepClock)
				}
				skewed.shift.Add(int64(2 * time.Minute))
				pass(6 * time.Second)
				c.nobodyWasJudgedDead(servers)
				c.happened(started, long, 1)
				c.happened(cancelled, long, 0)
			})
		})
	}
}
