package errand

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/search"
	"github.com/errand/errand/store"
)

// Wait returns a job once it has ended, whichever process runs it. Unless the
// job succeeded, it comes with a [*JobError]. For a duplicate it waits for the
// original. Once it has found the job, Wait rides out a store outage until ctx ends.
func (c *Client) Wait(ctx context.Context, id ID) (*Job, error) {
	j, err := search.Get(ctx, c.engine.DB, store.ID(id), true)
	if err == nil && !j.State.Ended() {
		j, err = c.awaitEnd(ctx, j)
	}
	switch {
	case err != nil:
		return nil, err
	case j.DuplicateOf != store.ID{}:
		return c.Wait(ctx, ID(j.DuplicateOf))
	}
	shown := newJob(j)
	return shown, shown.failure()
}

func (c *Client) awaitEnd(ctx context.Context, j *job.Job) (*job.Job, error) {
	if c.engine.InTx() {
		return nil, refusal.State("job %s cannot end while this transaction waits for it; commit first", ID(j.ID))
	}
	ended, err := c.waits.wait(ctx, j)
	if err != nil && ctx.Err() != nil {
		was := string(stateOf(j.State))
		if what := waitingFor(j); what != "" {
			was += ", waiting for " + what
		}
		err = fmt.Errorf("errand: job %s has not ended; when the wait began it was %s: %w", ID(j.ID), was, err)
	}
	return ended, err
}

const (
	// waitPoll is how often waiting looks without a hint.
	waitPoll = 50 * time.Millisecond
	// waitPatience is how long one look may take.
	waitPatience = 10 * time.Second
)

// waits looks after all of a client's waiting calls with one query at a time.
// Its goroutine lives only while someone waits.
type waits struct {
	engine *lifecycle.Engine

	mu      sync.Mutex
	waiting map[chan *job.Job]store.ID // nil is sent for a job that is gone
	wake    wake.Signal                // nil without the goroutine
	stop    func()
	err     error
}

func newWaits(e *lifecycle.Engine) *waits {
	return &waits{engine: e, waiting: map[chan *job.Job]store.ID{}}
}

func (w *waits) wait(ctx context.Context, j *job.Job) (*job.Job, error) {
	ended := make(chan *job.Job, 1)
	w.mu.Lock()
	w.waiting[ended] = j.ID
	if w.wake == nil {
		var watching context.Context
		watching, w.stop = context.WithCancel(context.Background())
		w.wake = wake.New()
		go w.watch(watching, w.wake)
	}
	w.wake.Send()
	w.mu.Unlock()

	var final *job.Job
	select {
	case final = <-ended:
	case <-ctx.Done():
	}
	w.mu.Lock()
	delete(w.waiting, ended)
	if len(w.waiting) == 0 && w.wake != nil {
		w.stop()
		w.wake = nil
	}
	trouble := w.err
	w.mu.Unlock()
	switch {
	case final != nil:
		return final, nil
	case ctx.Err() == nil:
		return nil, job.Missing(j.ID)
	case trouble != nil:
		return nil, errors.Join(ctx.Err(), trouble)
	}
	return nil, ctx.Err()
}

func (w *waits) watch(ctx context.Context, news wake.Signal) {
	defer w.engine.Store.Watch(func(h store.Hint) {
		if h.Topic&store.Ended != 0 {
			news.Send()
		}
	})()
	for inVain := time.Duration(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-news:
		case <-time.After(waitPoll):
			inVain = 0
		}
		began := time.Now()
		if w.look(ctx) {
			inVain = 0
		}
		// While other jobs keep ending, the pauses grow, and leave the store to them.
		inVain += time.Since(began)
		wake.Sleep(ctx, min(inVain, waitPoll))
	}
}

// look answers the calls whose jobs have ended, and reports whether there were any.
func (w *waits) look(parent context.Context) (answered bool) {
	ctx, cancel := context.WithTimeout(parent, waitPatience)
	defer cancel()
	w.mu.Lock()
	asked := maps.Clone(w.waiting)
	w.mu.Unlock()
	if len(asked) == 0 {
		return false
	}
	byID, err := search.GetAll(ctx, w.engine.DB, slices.Collect(maps.Values(asked)), false)
	var ended []store.ID
	for id, j := range byID {
		if j.State.Ended() {
			ended = append(ended, id)
			delete(byID, id)
		}
	}
	if len(ended) > 0 {
		var whole map[store.ID]*job.Job
		whole, err = search.GetAll(ctx, w.engine.DB, ended, true)
		maps.Copy(byID, whole)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if parent.Err() == nil {
		w.err = err
	}
	for reply, id := range asked {
		if _, still := w.waiting[reply]; still && err == nil && (byID[id] == nil || byID[id].State.Ended()) {
			reply <- byID[id]
			delete(w.waiting, reply)
			answered = true
		}
	}
	return answered
}
