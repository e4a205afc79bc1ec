//go:build unix

package clustertest

import (
	"context"
	"log"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/internal/dev/teststore"
	"github.com/errand/errand/store"
)

const (
	// patience only turns a hang into a failure.
	patience = 2 * time.Minute
	// shortLease is for tests that wait for a lease to run out.
	shortLease = 4 * time.Second
)

func TestMain(m *testing.M) {
	if config := os.Getenv(childEnv); config != "" {
		if err := childMain(config); err != nil {
			log.Fatal(err)
		}
		return
	}
	testserver.RunTests(m, 12)
}

// cluster is a client, and the nodes on its store with all that they have told.
type cluster struct {
	*errand.Client
	t   *testing.T
	ctx context.Context
	url string

	mu     sync.Mutex
	events []event
}

func newCluster(t *testing.T, url string) *cluster {
	t.Helper()
	c := clusterOn(t, teststore.Open(t, url))
	c.url = url
	return c
}

func clusterOn(t *testing.T, s store.Store) *cluster {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return &cluster{Client: errand.NewClient(s), t: t, ctx: ctx}
}

func onStores(t *testing.T, backends []teststore.Backend, test func(*testing.T, *cluster)) {
	t.Helper()
	t.Parallel()
	teststore.Each(t, backends, func(t *testing.T, url string) { test(t, newCluster(t, url)) })
}

func (c *cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) eventually(what string, holds func() bool) {
	c.t.Helper()
	c.eventuallyEvery(50*time.Millisecond, what, holds)
}

func (c *cluster) eventuallyEvery(longest time.Duration, what string, holds func() bool) {
	c.t.Helper()
	for pause := time.Millisecond; !holds(); pause = min(2*pause, longest) {
		select {
		case <-time.After(pause):
		case <-c.ctx.Done():
			c.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (c *cluster) enqueue(r errand.Request) errand.ID {
	c.t.Helper()
	id, err := c.Enqueue(c.ctx, r)
	c.check(err)
	return id
}

func (c *cluster) enqueueMany(n int, r errand.Request) []errand.ID {
	c.t.Helper()
	ids, err := c.EnqueueMany(c.ctx, slices.Repeat([]errand.Request{r}, n))
	c.check(err)
	return ids
}

func (c *cluster) job(id errand.ID) *errand.Job {
	c.t.Helper()
	job, err := c.Job(c.ctx, id)
	c.check(err)
	return job
}

func (c *cluster) is(id errand.ID, want errand.State) {
	c.t.Helper()
	if job := c.job(id); job.State != want {
		c.t.Fatalf("the job is %s, want %s: %+v", job.State, want, job.History)
	}
}

func (c *cluster) reaches(id errand.ID, want errand.State) {
	c.t.Helper()
	c.eventually("the job is "+string(want), func() bool { return c.job(id).State == want })
}

func (c *cluster) ends(id errand.ID, want errand.State) *errand.Job {
	c.t.Helper()
	job, err := c.Wait(c.ctx, id)
	if job == nil {
		c.t.Fatalf("waiting for the job to be %s: %v", want, err)
	}
	if job.State != want {
		c.t.Fatalf("the job is %s, want %s: %+v", job.State, want, job.History)
	}
	return job
}

func (c *cluster) count(states ...errand.State) int {
	c.t.Helper()
	counts, err := c.Counts(c.ctx)
	c.check(err)
	return counts.Total(states...)
}

// serverIDs tells whether anyone was judged dead, since such a server gets a new ID.
func (c *cluster) serverIDs(n int) (ids []errand.ID) {
	c.t.Helper()
	c.eventually("all servers are listed", func() bool {
		servers, err := c.Servers(c.ctx)
		ids = ids[:0]
		for _, s := range servers {
			ids = append(ids, s.ID)
		}
		return err == nil && len(ids) == n
	})
	return ids
}

func (c *cluster) nobodyWasJudgedDead(before []errand.ID) {
	c.t.Helper()
	if after := c.serverIDs(len(before)); !slices.Equal(before, after) {
		c.t.Errorf("the servers went from %v to %v", before, after)
	}
}

// pass lets time go by, for a fault that must last or for something that must not happen.
func pass(d time.Duration) { time.Sleep(d) }

func (c *cluster) record(e event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.events = append(c.events, e)
}

// told returns the events of a sort about one job, or with the zero ID about any.
func (c *cluster) told(what happening, id errand.ID) (found []event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.events {
		if e.What == what && (id.IsZero() || e.Job == id) {
			found = append(found, e)
		}
	}
	return found
}

var anyJob errand.ID

// await returns the nth such event, counting from 1.
func (c *cluster) await(what happening, id errand.ID, n int) event {
	c.t.Helper()
	c.eventually("a node tells: "+string(what), func() bool { return len(c.told(what, id)) >= n })
	return c.told(what, id)[n-1]
}

func (c *cluster) happened(what happening, id errand.ID, times int) {
	c.t.Helper()
	if times > 0 {
		c.await(what, id, times)
	}
	if events := c.told(what, id); len(events) != times {
		c.t.Errorf("%s happened %d times, want %d: %+v", what, len(events), times, events)
	}
}

// eachRanOnce waits for n jobs, and returns how many each node ran.
func (c *cluster) eachRanOnce(n int) map[string]int {
	c.t.Helper()
	c.eventually("all jobs have succeeded", func() bool { return c.count(errand.Succeeded) >= n })
	c.await(started, anyJob, n)
	starts, jobs, shares := c.told(started, anyJob), map[errand.ID]bool{}, map[string]int{}
	for _, e := range starts {
		jobs[e.Job] = true
		shares[e.Node]++
	}
	if stored := c.count(); len(starts) != n || len(jobs) != n || stored != n {
		c.t.Errorf("%d starts of %d jobs, with %d stored; want %d of each", len(starts), len(jobs), stored, n)
	}
	return shares
}

func (c *cluster) wasCancelled(id errand.ID, cause error) {
	c.t.Helper()
	if e := c.await(cancelled, id, 1); e.Cause != cause.Error() {
		c.t.Fatalf("the context ended with %q, want %q", e.Cause, cause)
	}
}
