package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/internal/front/notation"
	"github.com/errand/errand/script"
	"github.com/errand/errand/store"
)

func cronCommand() *cobra.Command {
	cmd := withJSON(&cobra.Command{
		Use:   "cron SPEC",
		Short: "Print the next times of a schedule's text",
		Example: `  errand cron '0 8 * * MON' --zone Europe/Paris
  errand cron '@every 90s' -n 3`,
		Args: takes(1, 1),
	})
	zone := cmd.Flags().String("zone", "", "the IANA or Windows `ZONE` in which SPEC and --from are read (default UTC)")
	from := cmd.Flags().String("from", "", "begin after this `TIME` (default now)")
	n := cmd.Flags().Uint16P("count", "n", 5, "print `N` times")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ticks, err := lifecycle.ParseTiming(lifecycle.Timing{Spec: args[0], Zone: script.IANAName(*zone)})
		if err != nil {
			return err
		}
		start := time.Now().Truncate(time.Second)
		if *from != "" {
			if start, err = notation.Time(*from, ticks.Location()); err != nil {
				return usagef("--from: %w", err)
			}
		}
		if *n == 0 {
			return usagef("--count must be 1 or more")
		}
		out := newOutput(cmd)
		list := out.list("TIME", "UTC", "IN")
		for tick := ticks.After(store.TimeOf(start)); tick != 0 && list.n < int(*n); tick = ticks.After(tick) {
			t := tick.Std().In(ticks.Location())
			list.add(t, t.Format("Mon "+timeLayout), t.UTC().Format(time.DateTime), span(t.Sub(start)))
		}
		list.end("This schedule never fires.")
		return out.flush()
	}
	return cmd
}
