package worker

import (
	"sync"

	"github.com/errand/errand/internal/engine/job"
)

// crew runs attempts on goroutines that it keeps, since growing a new one's
// stack costs more than a short job.
//
// No attempt waits for another's handler: whoever takes one and leaves others
// behind first calls up a goroutine for those. Quick handlers are thus run one
// after another by a few goroutines, and slow ones each get their own.
type crew struct {
	handle func(a *Attempt, g *goroutine)

	mu      sync.Mutex
	waiting []task
	idle    []chan bool // The last to come is the first to be woken, and false dismisses it.
	called  bool        // A goroutine is on its way to the waiting tasks.
	members sync.WaitGroup
	done    bool
}

// A goroutine is what one of the crew brings to each of its attempts.
type goroutine struct {
	name string
	job  job.Job // It is room for the decoded job, which would be most of what an attempt allocates.
}

type task struct {
	attempt *Attempt
	begun   chan struct{} // closed when it is taken, if set
}

// start has attempts run. The channel is closed when the last has begun.
func (c *crew) start(attempts []*Attempt) <-chan struct{} {
	begun := make(chan struct{})
	if len(attempts) == 0 {
		close(begun)
		return begun
	}
	c.mu.Lock()
	for _, a := range attempts {
		c.waiting = append(c.waiting, task{attempt: a})
	}
	c.waiting[len(c.waiting)-1].begun = begun
	c.callUp()
	c.mu.Unlock()
	return begun
}

// callUp sees to it that a goroutine will come for the waiting tasks.
func (c *crew) callUp() {
	if c.called || len(c.waiting) == 0 {
		return
	}
	c.called = true
	if last := len(c.idle) - 1; last >= 0 {
		c.idle[last] <- true
		c.idle = c.idle[:last]
	} else {
		c.members.Go(c.work)
	}
}

// work runs tasks until it is dismissed, or a handler calls runtime.Goexit.
func (c *crew) work() {
	wake, g := make(chan bool, 1), &goroutine{name: thisGoroutine()}
	for awake := true; awake; awake = <-wake {
		c.mu.Lock()
		c.called = false
		for len(c.waiting) > 0 {
			t := c.waiting[0]
			c.waiting[0], c.waiting = task{}, c.waiting[1:]
			c.callUp()
			c.mu.Unlock()
			if t.begun != nil {
				close(t.begun)
			}
			c.handle(t.attempt, g)
			c.mu.Lock()
		}
		if c.done {
			wake <- false
		} else {
			c.idle = append(c.idle, wake)
		}
		c.mu.Unlock()
	}
}

// dismiss ends the goroutines, once no more attempts will start.
func (c *crew) dismiss() {
	c.mu.Lock()
	c.done = true
	for _, wake := range c.idle {
		wake <- false
	}
	c.idle = nil
	c.mu.Unlock()
	c.members.Wait()
}
