package txn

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

// A Share is one caller's part in a shared write. The caller's own type embeds it.
type Share struct {
	Items, Bytes int
	Err          error // The write leaves the caller's result here.

	abandon func(cause error) // It is set once a shared write has taken it.
	done    chan struct{}     // It is closed after the write, if the caller waits.
}

func (s *Share) share() *Share { return s }

// A Group is group commit without a timer: a lone caller writes at once, and those
// who arrive meanwhile share the next write.
type Group[C interface{ share() *Share }] struct {
	DB    *DB
	Write func(context.Context, []C)

	mu      sync.Mutex
	writers int
	waiting []C
}

// Submit has c written, and returns the error that the write leaves in its Share.
func (g *Group[C]) Submit(ctx context.Context, c C) error {
	s := c.share()
	g.mu.Lock()
	if g.writers < g.DB.Traits.Writers || g.DB.inTx {
		g.writers++
		g.mu.Unlock()
		g.Write(ctx, []C{c})
		if ctx, calls := g.next(); calls != nil {
			go g.flush(ctx, calls)
		}
		return s.Err
	}
	s.done = make(chan struct{})
	g.waiting = append(g.waiting, c)
	g.mu.Unlock()

	select {
	case <-s.done:
		return s.Err
	case <-ctx.Done():
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if s.abandon != nil {
		s.abandon(ctx.Err())
		return errors.Join(ctx.Err(), store.ErrUnknown)
	}
	g.waiting = slices.DeleteFunc(g.waiting, func(other C) bool { return other.share() == s })
	return ctx.Err()
}

// next takes the calls for a writer's next write, or retires the writer.
func (g *Group[C]) next() (context.Context, []C) {
	g.mu.Lock()
	defer g.mu.Unlock()
	n, items, bytes := 0, 0, 0
	for _, c := range g.waiting {
		items, bytes = items+c.share().Items, bytes+c.share().Bytes
		if n > 0 && (items > MaxWrite || bytes > MaxWriteBytes) {
			break
		}
		n++
	}
	if n == 0 {
		g.writers--
		g.waiting = nil
		return nil, nil
	}
	calls := g.waiting[:n:n]
	g.waiting = g.waiting[n:]
	// A silent connection must not hold the writer once nobody waits for its answer.
	ctx, cancel := context.WithCancelCause(context.Background())
	abandon := func(cause error) { // Its callers hold g.mu.
		n--
		if n == 0 {
			cancel(cause)
		}
	}
	for _, c := range calls {
		c.share().abandon = abandon
	}
	return ctx, calls
}

func (g *Group[C]) flush(wanted context.Context, calls []C) {
	for ; calls != nil; wanted, calls = g.next() {
		ctx, cancel := context.WithTimeout(wanted, flushLimit)
		g.Write(ctx, calls)
		cancel()
		for _, c := range calls {
			close(c.share().done)
		}
	}
}
