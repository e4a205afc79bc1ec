package errand

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/errand/errand/internal/base/payload"
	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/search"
	"github.com/errand/errand/store"
)

// IfUnchanged returns the same client, for an action on the job, queue or schedule
// that had this Version when it was read. If it has changed since, the action is
// refused with an error that matches [ErrState] and says what happened. So a decision
// is not carried out on news that is out of date, or carried out twice.
//
// A job's version changes with each entry of its history, but a cancel still holds for
// one that has not ended in between. A queue's changes when it is paused or resumed,
// and a schedule's also when it is set or triggered. An empty version matches none.
func (c *Client) IfUnchanged(version string) *Client {
	copied := *c
	copied.actor.Saw = cmp.Or(version, "none")
	return &copied
}

// Cancel ends an unfinished job, or a batch with all its members. A running job
// has its context cancelled, on whichever server it runs, and is Cancelled once
// its handler returns an error. For a job that has ended in another way, the
// error matches [ErrState].
func (c *Client) Cancel(ctx context.Context, id ID) error {
	_, err := c.engine.Act(ctx, lifecycle.Cancel, store.ID(id), c.actor)
	return err
}

// Requeue sends a Failed or Cancelled job through its stages again, with a fresh
// count of retries, and brings back the children that it skipped. For a batch it
// does so for the failed and cancelled members. Of a Succeeded job it makes a
// linked copy. It returns the ID of the job that will run.
func (c *Client) Requeue(ctx context.Context, id ID) (ID, error) {
	run, err := c.engine.Act(ctx, lifecycle.Requeue, store.ID(id), c.actor)
	if err != nil {
		return ID{}, err
	}
	return ID(run), nil
}

// RequeueWith enqueues a linked copy of a Failed, Cancelled or Succeeded job with other
// arguments, and returns its ID. The job itself stays as it is, and so do its batch and its
// children. The arguments are checked as by [Client.RequestByName].
//
// They may be edited from [Job.MaskedArgs]: a mask that is left in its place keeps the
// secret. A mask elsewhere, or in a list whose length or whose item has changed, is refused.
func (c *Client) RequeueWith(ctx context.Context, id ID, args json.RawMessage) (ID, error) {
	j, err := search.Get(ctx, c.engine.DB, store.ID(id), true)
	if err != nil {
		return ID{}, err
	}
	kind, err := cluster.Kind(ctx, c.engine.DB, j.Kind)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return ID{}, err
	}
	kind.Name = j.Kind
	r := Request{kind: &kind, untyped: !j.LenientArgs}.WithArgs(args)
	if err := cmp.Or(r.err, refusal.CheckPayload("the arguments", r.args)); err != nil {
		return ID{}, err
	}
	if r.args, err = payload.Unmask(r.args, j.Args, j.Secrets); err != nil {
		return ID{}, refusal.Invalid("%w", err)
	}
	if err := cmp.Or(refusal.CheckPayload("the arguments", r.args), r.checkArgs()); err != nil {
		return ID{}, err
	}
	run, err := c.engine.RequeueWith(ctx, j.ID, r.args, j.Secrets, c.actor)
	if err != nil {
		return ID{}, err
	}
	return ID(run), nil
}

// RunNow ends the wait of a Scheduled or Retrying job.
func (c *Client) RunNow(ctx context.Context, id ID) error {
	_, err := c.engine.Act(ctx, lifecycle.RunNow, store.ID(id), c.actor)
	return err
}

// Reschedule has a Scheduled, Throttled, Enqueued or Retrying job go on at another
// time. One in the past means now.
func (c *Client) Reschedule(ctx context.Context, id ID, at time.Time) error {
	if at.IsZero() {
		return refusal.Invalid("the job's new time is the zero time")
	}
	stored, err := storeTime(at)
	if err != nil {
		return refusal.Invalid("%w", err)
	}
	return c.engine.Reschedule(ctx, store.ID(id), stored, c.actor)
}

