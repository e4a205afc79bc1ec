package search

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

const (
	// waitPoll is how often a Waiter looks without a hint.
	waitPoll = 50 * time.Millisecond
	// waitPatience is how long one look may take.
	waitPatience = 10 * time.Second
	// With more jobs than this to wait for, it is cheaper to ask which have lately ended.
	fewWaits = 64
	// commitLag is how long after its time of change an end is usually committed.
	commitLag = time.Second
	// A reading of all the jobs is due again after this many times as long as it took.
	// That finds those which were deleted, or whose end was committed late.
	readAllSpacing = 300
)

// A Waiter looks after all of a client's waiting calls with one query at a time.
// Its goroutine lives only while someone waits.
type Waiter struct {
	DB *txn.DB

	mu      sync.Mutex
	waiting map[store.ID][]chan *job.Job // nil is sent for a job that is gone
	wake    wake.Signal                  // It is nil without the goroutine.
	stop    func()
	err     error
}

// Wait returns a job once it has ended.
func (w *Waiter) Wait(ctx context.Context, id store.ID) (*job.Job, error) {
	reply := make(chan *job.Job, 1)
	w.mu.Lock()
	if w.wake == nil {
		var watching context.Context
		watching, w.stop = context.WithCancel(context.Background())
		w.wake, w.waiting = wake.New(), map[store.ID][]chan *job.Job{}
		go w.watch(watching, w.wake)
	}
	w.waiting[id] = append(w.waiting[id], reply)
	w.wake.Send()
	w.mu.Unlock()

	var ended *job.Job
	select {
	case ended = <-reply:
	case <-ctx.Done():
	}
	trouble := w.leave(id, reply)
	switch {
	case ended != nil:
		return ended, nil
	case ctx.Err() == nil:
		return nil, job.Missing(id)
	case trouble != nil:
		return nil, errors.Join(ctx.Err(), trouble)
	}
	return nil, ctx.Err()
}

// leave ends a wait, and returns the error of the last look.
func (w *Waiter) leave(id store.ID, reply chan *job.Job) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.remove(id, reply)
	if len(w.waiting) == 0 && w.wake != nil {
		w.stop()
		w.wake = nil
	}
	return w.err
}

// remove reports whether a call was still waiting. The caller holds w.mu.
func (w *Waiter) remove(id store.ID, reply chan *job.Job) bool {
	i := slices.Index(w.waiting[id], reply)
	switch {
	case i < 0:
	case len(w.waiting[id]) == 1:
		delete(w.waiting, id)
	default:
		w.waiting[id] = slices.Delete(w.waiting[id], i, i+1)
	}
	return i >= 0
}

// lookout is what one goroutine of a Waiter remembers between looks.
type lookout struct {
	last    store.Time // It is when the last look that succeeded began.
	readAll time.Time  // It is when all the jobs are read again.
}

func (w *Waiter) watch(ctx context.Context, news wake.Signal) {
	defer w.DB.Store.Watch(func(h store.Hint) {
		if h.Topic&store.Ended != 0 {
			news.Send()
		}
	})()
	var l lookout
	for inVain := time.Duration(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-news:
		case <-time.After(waitPoll):
			inVain = 0
		}
		began := time.Now()
		answered, err := w.look(ctx, &l)
		w.mu.Lock()
		if ctx.Err() == nil {
			w.err = err
		}
		w.mu.Unlock()
		if answered {
			inVain = 0
		}
		// While other jobs keep ending, the pauses grow, and leave the store to them.
		inVain += time.Since(began)
		wake.Sleep(ctx, min(inVain, waitPoll))
	}
}

// look answers the calls whose jobs have ended, and reports whether there were any.
func (w *Waiter) look(ctx context.Context, l *lookout) (answered bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, waitPatience)
	defer cancel()
	now, err := w.DB.Now(ctx)
	if err != nil {
		return false, err
	}
	ids, complete := w.latelyEnded(ctx, l)
	if !complete {
		began := time.Now()
		if ids, err = w.endedOrGone(ctx); err != nil {
			return false, err
		}
		l.readAll = time.Now().Add(min(max(readAllSpacing*time.Since(began), commitLag), waitPatience))
	}
	// A call that begins after this read may be waiting for a later end.
	asked := map[store.ID][]chan *job.Job{}
	w.mu.Lock()
	for _, id := range ids {
		asked[id] = slices.Clone(w.waiting[id])
	}
	w.mu.Unlock()
	byID, err := GetAll(ctx, w.DB, ids, true)
	if err != nil {
		return false, err
	}
	l.last = now
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, id := range ids {
		if j := byID[id]; j == nil || j.State.Ended() {
			for _, reply := range asked[id] {
				if w.remove(id, reply) {
					reply <- j
				}
			}
			answered = true
		}
	}
	return answered, nil
}

// latelyEnded returns the awaited jobs among those that have ended since the last look,
// unless it is better to read all that are awaited.
func (w *Waiter) latelyEnded(ctx context.Context, l *lookout) (ids []store.ID, complete bool) {
	w.mu.Lock()
	awaited := len(w.waiting)
	w.mu.Unlock()
	if awaited <= fewWaits || !time.Now().Before(l.readAll) {
		return nil, false
	}
	lately := store.Filter{States: job.EndedStates, Since: l.last.Add(-commitLag)}
	ended, cursor, err := w.DB.Store.Jobs(ctx, lately, store.Page{Limit: min(awaited/2, txn.Page), MaxBytes: txn.MaxReadBytes})
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(job.IDs(ended), func(id store.ID) bool { return w.waiting[id] == nil }), err == nil && cursor == ""
}

func (w *Waiter) endedOrGone(ctx context.Context) ([]store.ID, error) {
	w.mu.Lock()
	ids := slices.Collect(maps.Keys(w.waiting))
	w.mu.Unlock()
	byID, err := GetAll(ctx, w.DB, ids, false)
	return slices.DeleteFunc(ids, func(id store.ID) bool { return byID[id] != nil && !byID[id].State.Ended() }), err
}
