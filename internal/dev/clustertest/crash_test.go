//go:build unix

package clustertest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/teststore"
)

// onlyUpkeep keeps a server from claiming anything.
var onlyUpkeep = []errand.QueueConfig{{Name: "unused"}}

func (c *cluster) result(id errand.ID) (text string) {
	c.t.Helper()
	c.check(c.ends(id, errand.Succeeded).DecodeResult(&text))
	return text
}

// The lease is the default one, so -v shows the time that users see.
func TestKillOneOfTwoServers(t *testing.T) {
	onStores(t, teststore.Durable, func(t *testing.T, c *cluster) {
		victim := c.spawn(nodeConfig{Name: "victim", Workers: 2})
		lost, once := c.enqueue(held.With(none{}, errand.Retries(0))), c.enqueue(held.With(none{}, errand.AtMostOnce()))
		c.await(started, anyJob, 2)
		survivor := c.spawn(nodeConfig{Name: "survivor"})
		other := c.enqueue(held.With(none{}))
		c.await(started, other, 1)

		killed := time.Now()
		victim.kill()
		again := c.await(started, lost, 2)
		t.Logf("the job restarted %s after the kill", again.At.Sub(killed))
		if again.Attempt != 1 {
			t.Errorf("the restart is attempt %d; a lost server spends none", again.Attempt)
		}
		if job := c.ends(once, errand.Failed); !strings.Contains(job.Error, "lost") {
			t.Errorf("the AtMostOnce job failed with %q", job.Error)
		}
		survivor.do(release)
		c.ends(lost, errand.Succeeded)
		c.ends(other, errand.Succeeded)
		c.happened(started, other, 1)
		c.happened(started, once, 1)
		c.happened(cancelled, anyJob, 0)
	})
}

func TestJobFinishesJustAsItsServerIsJudgedDead(t *testing.T) {
	onStores(t, teststore.Durable, func(t *testing.T, c *cluster) {
		c.spawn(nodeConfig{Name: "judge", Lease: shortLease, Queues: onlyUpkeep}).do(dawdle)
		worker := c.spawn(nodeConfig{Name: "worker", Lease: time.Second})
		results := map[errand.ID]string{}
		for range 5 {
			rescues := len(c.told(rescuing, anyJob))
			ids := c.enqueueMany(10, stubborn.With(none{}))
			for _, id := range ids {
				c.await(started, id, 1)
			}
			worker.do(mute)
			c.eventuallyEvery(time.Millisecond, "a rescue is under way", func() bool {
				// The worker looks for orphans too, and may be quicker than the judge to take back its own.
				return len(c.told(rescuing, anyJob)) > rescues || c.job(ids[0]).State != errand.Running
			})
			worker.do(release)
			worker.do(unmute)
			for _, id := range ids {
				results[id] = c.result(id)
			}
			worker.do(holdAgain)
		}
		worker.do(release)
		worker.stop()

		// Whichever write won, the success on record is that of the last start.
		wins := map[int]int{}
		for id, first := range results {
			starts := len(c.told(started, id))
			if now, want := c.result(id), fmt.Sprint("worker", starts); first != want || now != want {
				t.Errorf("the result was %s and is %s, after %d starts", first, now, starts)
			}
			wins[starts]++
		}
		t.Logf("jobs by their number of starts: %v", wins)
	})
}

func TestJobThatKillsItsProcess(t *testing.T) {
	onStores(t, teststore.Durable, func(t *testing.T, c *cluster) {
		const ordinary = 10
		killer := c.enqueue(poison.With(none{}))
		c.enqueueMany(ordinary, quick.With(none{}))
		var n *node
		c.eventually("the job has failed", func() bool {
			if n == nil || n.gone() {
				n = c.launch(nodeConfig{Name: "worker", Lease: time.Second})
			}
			state := c.job(killer).State
			if state == errand.Retrying && c.count(errand.Succeeded) == ordinary {
				_ = c.RunNow(c.ctx, killer) // its delays have done their work; it may be on its way already
			}
			return state == errand.Failed
		})
		if reason := c.job(killer).Error; !strings.Contains(reason, "kills the process") {
			t.Errorf("the job failed with %q", reason)
		}
		c.eventually("the others have succeeded", func() bool { return c.count(errand.Succeeded) == ordinary })
	})
}

