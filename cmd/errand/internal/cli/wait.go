package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/cmd/errand/internal/exit"
	"github.com/errand/errand/internal/front/jsonview"
	"github.com/errand/errand/internal/front/notation"
	"github.com/errand/errand/internal/front/operator"
)

// waitFlags say whether a command waits for the job that it starts.
type waitFlags struct {
	wait    bool
	timeout time.Duration
}

// addTo gives a command the flags, and --json for what announce prints.
func (w *waitFlags) addTo(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&w.wait, "wait", false, "wait for the job's end, and exit with 0 only if it succeeded")
	return w.addTimeout(withJSON(cmd))
}

func (w *waitFlags) addTimeout(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Func("wait-timeout", "wait for this `DURATION` at most; the job goes on", into(&w.timeout, notation.Duration))
	return cmd
}

// announce prints a new job's ID at once, or with --json the job after any wait.
func (w *waitFlags) announce(ctx context.Context, c *call, id errand.ID) error {
	if !c.JSON {
		c.Printf("%s", id)
	}
	err := c.Flush()
	if err == nil && (w.wait || w.timeout > 0) {
		err = w.await(ctx, c, id)
	}
	if c.JSON {
		return errors.Join(err, printJobJSON(ctx, c, id))
	}
	return err
}

// printJobJSON also prints after an interrupt, since the caller has no other way to learn the ID.
func printJobJSON(ctx context.Context, c *call, id errand.ID) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	job, err := c.client.Job(ctx, id)
	if err != nil {
		c.Notef("Job %s could not be read.", id)
		return err
	}
	c.PrintJSON(jsonview.NewJobWithHistory(job))
	return nil
}

// await returns nil once the job has succeeded. Meanwhile it shows what the job is doing.
func (w *waitFlags) await(ctx context.Context, c *call, id errand.ID) error {
	if w.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, w.timeout, exit.Errorf(exit.Timeout, "job %s has not ended in %s, and goes on", id, w.timeout))
		defer cancel()
	}
	ended := make(chan error, 1)
	go func() {
		_, err := c.client.Wait(ctx, id)
		ended <- err
	}()
	progress := c.StartProgress()
	defer progress.Clear()
	for {
		select {
		case err := <-ended:
			if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
				return context.Cause(ctx)
			}
			return err
		case <-time.After(500 * time.Millisecond):
		}
		if job, err := c.client.Job(ctx, id); err == nil {
			progress.Showf("%s: %s", job.State, remark(job))
		} else if ctx.Err() == nil {
			progress.Showf("still waiting: %v", err)
		}
	}
}

func jobsWaitCommand() *cobra.Command {
	var w waitFlags
	const short = "Wait for a job's end, and exit with 0 only if it succeeded"
	return w.addTimeout(withJSON(jobCommand("wait ID", short, operator.Cancel.Usual, func(ctx context.Context, c *call, id errand.ID) error {
		err := w.await(ctx, c, id)
		if c.JSON && !errors.Is(err, errand.ErrNotFound) {
			return errors.Join(err, printJobJSON(ctx, c, id))
		}
		return err
	})))
}
