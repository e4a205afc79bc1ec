package cli

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
)

const logTimeLayout = "2006-01-02 15:04:05.000"

// logFlags say which part of a job's log to print.
type logFlags struct {
	follow bool
	tail   uint
}

func newLogFlags(cmd *cobra.Command) *logFlags {
	l := &logFlags{}
	cmd.Flags().BoolVarP(&l.follow, "follow", "f", false, "go on printing until the job has ended")
	cmd.Flags().UintVarP(&l.tail, "tail", "n", 0, "begin with the last `N` entries; 0 is all")
	return l
}

func jobsLogsCommand() *cobra.Command {
	cmd := withJSON(&cobra.Command{
		Use:               "logs ID",
		Short:             "Print a job's log, of all its attempts",
		Args:              takes(1, 1),
		ValidArgsFunction: latestJobs().at(0),
	})
	cmd.RunE = onJob(newLogFlags(cmd).print)
	return cmd
}

func (l *logFlags) print(ctx context.Context, c *call, id errand.ID) error {
	page, err := readLog(ctx, c.client, id, 0)
	page.Lines = tailOf(page.Lines, l.tail)
	for err == nil {
		for _, entry := range page.Lines {
			c.printLogLine(entry)
		}
		if err := c.flush(); err != nil || page.Done || !l.follow {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(200 * time.Millisecond):
		}
		page, err = readLog(ctx, c.client, id, page.Next)
	}
	return err
}

// tailOf returns the last n lines, or with 0 all.
func tailOf[T any](lines []T, n uint) []T {
	if size := uint(len(lines)); n > 0 && size > n {
		return lines[size-n:]
	}
	return lines
}

// readLog reads up to where the log ends now, however fast the job adds to it.
func readLog(ctx context.Context, client *errand.Client, id errand.ID, from int64) (errand.LogPage, error) {
	all, err := client.Log(ctx, id, from)
	for err == nil && from < all.Next && all.Next < all.Size {
		var page errand.LogPage
		from = all.Next
		page, err = client.Log(ctx, id, from)
		all.Lines, all.Next, all.Done = append(all.Lines, page.Lines...), page.Next, page.Done
	}
	return all, err
}

type logLineJSON struct {
	Time  time.Time  `json:"time"`
	Level slog.Level `json:"level"`
	Text  string     `json:"text"`
}

func (o *output) printLogLine(l errand.LogLine) {
	if o.json {
		o.printJSON(logLineJSON(l))
		return
	}
	o.printBlock(fmt.Sprintf("%s %-5s ", l.Time.Local().Format(logTimeLayout), l.Level), l.Text)
}
