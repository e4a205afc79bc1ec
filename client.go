package errand

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/search"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// Client enqueues, inspects and controls the jobs of one store. It is safe for
// concurrent use and needs no closing. Share one: calls that overlap share a write.
type Client struct {
	engine     *lifecycle.Engine
	middleware []EnqueueMiddleware
	enqueue    EnqueueFunc
	waiter     *search.Waiter
	failures   *search.Failures
	actor      txn.Actor
}

// EnqueueFunc stores requests, all or none, and returns an ID for each.
type EnqueueFunc func(ctx context.Context, requests []Request) ([]ID, error)

// EnqueueMiddleware wraps every enqueue of a client. For a batch it gets the
// batch and its members. It must pass on as many requests as it got, in a slice
// of its own if it changes any. The jobs of schedules and alerts, which servers
// make, do not pass through it.
type EnqueueMiddleware func(next EnqueueFunc) EnqueueFunc

// NewClient returns a client on a store. The first middleware is the outermost.
func NewClient(s store.Store, middleware ...EnqueueMiddleware) *Client {
	e := lifecycle.New(s)
	return (&Client{middleware: slices.Clone(middleware), waiter: &search.Waiter{DB: e.DB}, failures: new(search.Failures)}).on(e)
}

// on returns a copy of c that works through e.
func (c *Client) on(e *lifecycle.Engine) *Client {
	copied := *c
	copied.engine = e
	copied.enqueue = copied.store
	for _, wrap := range slices.Backward(c.middleware) {
		copied.enqueue = wrap(copied.enqueue)
	}
	return &copied
}

// In returns the same client inside a transaction of the caller's, which a
// store's Tx function wraps. What it enqueues exists only if the transaction commits.
//
// On PostgreSQL an enqueue then locks nothing, unless it has [InBatch] or
// [ReportDuplicate]. Keys and parents are looked at after the commit. A job that
// lacks a parent then ends Skipped, and the ID of one that turns out to be a
// duplicate stands for the original in every call.
func (c *Client) In(tx store.CallerTx) *Client { return c.on(c.engine.In(tx)) }

// ActingAs returns the same client, acting for someone. Jobs' histories, schedules and
// queues record that name with the changes that it makes.
func (c *Client) ActingAs(name string) *Client {
	copied := *c
	copied.actor.Name = name
	return &copied
}

// Store returns the store that the client works on.
func (c *Client) Store() store.Store { return c.engine.Store }

// Enqueue stores a job. Once it returns nil the job is durable and will run.
//
// If the store's reply is lost and errand cannot find out what happened, the
// error matches [ErrOutcomeUnknown]; after any other error nothing was stored.
func (c *Client) Enqueue(ctx context.Context, r Request) (ID, error) {
	ids, err := c.EnqueueMany(ctx, []Request{r})
	if err != nil {
		return ID{}, err
	}
	return ids[0], nil
}

// EnqueueMany stores up to 1,000,000 jobs, all or none, and returns their IDs in order.
func (c *Client) EnqueueMany(ctx context.Context, requests []Request) ([]ID, error) {
	// Middleware may wrap the arguments, so they are checked before it.
	for i := range requests {
		if err := requests[i].checkArgs(); err != nil {
			return nil, blame(err, requests, i)
		}
	}
	ids, err := c.enqueue(ctx, requests)
	if err == nil && len(ids) != len(requests) {
		return nil, fmt.Errorf("errand: enqueue middleware returned %d IDs for %d requests", len(ids), len(requests))
	}
	return ids, err
}

// spareDrafts saves most of what an enqueue would allocate, since a Job is large. Only
// store uses it, and the engine keeps no draft of a call that has succeeded.
var spareDrafts = sync.Pool{New: func() any { return new(job.Job) }}

func (c *Client) store(ctx context.Context, requests []Request) ([]ID, error) {
	if len(requests) > 1_000_000 {
		return nil, refusal.Invalid("%d jobs are in one call; the limit is 1,000,000", len(requests))
	}
	drafts := make([]*job.Job, len(requests))
	var duplicates map[int]*bool
	for i := range requests {
		d, err := requests[i].draft(onJob, spareDrafts.Get().(*job.Job))
		if err != nil {
			return nil, blame(err, requests, i)
		}
		d.ID = store.ID(requests[i].id)
		if requests[i].id.IsZero() {
			d.ID = job.NewID()
		}
		drafts[i] = d.Job
		if d.duplicate != nil {
			if duplicates == nil {
				duplicates = map[int]*bool{}
			}
			duplicates[i] = d.duplicate
		}
	}
	stored, err := c.engine.Enqueue(ctx, drafts)
	if err != nil {
		return nil, err
	}
	ids := make([]ID, len(stored))
	for i, id := range stored {
		ids[i] = ID(id)
	}
	for i, duplicate := range duplicates {
		*duplicate = stored[i] != drafts[i].ID
	}
	for _, d := range drafts {
		*d = job.Job{}
		spareDrafts.Put(d)
	}
	return ids, nil
}

// blame adds to an error which request of a call it is about.
func blame(err error, requests []Request, i int) error {
	switch {
	case requests[0].isBatch:
		return fmt.Errorf("%w (in the batch %s)", err, requests[0].Kind())
	case len(requests) > 1:
		return fmt.Errorf("%w (request %d of %d)", err, i+1, len(requests))
	}
	return err
}

// RequestByName returns a request for a kind that is known only by name, with the
// defaults that a server published for it. The error matches [ErrNotFound] if
// none ever has. Empty arguments are JSON's null.
//
// Unless the kind is [Lenient], arguments that do not fit its type are refused. The
// call that is given the request also refuses none at all, where the type has fields.
func (c *Client) RequestByName(ctx context.Context, kind string, args json.RawMessage, opts ...Option) (Request, error) {
	if err := refusal.CheckName("the kind's name", kind); err != nil {
		return Request{}, err
	}
	spec, err := cluster.Kind(ctx, c.engine.DB, kind)
	if err != nil {
		return Request{}, err
	}
	r := Request{kind: &spec, untyped: true}.WithArgs(args).With(opts...)
	if len(args) == 0 { // they may be yet to come, from WithArgs
		return r, r.err
	}
	return r, cmp.Or(r.err, r.checkArgs())
}
