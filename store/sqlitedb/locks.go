package sqlitedb

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// SQLite's write lock has no queue, so a writer that waits for it tries every
// retryWait. One that has written without a break for longestRun leaves a gap for them.
const (
	retryWait  = time.Millisecond
	gap        = 4 * time.Millisecond
	longestRun = 250 * time.Millisecond
)

// mentions tells errors apart by SQLite's own words, which every driver
// passes on, while their codes are in types that this package cannot import.
func mentions(err error, phrases ...string) bool {
	return err != nil && slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(err.Error(), p) })
}

func locked(err error) bool {
	return mentions(err, "database is locked", "table is locked", "schema is locked", "locking protocol")
}

func full(err error) bool     { return mentions(err, "disk is full") }
func readOnly(err error) bool { return mentions(err, "readonly database") }
func failedIO(err error) bool { return mentions(err, "disk I/O error") }

// whileLocked repeats try until it finds the database unlocked.
func (d *database) whileLocked(ctx context.Context, try func() error) error {
	if err := d.usable(ctx); err != nil {
		return err
	}
	for {
		if err := try(); !locked(err) {
			return err
		}
		time.Sleep(rand.N(retryWait))
		if err := d.usable(ctx); err != nil {
			return fmt.Errorf("waiting for another connection's transaction to end: %w", err)
		}
	}
}

func (d *database) lockWrites(ctx context.Context) error {
	select {
	case d.writeLock <- struct{}{}:
		return nil
	case <-d.closed.Done():
		return errClosed
	case <-ctx.Done():
		return fmt.Errorf("waiting for another transaction of this process to end: %w", ctx.Err())
	}
}

func (d *database) unlockWrites() { <-d.writeLock }

// pace spaces the store's writes so that other writers get in. Apart from
// makeWay, it belongs to whoever holds writeLock.
type pace struct {
	runStart, lastWrite time.Time
	guests              atomic.Int32
}

func (p *pace) makeWay() (done func()) {
	p.guests.Add(1)
	return func() { p.guests.Add(-1) }
}

// stepAside comes before each try for SQLite's lock.
func (p *pace) stepAside() {
	for p.guests.Load() > 0 && time.Since(p.lastWrite) < gap {
		time.Sleep(retryWait / 4)
	}
	if idle := time.Since(p.lastWrite); idle >= gap || time.Since(p.runStart) > longestRun {
		time.Sleep(gap - idle)
		p.runStart = time.Now()
	}
}

func (p *pace) wrote() { p.lastWrite = time.Now() }
