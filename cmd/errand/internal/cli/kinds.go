package cli

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/jsonview"
	"github.com/errand/errand/internal/front/operator"
)

func kindsCommand() *cobra.Command {
	cmd := withJSON(&cobra.Command{Use: "kinds", Short: "List kinds with their attempts, run times and waits", Args: takes(0, 0)})
	span := cmd.Flags().String("span", "day", "count over the last `PERIOD`: day or month")
	completeFlagWith(cmd, "span", "day", "month")
	cmd.RunE = onStore(func(ctx context.Context, c *call) error {
		period, known := operator.Periods[*span]
		if !known {
			return usagef("--span is day or month, not %.60q", *span)
		}
		now, err := c.now(ctx)
		if err != nil {
			return err
		}
		stats, err := operator.KindStats(ctx, c.client, now.Add(-period))
		if err != nil {
			return err
		}
		list := c.list("KIND", "SUCCEEDED", "FAILED", "RUN P50/P90/P99/MAX", "WAIT P50/P90/P99/MAX")
		for _, k := range stats {
			list.add(jsonview.NewKindStats(k), k.Kind, strconv.FormatInt(k.Succeeded, 10), strconv.FormatInt(k.Failed, 10),
				ifSet(k.Succeeded+k.Failed, spreadText(k.Run)), ifSet(k.Succeeded+k.Failed, spreadText(k.Wait)))
		}
		list.end("No server has published a kind on this store.")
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
