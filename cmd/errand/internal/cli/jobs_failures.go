package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/errand/errand/internal/front/jsonview"
)

func jobsFailuresCommand() *cobra.Command {
	cmd := withJSON(&cobra.Command{
		Use:   "failures",
		Short: "Group failed and retrying jobs by kind and cause, largest group first",
		Example: `  errand jobs failures --kind charge --variants
  errand jobs requeue --state failed --group 5f1c09ab3d2e7c44`,
		Args: takes(0, 0),
	})
	filter := newFilterFlags(cmd, 50)
	cmd.Flag("limit").Usage = "list at most `N` groups; 0 is all"
	variants := cmd.Flags().Bool("variants", false, "list up to 10 wordings of each group's error")
	cmd.RunE = onStore(func(ctx context.Context, c *call) error {
		if err := filter.resolveScripts(ctx, c.client); err != nil {
			return err
		}
		groups, err := c.client.Failures(ctx, filter.Filter)
		if err != nil {
			return err
		}
		now, err := c.now(ctx)
		if err != nil {
			return err
		}
		shown := groups
		if filter.limit > 0 {
			shown = groups[:min(uint(len(groups)), filter.limit)]
		}
		list := c.list("GROUP", "STATE", "KIND", "JOBS", "LATEST", "ERROR")
		for _, g := range shown {
			list.add(jsonview.NewFailureGroup(g), g.ID, string(g.State), g.Kind, strconv.Itoa(g.Count), ago(g.Latest, now), clip(g.Error, 120))
			for _, v := range g.Variants {
				if *variants && !c.json {
					list.addRow([]string{" ", " ", " ", strconv.Itoa(v.Count), " ", v.Error})
				}
			}
		}
		list.end("No failed or retrying job matches.")
		if len(shown) < len(groups) {
			c.notef("Not listed: %s; --limit 0 lists all.", count(len(groups)-len(shown), "smaller group"))
		}
		return nil
	})
	return cmd
}
