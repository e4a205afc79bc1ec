package lifecycle

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/errand/errand/store"
)

// flushLimit bounds a shared write, which no one caller's context may end.
const flushLimit = time.Minute

// intake is group commit without a timer: a lone caller writes at once, and
// those who arrive meanwhile share the next write.
type intake struct {
	mu      sync.Mutex
	writers int
	waiting []*call
}

func (in *intake) submit(ctx context.Context, e *Engine, c *call) error {
	in.mu.Lock()
	if in.writers < e.Traits.Writers || e.inTx {
		in.writers++
		in.mu.Unlock()
		e.write(ctx, []*call{c})
		if group := in.next(); group != nil {
			go in.flush(e, group)
		}
		return c.err
	}
	c.done = make(chan struct{})
	in.waiting = append(in.waiting, c)
	in.mu.Unlock()

	select {
	case <-c.done:
		return c.err
	case <-ctx.Done():
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if c.taken {
		return errors.Join(ctx.Err(), store.ErrUnknown)
	}
	in.waiting = slices.DeleteFunc(in.waiting, func(other *call) bool { return other == c })
	return ctx.Err()
}

// next takes the calls for a writer's next write, or retires the writer.
func (in *intake) next() []*call {
	in.mu.Lock()
	defer in.mu.Unlock()
	n, items, bytes := 0, 0, 0
	for _, c := range in.waiting {
		if items, bytes = items+c.items, bytes+c.bytes; n > 0 && (items > maxWrite || bytes > maxWriteBytes) {
			break
		}
		c.taken = true
		n++
	}
	if n == 0 {
		in.writers--
		in.waiting = nil
		return nil
	}
	group := in.waiting[:n:n]
	in.waiting = in.waiting[n:]
	return group
}

func (in *intake) flush(e *Engine, group []*call) {
	for ; group != nil; group = in.next() {
		ctx, cancel := context.WithTimeout(context.Background(), flushLimit)
		e.write(ctx, group)
		cancel()
		for _, c := range group {
			close(c.done)
		}
	}
}
