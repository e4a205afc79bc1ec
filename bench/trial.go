package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
)

// A scope collects cleanups and ends at the first failure, as a test does. Its
// methods are for the goroutine that runs the measure.
type scope struct{ cleanups []func() }

type failure struct{ cause error }

// A missingProgramError says what to install.
type missingProgramError struct{ error }

func (*scope) Helper()                          {}
func (s *scope) Cleanup(f func())               { s.cleanups = append(s.cleanups, f) }
func (s *scope) Fatalf(format string, a ...any) { s.must(fmt.Errorf(format, a...)) }
func (s *scope) Skipf(format string, a ...any)  { s.must(missingProgramError{fmt.Errorf(format, a...)}) }

func (*scope) must(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func (s *scope) close() (err error) {
	for _, cleanup := range slices.Backward(s.cleanups) {
		err = errors.Join(err, catch(cleanup))
	}
	return err
}

// catch returns the failure that ended f, if one did.
func catch(f func()) (err error) {
	defer func() {
		switch thrown := recover().(type) {
		case nil:
		case failure:
			err = thrown.cause
		default:
			panic(thrown)
		}
	}()
	f()
	return nil
}

// A trial is one run of one measure.
type trial struct {
	scope
	ctx       context.Context
	abort     context.CancelCauseFunc // ends ctx, from any goroutine
	runner    *runner
	store     backend
	url       string // of the store, once there is one
	point     point
	mix       mix
	profiles  *profiles
	wall, cpu time.Duration // of the timed part
	steps     []step
	redis     *redis.Client
}

func (t *trial) run(m measure) (figure float64, err error) {
	err = catch(func() { figure = m(t) })
	return figure, errors.Join(err, t.close())
}

// count and duration apply -scale.
func (t *trial) count(n int) int { return scaled(n, t.runner.scale) }

func (t *trial) duration(d time.Duration) time.Duration { return scaled(d, t.runner.scale) }

func scaled[N int | time.Duration](n N, factor float64) N { return max(1, N(float64(n)*factor)) }

// timed runs the part that counts, which is also the part that is profiled.
func (t *trial) timed(work func()) time.Duration {
	runtime.GC() // nobody pays for an earlier run's garbage
	defer t.profiles.start(t)()
	cpu, start := t.processCPU(), time.Now()
	work()
	t.wall, t.cpu = time.Since(start), t.processCPU()-cpu
	return t.wall
}

// rate times work on n items, and returns how many that makes a second.
func (t *trial) rate(n int, work func()) float64 { return float64(n) / t.timed(work).Seconds() }

func (t *trial) processCPU() time.Duration {
	var usage syscall.Rusage
	t.must(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// background runs a service until the trial ends.
func (t *trial) background(run func(context.Context) error) {
	ctx, stop := context.WithCancel(t.ctx)
	done := make(chan error, 1)
	go func() { done <- run(ctx) }()
	t.Cleanup(func() {
		stop()
		t.must(<-done)
	})
}

func (t *trial) sleep(d time.Duration) { receive(t, time.After(d)) }

// until polls each millisecond.
func (t *trial) until(done func() bool) {
	for !done() {
		t.sleep(time.Millisecond)
	}
}

func receive[T any](t *trial, from <-chan T) (value T) {
	select {
	case value = <-from:
	case <-t.ctx.Done():
		t.must(context.Cause(t.ctx))
	}
	return value
}
