package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
)

func serversCommand() *cobra.Command {
	return withJSON(&cobra.Command{Use: "servers", Short: "List the live servers", Args: takes(0, 0), RunE: onStore(listServers)})
}

type serverJSON struct {
	ID        errand.ID `json:"id"`
	Name      string    `json:"name"`
	Program   string    `json:"program"`
	PID       int       `json:"pid"`
	Kinds     []string  `json:"kinds,omitempty"`
	Queues    []string  `json:"queues,omitempty"`
	Workers   int       `json:"workers"`
	Running   int       `json:"running"`
	Stopping  bool      `json:"stopping"`
	Succeeded int64     `json:"succeeded"`
	Failed    int64     `json:"failed"`
	Started   time.Time `json:"started"`
	Heartbeat time.Time `json:"heartbeat"`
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
		list.add(serverJSON(s), s.Name, strconv.Itoa(s.PID), s.Program, busy, ago(s.Started, now), ago(s.Heartbeat, now),
			cmp.Or(strings.Join(s.Queues, ", "), "*"), clip(strings.Join(s.Kinds, ", "), 80))
	}
	list.end("No server is running on this store.")
	return nil
}
