package script

import (
	"context"
	"errors"
	"fmt"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/txn"
)

// Client deploys, inspects and controls the scripts of one store. It is safe for
// concurrent use and needs no closing.
type Client struct {
	jobs     *errand.Client
	db       *txn.DB
	expected string // This is the digest given to IfCurrent.
	actor    string // This is the name given to ActingAs.
}

// NewClient returns a client for the scripts in a job client's store.
func NewClient(jobs *errand.Client) *Client { return &Client{jobs: jobs, db: txn.New(jobs.Store())} }

// ActingAs returns the same client, acting for someone. A schedule that changes
// through its deploys, rollbacks or changes of settings records that name.
func (c *Client) ActingAs(name string) *Client {
	copied := *c
	copied.actor = name
	return &copied
}

// Stop keeps a continuous script stopped on all servers, across deploys and
// restarts. It returns at once; [Client.Get] shows when the processes are gone.
// For any other script it pauses the schedule.
func (c *Client) Stop(ctx context.Context, ref Ref) error {
	return c.setStopped(ctx, ref, true, c.jobs.PauseSchedule)
}

// Start undoes [Client.Stop].
func (c *Client) Start(ctx context.Context, ref Ref) error {
	return c.setStopped(ctx, ref, false, c.jobs.ResumeSchedule)
}

func (c *Client) setStopped(ctx context.Context, ref Ref, stopped bool, onSchedule func(context.Context, string) error) error {
	ref, err := resolve(c.db.Read(ctx), ref)
	if err != nil {
		return err
	}
	if ref.Type == Continuous {
		return c.change(ctx, ref, func(d *definition) error {
			d.Stopped = stopped
			return nil
		})
	}
	if err = onSchedule(ctx, ref.Kind()); errors.Is(err, errand.ErrNotFound) {
		return refusal.State("%q has no schedule to start or stop; it is run on demand, and a run can be cancelled", ref)
	}
	return err
}

// Delete removes a script with its versions, schedule, history and logs, and
// stops what is running. Its data folders on the servers stay. It refuses a script
// that a live server would only deploy again from its watched folder.
func (c *Client) Delete(ctx context.Context, ref Ref) error {
	ref, err := resolve(c.db.Read(ctx), ref)
	if err != nil {
		return err
	}
	if ref.Type == Declared {
		_, err := deployed(c.db.Read(ctx), ref)
		return err
	}
	err = c.edit(ctx, ref, func(tx *txn.Tx, d *definition) (bool, error) {
		for _, p := range presences(tx) {
			if state, has := p.Watched[ref.key()]; has && state.Problem == "" {
				return false, refusal.State("%q is in the watched folder %s, which would bring it back; remove it there", ref, p.Folder)
			}
		}
		if d.version == 0 {
			return false, nil
		}
		err := c.checkCurrent(ref, d)
		*d = definition{}
		return true, err
	})
	if err != nil || ref.Type == Continuous {
		return err
	}
	err = c.publish(ctx, ref)
	if _, failed := c.owner(ref).DeleteWhere(ctx, errand.Filter{Kinds: []string{ref.Kind()}}); failed != nil {
		err = errors.Join(err, fmt.Errorf("the script is deleted, but not all its runs: %w", failed))
	}
	return err
}
