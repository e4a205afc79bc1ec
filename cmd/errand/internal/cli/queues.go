package cli

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/jsonview"
)

func queuesCommand() *cobra.Command {
	return group("queues", "List, pause and resume queues",
		withJSON(&cobra.Command{Use: "list", Short: "List the queues that have jobs or are paused", Args: takes(0, 0), RunE: onStore(listQueues)}),
		queueSwitch("pause", "Start no more of a queue's jobs; running ones go on", (*errand.Client).PauseQueue),
		queueSwitch("resume", "Start a paused queue's jobs again", (*errand.Client).ResumeQueue))
}

func listQueues(ctx context.Context, c *call) error {
	queues, err := c.client.Queues(ctx)
	if err != nil {
		return err
	}
	now, err := c.now(ctx)
	if err != nil {
		return err
	}
	list := c.list("NAME", "ENQUEUED", "OLDEST WAIT", "RUNNING", "RETRYING", "LATER", "FAILED", "SUCCEEDED", "PAUSED")
	for _, q := range queues {
		var wait string
		if !q.Oldest.IsZero() {
			wait = span(now.Sub(q.Oldest))
		}
		paused := ago(q.PausedAt, now)
		if q.PausedBy != "" {
			paused += " by " + q.PausedBy
		}
		total := func(states ...errand.State) string { return strconv.Itoa(q.Counts.Total(states...)) }
		list.add(jsonview.NewQueue(q), q.Name, total(errand.Enqueued), wait, total(errand.Running), total(errand.Retrying),
			total(errand.Awaiting, errand.Scheduled, errand.Throttled), total(errand.Failed), total(errand.Succeeded), paused)
	}
	list.end("No queue has jobs or is paused.")
	return nil
}

func queueSwitch(verb, short string, change func(*errand.Client, context.Context, string) error) *cobra.Command {
	return withIfVersion(&cobra.Command{
		Use:               verb + " NAME",
		Short:             short,
		Args:              takes(1, 1),
		ValidArgsFunction: queueNames.at(0),
		RunE: onStore(func(ctx context.Context, c *call) error {
			name := c.args[0]
			known, err := queueNames(ctx, c.client)
			if err != nil {
				return err
			}
			if err := change(c.client, ctx, name); err != nil {
				return err
			}
			c.printf("%sd the queue %s", verb, name)
			// Queues need no set-up, so a misspelt name is no error.
			if len(known) > 0 && !slices.Contains(known, name) {
				c.notef("It has no jobs. The queues in use are %s.", clip(strings.Join(known, ", "), 400))
			}
			return nil
		}),
	})
}
