package errand

import (
	"context"
	"fmt"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/search"
	"github.com/errand/errand/store"
)

// Wait returns a job once it has ended, whichever process runs it. Unless the
// job succeeded, it comes with a [*JobError]. For a duplicate it waits for the
// original. Once it has found the job, Wait rides out a store outage until ctx ends.
//
// While a client waits for over 64 jobs, it may take 10 s to notice that one was
// deleted, or was completed in a long transaction.
func (c *Client) Wait(ctx context.Context, id ID) (*Job, error) {
	j, err := search.Get(ctx, c.engine.DB, store.ID(id), true)
	if err == nil && !j.State.Ended() {
		j, err = c.awaitEnd(ctx, j)
	}
	switch {
	case err != nil:
		return nil, err
	case j.DuplicateOf != store.ID{}:
		return c.Wait(ctx, ID(j.DuplicateOf))
	}
	shown := newJob(j)
	return shown, shown.failure()
}

func (c *Client) awaitEnd(ctx context.Context, j *job.Job) (*job.Job, error) {
	if c.engine.InTx() {
		return nil, refusal.State("job %s cannot end while this transaction waits for it; commit first", ID(j.ID))
	}
	ended, err := c.waiter.Wait(ctx, j.ID)
	if err != nil && ctx.Err() != nil {
		was := string(stateOf(j.State))
		if what := waitingFor(j); what != "" {
			was += ", waiting for " + what
		}
		err = fmt.Errorf("errand: job %s has not ended; when the wait began it was %s: %w", ID(j.ID), was, err)
	}
	return ended, err
}
