package azurequeue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/errand/errand/host"
	"github.com/errand/errand/internal/base/wake"
)

const (
	firstPause = 100 * time.Millisecond
	// recountEvery is how long the backlog's size and the kind's defaults are trusted.
	recountEvery = time.Second
	// stopGrace is the time to finish the fetched messages, which would otherwise stay hidden for a while.
	stopGrace = 2 * time.Second
)

// A run is one call of [Trigger.Run].
type run struct {
	*Trigger
	log *slog.Logger
	// work outlasts the run's context by stopGrace.
	work context.Context

	room     int // how many more messages the backlog can take
	counted  time.Time
	unstored atomic.Int64 // messages fetched and not yet stored
	missing  bool         // The queue does not exist.
	full     bool         // The backlog has been logged as full.
}

// Run moves messages until ctx ends, and then takes up to 2 s over those in hand.
// It rides out any trouble with the queue or the store, which it logs and reports
// through [Trigger.Ready], and returns nil. It can be called again.
func (t *Trigger) Run(ctx context.Context) error {
	work, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, abandon) })
	defer t.health.reset()
	defer t.queue.http.CloseIdleConnections()

	r := &run{Trigger: t, log: host.Logger(ctx).With("queue", t.queue.address), work: work}
	var batches sync.WaitGroup
	defer batches.Wait()
	inFlight, idle := make(chan struct{}, t.config.Batches), backoff{}
	for {
		select {
		case inFlight <- struct{}{}:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return nil
		}
		messages, longestPause := r.next()
		if len(messages) == 0 {
			<-inFlight
			idle.pause(ctx, longestPause)
			continue
		}
		idle = backoff{}
		batches.Go(func() {
			r.move(ctx, messages)
			<-inFlight
		})
	}
}

// next fetches what the backlog has room for. If it gets nothing, it says how long to pause at most.
func (r *run) next() (messages []delivery, longestPause time.Duration) {
	if r.room <= 0 || time.Since(r.counted) > recountEvery {
		r.report(counting, r.recount())
		if r.room <= 0 {
			return nil, min(r.config.MaxPoll, recountEvery)
		}
	}
	messages, err := r.queue.fetch(r.work, min(r.room, maxFetch), r.config.Visibility)
	missing := errors.Is(err, errNoQueue)
	if missing {
		err = nil
		if !r.missing {
			r.log.Info("waiting for the queue to be created")
		}
	}
	r.missing = missing
	r.report(fetching, err)
	r.room -= len(messages)
	r.unstored.Add(int64(len(messages)))
	return messages, r.config.MaxPoll
}

// recount leaves no room if the store is out of reach, so that messages stay where they are.
func (r *run) recount() error {
	ctx, cancel := context.WithTimeout(r.work, callTimeout)
	defer cancel()
	r.room = 0
	if err := r.replan(ctx); err != nil {
		return err
	}
	backlog := int(r.unstored.Load())
	counts, err := r.client.Counts(ctx)
	if err != nil {
		return err
	}
	for _, count := range counts {
		if !count.State.Final() && (count.Kind == r.target.kind || count.Kind == r.plan.Load().undecodable.name) {
			backlog += count.N
		}
	}
	r.room, r.counted = r.config.Backlog-backlog, time.Now()
	if r.room <= 0 {
		r.health.set(fetching, nil) // No fetch is coming that would clear an old error.
	}
	// A backlog that hovers at its limit is logged once.
	if r.room <= 0 && !r.full {
		r.log.Info("fetching is held back while the backlog is full", "backlog", r.config.Backlog)
	}
	r.full = r.room <= 0 || r.full && backlog > r.config.Backlog/2
	return nil
}

// move stores the jobs of messages, and then deletes the messages. A message that it
// leaves comes back to some trigger, which finds its job if that was stored.
func (r *run) move(ctx context.Context, messages []delivery) {
	for outage := (backoff{}); ; {
		call, cancel := context.WithTimeout(r.work, callTimeout)
		err := r.store(call, messages)
		cancel()
		r.report(storing, err)
		if err == nil {
			break
		}
		outage.pause(ctx, min(r.config.MaxPoll, recountEvery))
		if ctx.Err() != nil {
			return
		}
	}
	r.unstored.Add(-int64(len(messages)))

	errs := make([]error, len(messages))
	var deletes sync.WaitGroup
	for i, d := range messages {
		deletes.Go(func() { errs[i] = r.queue.delete(r.work, d) })
	}
	deletes.Wait()
	if err := cmp.Or(errs...); err != nil && r.work.Err() == nil {
		r.log.Warn("messages whose jobs are stored were not deleted; that is tried again when they come back", "error", err)
	}
}

// report records how an activity went, and logs a change.
func (r *run) report(a activity, err error) {
	if r.work.Err() != nil || !r.health.set(a, err) {
		return
	}
	switch {
	case err == nil:
		r.log.Info(a.String() + " works again")
	case errors.Is(err, errRefused):
		r.log.Error(a.String()+" failed", "error", err)
	default:
		r.log.Warn(a.String()+" failed", "error", err)
	}
}

// A backoff is a series of pauses that double.
type backoff struct{ last time.Duration }

// pause takes off up to a fifth at random, so that processes fall out of step.
func (b *backoff) pause(ctx context.Context, longest time.Duration) {
	b.last = min(max(2*b.last, firstPause), longest)
	wake.Sleep(ctx, b.last-rand.N(b.last/5))
}

// An activity is a part of a trigger's work that can fail by itself.
type activity int

const (
	counting activity = iota
	fetching
	storing
)

var activityNames = [...]string{"reading the kind and its backlog", "fetching messages", "storing jobs"}

func (a activity) String() string { return activityNames[a] }

// health is how each activity last went.
type health struct {
	mu      sync.Mutex
	errs    [len(activityNames)]error
	started bool // a fetch has been tried, or a full backlog has ruled one out
}

// set records how an activity went, and reports whether that has changed.
func (h *health) set(a activity, err error) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	last := h.errs[a]
	h.errs[a] = err
	h.started = h.started || a == fetching
	return fmt.Sprint(last) != fmt.Sprint(err)
}

func (h *health) reset() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.started = false
	clear(h.errs[:])
}

func (h *health) err() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for a, err := range h.errs {
		if err != nil {
			return fmt.Errorf("%s: %w", activity(a), err)
		}
	}
	if !h.started {
		return errors.New("the queue has not been polled yet")
	}
	return nil
}