func TestNamedQueueOutlastsRetryRequeueAndRescue(t *testing.T) {
	onStores(t, teststore.Durable, func(t *testing.T, c *cluster) {
		config := nodeConfig{Name: "mailer", Lease: shortLease, Queues: []errand.QueueConfig{{Name: "mail"}}}
		first := c.spawn(config)
		first.do(release)
		id := c.enqueue(failing.With(none{}, errand.Queue("mail"), errand.Retries(1), errand.Backoff(time.Millisecond, time.Millisecond)))
		c.ends(id, errand.Failed)
		first.do(holdAgain)
		_, err := c.Requeue(c.ctx, id)
		c.check(err)
		c.await(started, id, 3)
		first.kill()
		c.spawn(config)
		c.await(started, id, 4)
		for _, e := range c.told(started, id) {
			if e.Queue != "mail" {
				t.Errorf("the job ran on the queue %q", e.Queue)
			}
		}
	})
}

func TestFrozenServerLosesItsLimitSlot(t *testing.T) {
	onStores(t, teststore.Durable, func(t *testing.T, c *cluster) {
		alone := errand.Limit("alone", 1)
		frozen := c.spawn(nodeConfig{Name: "frozen", Lease: shortLease})
		first, second := c.enqueue(stubborn.With(none{}, alone)), c.enqueue(quick.With(none{}, alone))
		c.await(started, first, 1)
		frozen.freeze()
		heir := c.spawn(nodeConfig{Name: "heir"})
		c.await(started, first, 2)

		frozen.thaw()
		c.wasCancelled(first, errand.ErrLeaseLost)
		frozen.do(release)
		frozen.stop() // which offers the stale success
		c.happened(returned, first, 1)
		c.is(first, errand.Running)
		c.is(second, errand.Throttled)

		// No server handles the third job, so it keeps the slot that it gets.
		third, fourth := c.enqueue(steered.With(none{}, alone)), c.enqueue(quick.With(none{}, alone))
		heir.do(release)
		if got := c.result(first); got != "heir1" {
			t.Errorf("the result is from %s", got)
		}
		c.ends(second, errand.Succeeded)
		c.reaches(third, errand.Enqueued)
		c.is(fourth, errand.Throttled)
	})
}

func TestUniqueKeyIsFreedWhenItsServerIsLostForGood(t *testing.T) {
	onStores(t, teststore.Durable, func(t *testing.T, c *cluster) {
		request := held.With(none{}, errand.Unique("key"), errand.AtMostOnce())
		victim := c.spawn(nodeConfig{Name: "victim", Lease: shortLease})
		id := c.enqueue(request)
		c.await(started, id, 1)
		victim.kill()
		c.embed(nodeConfig{Name: "judge", Queues: onlyUpkeep}, c.Store())
		c.ends(id, errand.Failed)
		if c.enqueue(request) == id {
			t.Error("the failed job still holds its key")
		}
	})
}

// The kills land wherever they do, among claims, outcomes and follow-ups.
func TestKillsLoseNoFollowUpAndLeakNoSlot(t *testing.T) {
	onStores(t, teststore.Durable, func(t *testing.T, c *cluster) {
		const chains, slots, kills = 30, 3, 3
		limit, b := errand.Limit("key", slots), errand.NewBatch("chains")
		for range chains {
			b.Add(quick.With(none{}, limit, errand.After(b.Add(quick.With(none{}, limit)))))
		}
		batch, err := c.EnqueueBatch(c.ctx, b)
		c.check(err)
		last := c.enqueue(steered.With(none{}, errand.After(batch)))
		config := nodeConfig{Name: "worker", Lease: time.Second}
		for i := range kills {
			victim := c.launch(config)
			c.eventuallyEvery(time.Millisecond, "some work is done", func() bool { return len(c.told(started, anyJob)) > i*chains/2 })
			victim.kill()
		}
		survivor := c.spawn(config)
		c.reaches(last, errand.Enqueued)
		if members := c.job(batch).Members; members.Succeeded != 2*chains {
			t.Errorf("the batch ended with %+v", members)
		}
		survivor.stop()
		ids := c.enqueueMany(slots+1, quick.With(none{}, limit))
		c.is(ids[slots-1], errand.Enqueued)
		c.is(ids[slots], errand.Throttled)
	})
}
