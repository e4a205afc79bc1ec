package errand

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"

	"github.com/errand/errand/internal/base/payload"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/schedule"
	"github.com/errand/errand/store"
)

// Request is a job that has not been enqueued. [Kind.With] and [Client.RequestByName]
// make one. It never changes, and each time it is enqueued makes a new job.
type Request struct {
	kind    *job.Kind
	args    []byte
	untyped bool // the arguments came as JSON, so the compiler has not checked them
	opts    []Option
	err     error

	// A request that was read from a schedule has all its settings in kind, and that
	// schedule says which are its own.
	schedule *schedule.Definition

	// A batch gives its members their IDs ahead, and is a request itself.
	id, batch ID
	isBatch   bool
}

// Kind returns the name of the request's kind.
func (r Request) Kind() string {
	if r.kind == nil {
		return ""
	}
	return r.kind.Name
}

// Queue returns the queue that the request's job goes to.
func (r Request) Queue() string {
	if r.kind == nil {
		return ""
	}
	for _, o := range slices.Backward(r.opts) {
		if o.name == "Queue" {
			d := draft{Job: new(job.Job)}
			o.set(&d)
			return d.Queue
		}
	}
	return cmp.Or(r.kind.Queue, job.DefaultQueue)
}

// Args returns the request's arguments.
func (r Request) Args() json.RawMessage { return slices.Clone(r.args) }

// With returns r with more options, which win over those that it has.
func (r Request) With(opts ...Option) Request {
	if len(opts) > 0 {
		r.opts = slices.Concat(r.opts, opts)
	}
	return r
}

// WithArgs returns r with other arguments, for middleware that wraps them.
func (r Request) WithArgs(args json.RawMessage) Request {
	var err error
	if r.args, err = payload.Encode(args); err != nil && r.err == nil {
		r.err = refusal.Invalid("the arguments of %s are not JSON: %w", r.Kind(), err)
	}
	return r
}

// checkArgs refuses, at the call, untyped arguments that the handler would refuse,
// or that were forgotten.
func (r *Request) checkArgs() error {
	if !r.untyped || r.err != nil || r.kind.Lenient || r.has("Lenient") {
		return nil
	}
	if err := refusal.CheckPayload("the arguments", r.args); err != nil {
		return err
	}
	if r.kind.Shape.NeedsValue() && string(bytes.TrimSpace(r.args)) == "null" {
		return refusal.Invalid("%s takes arguments, and none were given; to leave them all unset, give %s", r.Kind(), r.kind.Shape.Zero())
	}
	if err := r.kind.Shape.Check(r.args); err != nil {
		return refusal.Invalid("the arguments do not fit %s: %w", r.Kind(), err)
	}
	return nil
}

func (r *Request) has(option string) bool {
	return slices.ContainsFunc(r.opts, func(o Option) bool { return o.name == option })
}

// A draft is a job under construction, with what options set beside it.
type draft struct {
	*job.Job
	retriesLiftOnce bool
	duplicate       *bool
}

func (d *draft) apply(opts []Option, use scope) error {
	var limit, rate string // the keys that opts have set
	for _, o := range opts {
		switch {
		case o.set == nil:
		case o.scope&use == 0:
			return refusal.Invalid("%s: the option %s is not for %s", d.Kind, o.name, use)
		case o.err != nil:
			return refusal.Invalid("%s: the option %s: %s", d.Kind, o.name, refusal.Message(o.err))
		default:
			o.set(d)
		}
		key, now := &limit, d.LimitKey
		if o.name == "Rate" {
			key, now = &rate, d.RateKey
		} else if o.name != "Limit" && o.name != "LimitInOrder" {
			continue
		}
		if *key != "" && *key != now {
			return refusal.Invalid("%s: the option %s has the keys %q and %q; a job has one limit and one rate", d.Kind, o.name, *key, now)
		}
		*key = now
	}
	headers := 0
	for _, h := range d.Headers {
		headers += len(h.Name) + len(h.Value)
	}
	switch {
	case len(d.Labels) > job.MaxTags:
		return refusal.Invalid("%s has %d tags; the limit is %d", d.Kind, len(d.Labels), job.MaxTags)
	case headers > job.MaxHeaders:
		return refusal.Invalid("%s has %d bytes of headers; the limit is 64 KiB", d.Kind, headers)
	}
	return nil
}

// draft checks the request and builds its job, which has no ID yet, in a zero Job.
func (r *Request) draft(use scope, room *job.Job) (d draft, err error) {
	if r.err != nil {
		return d, r.err
	}
	if r.kind == nil {
		return d, refusal.Invalid("the request is empty; make one with a kind's With")
	}
	if err := refusal.CheckPayload("the arguments", r.args); err != nil {
		return d, err
	}
	d.Job = r.kind.DraftIn(room)
	d.Args, d.IsBatch = r.args, r.isBatch
	if len(r.opts) > 0 {
		if d, err = d.with(r.opts, use); err != nil {
			return d, err
		}
		d.AtMostOnce = r.kind.AtMostOnceWith(d.Attempts) || r.has("AtMostOnce")
		if d.HasKeys() {
			d.Aliases = r.kind.Aliases
		}
	}
	if !r.batch.IsZero() {
		if d.Joins {
			return d, refusal.Invalid("%s has the option InBatch and was added to a batch too", d.Kind)
		}
		d.Batch = store.ID(r.batch)
	}
	if d.Batch != (store.ID{}) && (d.UniqueKey != "" || d.DebounceKey != "") {
		return d, refusal.Invalid("%s: a member of a batch cannot be Unique or Debounce, since another job could stand in for it", d.Kind)
	}
	return d, nil
}

func (d draft) with(opts []Option, use scope) (draft, error) {
	if d.IsBatch {
		use = onBatch
	}
	if err := d.apply(opts, use); err != nil {
		return d, err
	}
	if d.DebounceKey != "" && (d.UniqueKey != "" || d.NotBefore != 0 || len(d.Parents) > 0) {
		return d, refusal.Invalid("%s: Debounce does not go with Unique, At or a parent", d.Kind)
	}
	return d, d.checkParents()
}

// checkParents drops parents that are named twice.
func (d *draft) checkParents() error {
	if len(d.Parents) < 2 {
		return nil
	}
	var conflict error
	seen := make(map[store.ID]job.Condition, len(d.Parents))
	d.Parents = slices.DeleteFunc(d.Parents, func(p job.Parent) bool {
		when, twice := seen[p.ID]
		seen[p.ID] = p.When
		if twice && when != p.When {
			conflict = refusal.Invalid("%s names its parent %s under two conditions", d.Kind, ID(p.ID))
		}
		return twice
	})
	if len(d.Parents) > job.MaxParents {
		return refusal.Invalid("%s has %d parents; the limit is 10,000, so put them in a batch and wait for that", d.Kind, len(d.Parents))
	}
	return conflict
}
