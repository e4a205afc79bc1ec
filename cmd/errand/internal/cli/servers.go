package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand/errand/internal/front/jsonview"
)

func serversCommand() *cobra.Command {
	return withJSON(&cobra.Command{Use: "servers", Short: "List the live servers", Args: takes(0, 0), RunE: onStore(listServers)})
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
	list := c.list("NAME", "PID", "PROGRAM", "BUSY", "STARTED", "HEARTBEAT", "QUEUES", "KINDS")
	for _, s := range servers {
		busy := fmt.Sprintf("%d/%d", s.Running, s.Workers)
		if s.Stopping {
			busy += ", stopping"
		}
		if s.Stuck > 0 {
			busy += fmt.Sprintf(", %d stuck", s.Stuck)
		}
		list.add(jsonview.NewServer(s), s.Name, strconv.Itoa(s.PID), s.Program, busy, ago(s.Started, now), ago(s.Heartbeat, now),
			cmp.Or(strings.Join(s.Queues, ", "), "*"), clip(strings.Join(s.Kinds, ", "), 80))
	}
	list.end("No server is running on this store.")
	return nil
}
