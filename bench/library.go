package main

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"
)

const (
	backlogSize    = 100_000
	bulkCallSize   = 1000
	defaultWorkers = 100
	samples        = 200 // of a latency
	// settleTime lets a server finish starting, so that it is idle.
	settleTime = 500 * time.Millisecond
)

// args is every job's arguments: about 60 bytes of JSON.
type args struct {
	UserID int    `json:"user_id"`
	Email  string `json:"email"`
	Plan   string `json:"plan"`
}

const kindName = "welcome"

func argsFor(i int) args { return args{UserID: i, Email: "user@example.com", Plan: "annual"} }

// A library is errand or a peer, on the trial's store and with the trial's mix.
// Its work includes encoding and decoding the arguments.
type library interface {
	enqueue(ctx context.Context, i int) error
	// enqueueMany stores the jobs from first up to end, in the fastest way.
	enqueueMany(first, end int)
	// newServer sets up a server, which takes jobs from start until the trial ends.
	newServer(workers int, handle func(args)) (start func())
	// unfinished asks the store how many jobs have not ended.
	unfinished() int
}

// A contender is a library with its settings. Its name is how a child process finds it.
type contender string

const (
	errandItself   contender = "errand"
	riverTuned     contender = "River"
	riverEvery1ms  contender = "River polling every 1 ms"
	riverEvery20ms contender = "River polling every 20 ms"
	riverUntuned   contender = "River at its defaults"
	asynqTuned     contender = "Asynq"
	asynqUntuned   contender = "Asynq at its defaults"
)

func (c contender) open(t *trial) library {
	switch c {
	case riverTuned:
		return openRiver(t, riverPace{cooldown: time.Millisecond})
	case riverEvery1ms:
		return openRiver(t, riverPace{cooldown: time.Millisecond, poll: time.Millisecond})
	case riverEvery20ms:
		return openRiver(t, riverPace{cooldown: time.Millisecond, poll: 20 * time.Millisecond})
	case riverUntuned:
		return openRiver(t, riverPace{})
	case asynqTuned:
		return openAsynq(t, time.Millisecond)
	case asynqUntuned:
		return openAsynq(t, 0)
	}
	return openErrand(t)
}

// backlog returns how many of n jobs the library drains, which -peerscale lowers for a peer.
func (t *trial) backlog(lib library, n int) int {
	if _, ours := lib.(*errandLibrary); ours {
		return t.count(n)
	}
	return scaled(t.count(n), t.runner.peerScale)
}

func inCalls(n int, call func(first, end int)) {
	for first := 0; first < n; first += bulkCallSize {
		call(first, min(first+bulkCallSize, n))
	}
}

// drain times a new server until n jobs have run and the store shows only
// staying ones unfinished, and returns the jobs a second. The store is not asked
// before the last handler has run, so the asking slows nobody.
func drain(t *trial, lib library, workers, n, staying int) float64 {
	var handled atomic.Int64
	allHandled := make(chan struct{})
	t.settle()
	rate := t.rate(n, func() {
		start := lib.newServer(workers, func(args) {
			if handled.Add(1) == int64(n) {
				close(allHandled)
			}
		})
		start()
		receive(t, allHandled)
		t.until(func() bool { return lib.unfinished() <= staying })
	})
	expect(t, "handler calls", int(handled.Load()), n)
	return rate
}

// pickups gives an idle server one job at a time, and returns how long each
// took to reach its handler from the time that enqueue returns. A job does not
// wait for the one before it, which would put it just after a poll each time.
func pickups(t *trial, lib library, enqueue func(i int) time.Time) []time.Duration {
	type start struct {
		job int
		at  time.Time
	}
	from := make([]time.Time, t.count(samples))
	starts := make(chan start, len(from))
	startServer := lib.newServer(defaultWorkers, func(a args) { starts <- start{a.UserID, time.Now()} })
	startServer()
	t.sleep(t.duration(settleTime))
	var waits []time.Duration
	t.timed(func() {
		for i := range from {
			next := time.Now().Add(gap())
			from[i] = enqueue(i)
			t.sleep(time.Until(next))
		}
		for range from {
			s := receive(t, starts)
			waits = append(waits, s.at.Sub(from[s.job]))
		}
	})
	return waits
}

// gap is random, so that jobs do not fall in step with a poll.
func gap() time.Duration { return 10*time.Millisecond + rand.N(10*time.Millisecond) }

func expect(t *trial, what string, got, want int) {
	if got != want {
		t.Fatalf("counted %d %s, want %d", got, what, want)
	}
}
