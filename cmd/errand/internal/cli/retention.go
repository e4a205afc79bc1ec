package cli

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/jsonview"
)

func retentionCommand() *cobra.Command {
	var yes bool
	var withdraw *cobra.Command
	withdraw = &cobra.Command{
		Use:   "withdraw PROGRAM",
		Short: "Forget a retired program's retention; what only it kept is then erased",
		Args:  takes(1, 1),
		RunE: onStore(func(ctx context.Context, c *call) error {
			if !yes {
				if err := confirm(ctx, withdraw, fmt.Sprintf("Servers will erase the ended jobs and logs that only %s keeps", c.args[0])); err != nil {
					return err
				}
			}
			if err := c.client.WithdrawRetention(ctx, c.args[0]); err != nil {
				return err
			}
			c.printf("withdrew the retention of %s", c.args[0])
			return nil
		}),
	}
	withdraw.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask first")
	return group("retention", "See how long ended jobs stay, and who set that",
		withJSON(&cobra.Command{Use: "show", Short: "Show the retention in force, and what each program has set", Args: takes(0, 0), RunE: onStore(showRetention)}),
		withIfVersion(withdraw))
}

func showRetention(ctx context.Context, c *call) error {
	inForce, stated, err := c.client.Retention(ctx)
	if err != nil {
		return err
	}
	if c.json {
		c.printJSON(jsonview.NewRetention(inForce, stated))
		return nil
	}
	list := c.list("PROGRAM", "AGE", "JOBS", "BYTES OF LOGS", "SET")
	for _, s := range append(stated, errand.StatedRetention{Program: "(in force)", Retention: inForce}) {
		list.add(s, s.Program, ifSet(s.Age, span(s.Age)), ifSet(s.Count, strconv.Itoa(s.Count)), ifSet(s.LogBytes, strconv.FormatInt(s.LogBytes, 10)), localTime(s.Since))
	}
	list.end("")
	return nil
}

func ifSet[T comparable](value T, text string) string {
	if value == *new(T) {
		return ""
	}
	return text
}
