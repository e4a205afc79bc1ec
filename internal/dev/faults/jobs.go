//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/worker"
)

// class is which of errand's features a job uses.
type class uint8

const (
	plain class = iota
	delayed
	failing
	limited
	ordered
	rated
	unique
	idempotent
	atMostOnce
	sole // A sole job is AtMostOnce and has a Limit of one.
	member
	batch
	recurring
	newKind
	classes
)

func (c class) String() string {
	return [classes]string{
		"plain", "delayed", "failing", "limited", "ordered", "rated", "unique", "idempotent", "at most once", "sole",
		"batch member", "batch", "recurring", "of a new kind",
	}[c]
}

func (c class) startsOnce() bool { return c == atMostOnce || c == sole }

const (
	maxAttempts  = 3
	limitSlots   = 3
	rateStarts   = 10
	rateWindow   = time.Second
	tickEvery    = time.Second
	scheduleName = "tick"
	kindPrefix   = "work-"
	// serialHeader names a job even if it never runs.
	serialHeader = "serial"
)

// plan is a job's arguments, from which its options and its behaviour follow.
type plan struct {
	Serial serial        `json:",omitzero"`
	Class  class         `json:",omitzero"`
	Key    int           `json:",omitzero"` // Key picks the Limit or Unique key, or the release that added the kind.
	Delay  time.Duration `json:",omitzero"`
	Takes  time.Duration `json:",omitzero"`
	Fails  int           `json:",omitzero"` // This many attempts fail.
	After  serial        `json:",omitzero"`
	// If Sticks is set, the job's first run in the rig's first process waits for its context to end, and then succeeds.
	Sticks bool `json:",omitzero"`
}

var work = kindOf(0)

// kindOf returns the kind that a release adds.
func kindOf(release int) *errand.Kind[plan] {
	return errand.Define[plan](fmt.Sprint(kindPrefix, release),
		errand.Retries(maxAttempts-1), errand.Backoff(50*time.Millisecond, 200*time.Millisecond))
}

func (s serial) String() string { return strconv.FormatInt(int64(s), 10) }

func (s serial) header() errand.Option { return errand.Header(serialHeader, s.String()) }

func (p plan) request() errand.Request {
	kind, key := work, fmt.Sprint(p.Class, p.Key)
	var option errand.Option
	switch p.Class {
	case delayed:
		option = errand.Delay(p.Delay)
	case limited:
		option = errand.Limit(key, limitSlots)
	case ordered:
		option = errand.LimitInOrder(key, 1)
	case rated:
		option = errand.Rate(key, rateStarts, rateWindow)
	case unique:
		option = errand.Unique(key)
	case idempotent:
		option = errand.IdempotencyKey(p.Serial.String())
	case atMostOnce:
		option = errand.AtMostOnce()
	case sole:
		return kind.With(p, p.Serial.header(), errand.AtMostOnce(), errand.Limit(key, 1))
	case newKind:
		kind = kindOf(p.Key)
	}
	return kind.With(p, p.Serial.header(), option)
}

// tries is how often a producer makes the job's call, whatever comes of it.
func (p plan) tries() int {
	if p.Class == idempotent {
		return 2
	}
	return 1
}

// resultOf is what the run of a claim leaves as the job's result.
func resultOf(claim int) string { return strconv.Itoa(claim) }

var errPlanned = errors.New("it was planned to fail")

// handler runs the jobs of every kind in one process.
type handler struct {
	ledger *ledger
	first  bool // This is the first process that the rig started.
	stuck  sync.Map
}

func (h *handler) sticks(p plan) bool {
	if !p.Sticks || !h.first {
		return false
	}
	_, again := h.stuck.LoadOrStore(p.Serial, true)
	return !again
}

func (h *handler) handle(ctx context.Context, p plan) error {
	attempt, claim := errand.Current(ctx), worker.From(ctx).Job
	if p.Class == recurring {
		p.Serial = serial(attempt.Tick.UnixMicro())
	}
	h.ledger.add(entry{Start: &start{p.Serial, attempt.ID, claim.Owner, claim.Claims, attempt.Attempt}})
	how, err := succeeded, errand.SetResult(ctx, claim.Claims)
	if p.Takes > time.Second {
		errand.Logger(ctx).Info("this takes a while") // Logging rewrites the running job.
	}
	switch {
	case h.sticks(p):
		<-ctx.Done()
	case p.Takes > 0 && !wake.Sleep(ctx, p.Takes):
		how, err = interrupted, context.Cause(ctx)
	case attempt.Attempt <= p.Fails:
		how, err = failed, errPlanned
	}
	h.ledger.add(entry{End: &end{p.Serial, claim.Claims, how}})
	return err
}
