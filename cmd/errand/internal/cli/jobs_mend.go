package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/notation"
)

func jobsRescheduleCommand() *cobra.Command {
	return withIfVersion(&cobra.Command{
		Use:   "reschedule ID TIME",
		Short: "Have a waiting job go on at another time",
		Example: `  errand jobs reschedule 019b7f3e-5c1a-7d42-9a31-6f0c2b8e4d17 "2030-01-31 08:00"
  errand jobs reschedule 019b7f3e-5c1a-7d42-9a31-6f0c2b8e4d17 2h   # from now`,
		Args:              takes(2, 2),
		ValidArgsFunction: latestJobs(errand.Scheduled, errand.Throttled, errand.Enqueued, errand.Retrying).at(0),
		RunE: onJob(func(ctx context.Context, c *call, id errand.ID) error {
			now, err := c.now(ctx)
			if err != nil {
				return err
			}
			at, err := notation.Future(c.args[1], now, time.Local)
			if err != nil {
				return usagef("%.60q: %w", c.args[1], err)
			}
			if err := c.client.Reschedule(ctx, id, at); err != nil {
				return err
			}
			c.printf("moved %s to %s", id, localTime(at))
			return nil
		}),
	})
}

func jobsGiveUpCommand() *cobra.Command {
	const short = "Let a batch go on without a member"
	return withIfVersion(&cobra.Command{
		Use:   "give-up ID",
		Short: short,
		Long: fmt.Sprintf(`%s.

The member is skipped for good, so the batch can succeed. With the ID of a batch
that has ended, all its failed and cancelled members are, also deleted ones.`, short),
		Args:              takes(1, 1),
		ValidArgsFunction: latestJobs(errand.Failed, errand.Cancelled, errand.Retrying).at(0),
		RunE: onJob(func(ctx context.Context, c *call, id errand.ID) error {
			if err := c.client.GiveUp(ctx, id); err != nil {
				return err
			}
			c.printf("gave up on %s", id)
			return nil
		}),
	})
}

func jobsRequeueWithCommand() *cobra.Command {
	cmd := withIfVersion(&cobra.Command{
		Use:   "requeue-with ID ARGS_JSON",
		Short: "Run a linked copy of an ended job with other arguments, and print its ID",
		Long: `Run a linked copy of an ended job with other arguments, and print its ID.

The job itself stays as it is. A secret's "********" that is left in its place
keeps the secret. Give - as ARGS_JSON to read the arguments from standard input.`,
		Example:           `  errand jobs requeue-with 019b7f3e-5c1a-7d42-9a31-6f0c2b8e4d17 '{"UserID": 43, "Key": "********"}'`,
		Args:              takes(2, 2),
		ValidArgsFunction: latestJobs(errand.Failed, errand.Cancelled).at(0),
	})
	w := newWaitFlags(withJSON(cmd))
	cmd.RunE = onJob(func(ctx context.Context, c *call, id errand.ID) error {
		args, err := readArguments(ctx, cmd, c.args[1:])
		if err != nil {
			return err
		}
		run, err := c.client.RequeueWith(ctx, id, args)
		if err != nil {
			return err
		}
		return w.announce(ctx, c, run)
	})
	return cmd
}
