package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/cmd/errand/internal/console"
	"github.com/errand/errand/cmd/errand/internal/exit"
	"github.com/errand/errand/internal/front/jsonview"
	"github.com/errand/errand/internal/front/operator"
)

func queuesCommand() *cobra.Command {
	return group("queues", "List, pause and resume queues",
		withJSON(&cobra.Command{Use: "list", Short: "List the queues that have jobs or are paused", RunE: onStore(listQueues)}),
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
	list := c.List("NAME", "ENQUEUED", "OLDEST WAIT", "RUNNING", "RETRYING", "LATER", "FAILED", "SUCCEEDED", "PAUSED")
	for _, q := range queues {
		wait := ifSet(!q.Oldest.IsZero(), console.Span(now.Sub(q.Oldest)))
		paused := console.Ago(q.PausedAt, now) + ifSet(q.PausedBy, " by "+q.PausedBy)
		total := func(states ...errand.State) string { return strconv.Itoa(q.Counts.Total(states...)) }
		list.Add(jsonview.NewQueue(q), q.Name, total(errand.Enqueued), wait, total(errand.Running), total(errand.Retrying),
			total(errand.Awaiting, errand.Scheduled, errand.Throttled), total(errand.Failed), total(errand.Succeeded), paused)
	}
	list.End("No queue has jobs or is paused.")
	return nil
}

func queueSwitch(verb, short string, change func(*errand.Client, context.Context, string) error) *cobra.Command {
	return withIfVersion(&cobra.Command{
		Use:               verb + " NAME",
		Short:             short,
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
			c.Printf("%sd the queue %s", verb, name)
			// Queues need no set-up, so a misspelt name is no error.
			if len(known) > 0 && !slices.Contains(known, name) {
				c.Notef("It has no jobs. The queues in use are %s.", console.Clip(strings.Join(known, ", "), 400))
			}
			return nil
		}),
	})
}

func kindsCommand() *cobra.Command {
	cmd := withJSON(&cobra.Command{Use: "kinds", Short: "List kinds with their attempts, run times and waits"})
	span := cmd.Flags().String("span", "day", "count over the last `PERIOD`: day or month")
	completeFlagWith(cmd, "span", "day", "month")
	cmd.RunE = onStore(func(ctx context.Context, c *call) error {
		period, known := operator.Periods[*span]
		if !known {
			return exit.Usagef("--span is day or month, not %.60q", *span)
		}
		now, err := c.now(ctx)
		if err != nil {
			return err
		}
		stats, err := operator.KindStats(ctx, c.client, now.Add(-period))
		if err != nil {
			return err
		}
		list := c.List("KIND", "SUCCEEDED", "FAILED", "RUN P50/P90/P99/MAX", "WAIT P50/P90/P99/MAX")
		for _, k := range stats {
			list.Add(jsonview.NewKindStats(k), k.Kind, strconv.FormatInt(k.Succeeded, 10), strconv.FormatInt(k.Failed, 10),
				ifSet(k.Succeeded+k.Failed, spreadText(k.Run)), ifSet(k.Succeeded+k.Failed, spreadText(k.Wait)))
		}
		list.End("No server has published a kind on this store.")
		return nil
	})
	return cmd
}

// spreadText keeps two digits of each figure, which is as many as are known.
func spreadText(s errand.Spread) string {
	return strings.Join(jsonview.List([]time.Duration{s.P50, s.P90, s.P99, s.Max}, func(d time.Duration) string {
		unit := time.Microsecond
		for d >= 100*unit && unit < time.Second {
			unit *= 10
		}
		return d.Round(unit).String()
	}), " / ")
}

func serversCommand() *cobra.Command {
	return withJSON(&cobra.Command{Use: "servers", Short: "List the live servers", RunE: onStore(listServers)})
}

func listServers(ctx context.Context, c *call) error {
	servers, err := c.client.Servers(ctx)
	if err != nil {
		return err
	}
	now, err := c.now(ctx)
	if err != nil {
		return err
	}
	list := c.List("NAME", "PID", "PROGRAM", "BUSY", "STARTED", "HEARTBEAT", "QUEUES", "KINDS")
	for _, s := range servers {
		busy := fmt.Sprintf("%d/%d", s.Running, s.Workers) + ifSet(s.Stopping, ", stopping") + ifSet(s.Stuck, fmt.Sprintf(", %d stuck", s.Stuck))
		list.Add(jsonview.NewServer(s), s.Name, strconv.Itoa(s.PID), s.Program, busy, console.Ago(s.Started, now), console.Ago(s.Heartbeat, now),
			cmp.Or(strings.Join(s.Queues, ", "), "*"), console.Clip(strings.Join(s.Kinds, ", "), 80))
	}
	list.End("No server is running on this store.")
	return nil
}

func retentionCommand() *cobra.Command {
	withdraw := &cobra.Command{
		Use:   "withdraw PROGRAM",
		Short: "Forget a retired program's retention; what only it kept is then erased",
		RunE: onStore(func(ctx context.Context, c *call) error {
			if err := c.confirm(ctx, fmt.Sprintf("Servers will erase the ended jobs and logs that only %s keeps", c.args[0])); err != nil {
				return err
			}
			return c.donef(c.client.WithdrawRetention(ctx, c.args[0]), "withdrew the retention of %s", c.args[0])
		}),
	}
	return group("retention", "See how long ended jobs stay, and who set that",
		withJSON(&cobra.Command{Use: "show", Short: "Show the retention in force, and what each program has set", RunE: onStore(showRetention)}),
		withYes(withIfVersion(withdraw)))
}

func showRetention(ctx context.Context, c *call) error {
	inForce, stated, err := c.client.Retention(ctx)
	if err != nil {
		return err
	}
	if c.JSON {
		c.PrintJSON(jsonview.NewRetention(inForce, stated))
		return nil
	}
	list := c.List("PROGRAM", "AGE", "JOBS", "BYTES OF LOGS", "SET")
	for _, s := range append(stated, errand.StatedRetention{Program: "(in force)", Retention: inForce}) {
		list.Add(s, s.Program, ifSet(s.Age, console.Span(s.Age)), ifSet(s.Count, strconv.Itoa(s.Count)), ifSet(s.LogBytes, strconv.FormatInt(s.LogBytes, 10)), console.LocalTime(s.Since))
	}
	list.End("")
	return nil
}

// ifSet returns text, or nothing if value is zero.
func ifSet[T comparable](value T, text string) string {
	if value == *new(T) {
		return ""
	}
	return text
}
