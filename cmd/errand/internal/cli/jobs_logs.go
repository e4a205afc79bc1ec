package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/jsonview"
	"github.com/errand/errand/script"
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
	cmd.RunE = onJob(newLogFlags(cmd).printJob)
	return cmd
}

func (l *logFlags) printJob(ctx context.Context, c *call, id errand.ID) error {
	return l.print(ctx, c, jsonview.JobLog(c.client, id), c.printLogLine)
}

func (l *logFlags) print(ctx context.Context, c *call, log script.Log, printLine func(script.LogLine)) error {
	past, err := readLog(ctx, log)
	if err != nil {
		return err
	}
	if size := uint(len(past.Lines)); l.tail > 0 && size > l.tail {
		past.Lines = past.Lines[size-l.tail:]
	}
	for _, entry := range past.Lines {
		printLine(entry)
	}
	if err := c.flush(); err != nil || past.Done || !l.follow {
		return err
	}
	return log.Follow(ctx, past.Next, func(entry script.LogLine) error {
		printLine(entry)
		return c.flush()
	})
}

// readLog reads up to where the log ends now, however fast the job adds to it.
func readLog(ctx context.Context, log script.Log) (script.LogPage, error) {
	all, err := log.Read(ctx, 0)
	for from := int64(0); err == nil && from < all.Next && all.Next < all.Size; {
		var page script.LogPage
		from = all.Next
		page, err = log.Read(ctx, from)
		all.Lines, all.Next, all.Done = append(all.Lines, page.Lines...), page.Next, page.Done
	}
	return all, err
}

func (o *output) printLogLine(l script.LogLine) {
	if o.json {
		o.printJSON(jsonview.NewLogLine(l))
		return
	}
	o.printBlock(fmt.Sprintf("%s %-5s ", l.Time.Local().Format(logTimeLayout), l.Level), l.Text)
}
