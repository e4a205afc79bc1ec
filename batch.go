package errand

import (
	"context"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/refusal"
)

// Batch is a graph of jobs under construction. It is not safe for concurrent use.
//
// Once stored, a batch is a job with no handler, whose kind is its name. Its ID
// works in [After], [Client.Wait], [Client.Cancel] and [Client.Requeue]. It ends
// after its last member: Failed if one failed, else Cancelled if one was, Skipped
// if all were, and otherwise Succeeded.
type Batch struct {
	self    Request
	members []Request
	nested  []*Batch
}

// NewBatch returns an empty batch. Of the options, it takes those about times,
// parents, [IdempotencyKey], [InBatch], [Queue], [Tags], [Header], [Keep] and
// alerts. They are the batch's own: members inherit none, but none starts before
// the batch's time and parents allow.
func NewBatch(name string, opts ...Option) *Batch {
	self := Request{
		kind: &job.Kind{Name: name}, args: []byte("null"), err: refusal.CheckName("the batch's name", name),
		id: ID(job.NewID()), isBatch: true,
	}
	return &Batch{self: self.With(opts...)}
}

// ID returns the ID that the batch will have.
func (b *Batch) ID() ID { return b.self.id }

// Add adds a member and returns the ID that it will have, for others to wait for.
func (b *Batch) Add(r Request) ID {
	r.id, r.batch = ID(job.NewID()), b.ID()
	b.members = append(b.members, r)
	return r.id
}

// AddBatch adds another batch as a member, and returns its ID.
func (b *Batch) AddBatch(nested *Batch) ID {
	b.nested = append(b.nested, nested)
	return nested.ID()
}

// EnqueueBatch stores a batch with all its members, or nothing. If its
// [IdempotencyKey] is known, it stores nothing and returns the first batch's ID.
// To add to a stored batch, use [InBatch].
func (c *Client) EnqueueBatch(ctx context.Context, b *Batch) (ID, error) {
	requests, err := b.appendTo(nil, ID{}, map[*Batch]bool{})
	if err != nil {
		return ID{}, err
	}
	ids, err := c.EnqueueMany(ctx, requests)
	if err != nil {
		return ID{}, err
	}
	return ids[0], nil
}

func (b *Batch) appendTo(requests []Request, outer ID, seen map[*Batch]bool) (_ []Request, err error) {
	if seen[b] {
		return nil, refusal.Invalid("batch %s is added twice, or to itself: it is a cycle", b.self.Kind())
	}
	seen[b] = true
	self := b.self
	self.batch = outer
	requests = append(append(requests, self), b.members...)
	for _, nested := range b.nested {
		if requests, err = nested.appendTo(requests, b.ID(), seen); err != nil {
			return nil, err
		}
	}
	return requests, nil
}