// GiveUp lets a batch go on without a member that has failed, was cancelled or still
// waits. The member is Skipped for good, so the batch can succeed and what waits for
// that can run. For a batch that has ended, it gives up on all the failed and cancelled
// members, also those that have been deleted.
func (c *Client) GiveUp(ctx context.Context, id ID) error {
	_, err := c.engine.Act(ctx, lifecycle.GiveUp, store.ID(id), c.actor)
	return err
}

// Delete cancels a job and erases it with its log, steps, result and keys; a
// batch goes with its members. A running job is hidden at once and erased when
// its handler returns.
func (c *Client) Delete(ctx context.Context, id ID) error {
	_, err := c.engine.Act(ctx, lifecycle.Delete, store.ID(id), c.actor)
	return err
}

// CancelWhere cancels the jobs that match f, and returns how many, also with an
// error. It refuses a filter that selects nothing in particular.
func (c *Client) CancelWhere(ctx context.Context, f Filter) (int, error) {
	return c.actWhere(ctx, lifecycle.Cancel, f, Awaiting, Scheduled, Throttled, Enqueued, Running, Retrying)
}

// RequeueWhere is [Client.CancelWhere] for [Client.Requeue]. It copies Succeeded
// jobs only if f names that state, or their IDs.
func (c *Client) RequeueWhere(ctx context.Context, f Filter) (int, error) {
	if len(f.IDs) > 0 || slices.Contains(f.States, Succeeded) {
		return c.actWhere(ctx, lifecycle.Requeue, f, Failed, Cancelled, Succeeded)
	}
	return c.actWhere(ctx, lifecycle.Requeue, f, Failed, Cancelled)
}

// RunNowWhere is [Client.CancelWhere] for [Client.RunNow].
func (c *Client) RunNowWhere(ctx context.Context, f Filter) (int, error) {
	return c.actWhere(ctx, lifecycle.RunNow, f, Scheduled, Retrying)
}

// DeleteWhere is [Client.CancelWhere] for [Client.Delete].
func (c *Client) DeleteWhere(ctx context.Context, f Filter) (int, error) {
	return c.actWhere(ctx, lifecycle.Delete, f, States()...)
}

func (c *Client) actWhere(ctx context.Context, action lifecycle.Action, f Filter, states ...State) (int, error) {
	s, err := f.search()
	if err != nil {
		return 0, err
	}
	if len(s.IDs)+len(s.States)+len(s.Kinds)+len(s.Queues)+len(s.Labels)+len(s.Text)+len(s.Group) == 0 && s.Since+s.Until == 0 && f.ChildOf.IsZero() {
		return 0, refusal.Invalid("the filter is empty and would select every job; name their states to mean that")
	}
	if c.actor.Saw != "" {
		return 0, refusal.Invalid("a version is that of one job; for many, set the filter's AsOf")
	}
	if len(f.States) > 0 {
		states = slices.DeleteFunc(states, func(state State) bool { return !slices.Contains(f.States, state) })
	}
	f.States = states
	if len(states) == 0 {
		return 0, nil
	}
	s, _ = f.search() // checked above
	if action == lifecycle.Requeue && !f.ChildOf.IsZero() && s.Until == 0 {
		// Copies are children too, and come last: the walk must not copy those again.
		if s.Until, err = c.engine.Now(ctx); err != nil {
			return 0, err
		}
	}
	if err := search.FollowDuplicates(ctx, c.engine.DB, &s); err != nil {
		return 0, err
	}
	return search.ActWhere(ctx, c.engine, action, s, c.actor)
}

// PauseQueue stops all servers from starting the queue's jobs, within a quarter of
// a second. Running jobs go on, and new ones are still taken in.
func (c *Client) PauseQueue(ctx context.Context, queue string) error {
	return cluster.PauseQueue(ctx, c.engine.DB, queue, true, c.actor)
}

// ResumeQueue undoes [Client.PauseQueue].
func (c *Client) ResumeQueue(ctx context.Context, queue string) error {
	return cluster.PauseQueue(ctx, c.engine.DB, queue, false, c.actor)
}
