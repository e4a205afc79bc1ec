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

// A ticket is one caller's place in a shared write.
type ticket struct {
	items, bytes int
	err          error

	abandon func(cause error) // set once a shared write has it
	done    chan struct{}     // closed after the write, if the caller waits
}

func (t *ticket) place() *ticket { return t }

// intake is group commit without a timer: a lone caller writes at once, and
// those who arrive meanwhile share the next write.
type intake[C interface{ place() *ticket }] struct {
	mu      sync.Mutex
	writers int
	waiting []C
}

// submit returns the error that write leaves in c's ticket.
func (in *intake[C]) submit(ctx context.Context, e *Engine, c C, write func(*Engine, context.Context, []C)) error {
	t := c.place()
	in.mu.Lock()
	if in.writers < e.Traits.Writers || e.inTx {
		in.writers++
		in.mu.Unlock()
		write(e, ctx, []C{c})
		if ctx, group := in.next(); group != nil {
			go in.flush(ctx, e, group, write)
		}
		return t.err
	}
	t.done = make(chan struct{})
	in.waiting = append(in.waiting, c)
	in.mu.Unlock()

	select {
	case <-t.done:
		return t.err
	case <-ctx.Done():
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if t.abandon != nil {
		t.abandon(ctx.Err())
		return errors.Join(ctx.Err(), store.ErrUnknown)
	}
	in.waiting = slices.DeleteFunc(in.waiting, func(other C) bool { return other.place() == t })
	return ctx.Err()
}

// next takes the calls for a writer's next write, or retires the writer.
func (in *intake[C]) next() (context.Context, []C) {
	in.mu.Lock()
	defer in.mu.Unlock()
	n, items, bytes := 0, 0, 0
	for _, c := range in.waiting {
		t := c.place()
		items, bytes = items+t.items, bytes+t.bytes
		if n > 0 && (items > maxWrite || bytes > maxWriteBytes) {
			break
		}
		n++
	}
	if n == 0 {
		in.writers--
		in.waiting = nil
		return nil, nil
	}
	group := in.waiting[:n:n]
	in.waiting = in.waiting[n:]
	// A silent connection must not hold the writer once nobody waits for its answer.
	ctx, cancel := context.WithCancelCause(context.Background())
	abandon := func(cause error) { // under in.mu
		n--
		if n == 0 {
			cancel(cause)
		}
	}
	for _, c := range group {
		c.place().abandon = abandon
	}
	return ctx, group
}

func (in *intake[C]) flush(wanted context.Context, e *Engine, group []C, write func(*Engine, context.Context, []C)) {
	for ; group != nil; wanted, group = in.next() {
		ctx, cancel := context.WithTimeout(wanted, flushLimit)
		write(e, ctx, group)
		cancel()
		for _, c := range group {
			close(c.place().done)
		}
	}
}
