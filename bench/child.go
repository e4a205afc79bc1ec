package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
)

// childVariable is set in the environment of a child process.
const childVariable = "ERRAND_BENCH_CHILD"

// orders are all that a child is told.
type orders struct {
	Task                   task
	Contender              contender
	Store                  backend
	URL                    string
	Point                  point
	Seed                   uint64
	Ledger                 string
	Jobs                   int // in the ledger
	CPUProfile, MemProfile string
	// WarmUp has errand open its connections before it is ready, as River always does.
	WarmUp bool
}

// A task is what one child does.
type task struct {
	Role  role
	Calls []call // of a producer
	N     int    // schedules to declare, or jobs to wait for
}

// A call is one enqueue that a producer makes.
type call struct {
	Job int
	At  time.Duration // after "go"
	Key busyKey       // only errand has these
}

type role string

const (
	serving        role = "serving"
	servingSlowly  role = "serving slowly"
	servingLogging role = "serving and logging"
	producing      role = "producing"
	waiting        role = "waiting"
	declaring      role = "declaring"
)

// roles set a child up, and return the work that it does at "go".
var roles = map[role]func(*child) (work func()){
	serving: serveJobs, servingSlowly: serveSlowly, servingLogging: serveAndLog,
	producing: produceJobs, waiting: waitForJobs, declaring: declareSchedules,
}

// A child is a trial's part in a child process. The type process describes how it speaks to its parent.
type child struct {
	*trial
	orders orders
	ledger ledger
}

func (c *child) open() library {
	if c.orders.Contender == errandItself {
		return c.openErrand()
	}
	return c.orders.Contender.open(c.trial)
}

func (c *child) openErrand() *errandLibrary {
	e := openErrand(c.trial)
	if c.orders.WarmUp {
		var callers errgroup.Group
		for range riverPoolSize {
			callers.Go(func() error {
				_, err := e.client.Counts(c.ctx)
				return err
			})
		}
		c.must(callers.Wait())
	}
	return e
}

// runIfChild does not return in a child process.
func runIfChild() {
	if os.Getenv(childVariable) == "" {
		return
	}
	if err := runChild(bufio.NewReader(os.Stdin), os.Stdout); err != nil {
		fmt.Fprintf(os.Stderr, "bench: child process %d: %v\n", os.Getpid(), err)
		os.Exit(1)
	}
	os.Exit(0)
}

func runChild(input *bufio.Reader, output io.Writer) error {
	var o orders
	line, err := input.ReadBytes('\n')
	if err = errors.Join(err, json.Unmarshal(line, &o)); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	toldToGo := make(chan struct{})
	go func() {
		defer stop()
		if _, err := input.ReadString('\n'); err == nil {
			close(toldToGo)
			_, _ = io.Copy(io.Discard, input) // any end of the input means stop
		}
	}()

	r := newRunner(options{cpuProfile: o.CPUProfile, memProfile: o.MemProfile}, io.Discard)
	t := &trial{ctx: ctx, runner: r, store: o.Store, url: o.URL, point: o.Point, mix: newMix(o.Point, o.Seed), profiles: &r.profiles}
	err = catch(func() {
		work := roles[o.Task.Role](&child{t, o, openLedger(t, o.Ledger, o.Jobs)})
		fmt.Fprintln(output, "ready")
		receive(t, toldToGo)
		defer t.profiles.start(t)()
		work()
		fmt.Fprintln(output, "done")
		<-ctx.Done()
	})
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = nil // the parent gave up, and knows why
	}
	return errors.Join(err, t.close(), r.profiles.write())
}

func serveJobs(c *child) (work func()) {
	return c.open().newServer(defaultWorkers, c.ledger.recordAttempt)
}

// produceJobs makes each call at its time, even if earlier ones have not returned.
func produceJobs(c *child) (work func()) {
	lib := c.open()
	enqueue := func(call call) error {
		if call.Key == "" {
			return lib.enqueue(c.ctx, call.Job)
		}
		e := lib.(*errandLibrary)
		_, err := e.client.Enqueue(c.ctx, e.request(call.Job).With(call.Key.option()))
		return err
	}
	return func() {
		var callers errgroup.Group
		start := time.Now()
		for _, call := range c.orders.Task.Calls {
			callers.Go(func() error {
				select {
				case <-time.After(time.Until(start.Add(call.At))):
				case <-c.ctx.Done():
					return c.ctx.Err()
				}
				job := &c.ledger.jobs[call.Job]
				job.called.mark()
				defer job.returned.mark()
				return enqueue(call)
			})
		}
		c.must(callers.Wait())
	}
}
