package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/notation"
	"github.com/errand/errand/internal/front/operator"
)

func enqueueCommand() *cobra.Command {
	cmd := withJSON(&cobra.Command{
		Use:   "enqueue KIND [ARGS_JSON]",
		Short: "Store a job and print its ID",
		Long: `Store a job and print its ID.

The job gets the defaults that a server has published for its kind.
KIND may also be the name of a script, which gets the JSON on standard input.
Give - as ARGS_JSON to read the arguments from standard input.`,
		Example: `  errand enqueue send-welcome '{"UserID": 42}' --delay 2m
  errand enqueue report --wait && echo done`,
		Args:              takes(1, 2),
		ValidArgsFunction: kindNames.at(0),
	})
	r := newRequestFlags(cmd, "enqueue it even if no server has published its kind")
	optionFlag(r, "delay", "start no sooner than this `DURATION` from now", notation.Duration, errand.Delay)
	optionFlag(r, "at", "start no sooner than this `TIME`", parseTime, errand.At)
	optionFlag(r, "idempotency-key", "store nothing if this `KEY` was used in the last 24 h", parseText, errand.IdempotencyKey)
	optionFlag(r, "unique", "store nothing while a job with this `KEY` is unfinished", parseText, errand.Unique)
	parentFlag := func(name, event string, option func(...errand.ID) errand.Option) {
		usage := "start once the job `ID` has " + event + "; may be repeated"
		optionFlag(r, name, usage, notation.ID, func(id errand.ID) errand.Option { return option(id) })
		completeFlag(cmd, name, latestJobs())
	}
	parentFlag("after", "succeeded", errand.After)
	parentFlag("after-failure", "failed for good", errand.AfterFailure)
	parentFlag("after-end", "ended in any way", errand.AfterEnd)
	cmd.MarkFlagsMutuallyExclusive("delay", "at")
	w := newWaitFlags(cmd)

	cmd.RunE = onStore(func(ctx context.Context, c *call) error {
		request, err := r.request(ctx, c.client, c.args)
		if err != nil {
			return err
		}
		var duplicate bool
		id, err := c.client.Enqueue(ctx, request.With(operator.EnqueuedBy(userName()), errand.ReportDuplicate(&duplicate)))
		if err != nil {
			return err
		}
		if duplicate {
			c.notef("Nothing new was stored: this job has the same key.")
		}
		return w.announce(ctx, c, id)
	})
	return cmd
}
