package cli

import (
	"context"
	"fmt"
	"log/slog"
	"time"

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

func (l *logFlags) addTo(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVarP(&l.follow, "follow", "f", false, "go on printing until the job has ended")
	cmd.Flags().UintVarP(&l.tail, "tail", "n", 0, "begin with the last `N` entries; 0 is all")
	return withJSON(cmd)
}

func jobsLogsCommand() *cobra.Command {
	var l logFlags
	return l.addTo(jobCommand("logs ID", "Print a job's log, of all its attempts", nil, func(ctx context.Context, c *call, id errand.ID) error {
		return l.print(ctx, c, jsonview.JobLog(c.client, id), c.printLogLine)
	}))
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
	if err := c.Flush(); err != nil || past.Done || !l.follow {
		return err
	}
	return log.Follow(ctx, past.Next, func(entry script.LogLine) error {
		printLine(entry)
		return c.Flush()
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

func (c *call) printLogLine(l script.LogLine) {
	if c.JSON {
		c.PrintJSON(jsonview.NewLogLine(l))
		return
	}
	c.PrintBlock(fmt.Sprintf("%s %-5s ", l.Time.Local().Format(logTimeLayout), l.Level), l.Text)
}

func scriptsLogsCommand() *cobra.Command {
	var l logFlags
	cmd := l.addTo(scriptCommand("logs", "Print the log of a continuous script, or of a script's latest run", l.printScript))
	cmd.Flag("follow").Usage = "go on printing until the run has ended, or for a continuous script until interrupted"
	return cmd
}

func (l *logFlags) printScript(ctx context.Context, c *call, s *script.Info) error {
	log, err := c.scripts().Log(ctx, s.Ref)
	if err != nil {
		return err
	}
	return l.print(ctx, c, log, func(entry script.LogLine) { c.printScriptLine(s.Type, entry) })
}

var streamNames = map[slog.Level]string{
	script.LevelSystem: "errand", script.LevelStdout: "stdout", script.LevelStderr: "stderr", script.LevelFailure: "errand",
}

type scriptLineJSON struct {
	Time   time.Time `json:"time"`
	Stream string    `json:"stream"`
	Server string    `json:"server,omitzero"`
	Text   string    `json:"text"`
}

func (c *call) printScriptLine(t script.Type, l script.LogLine) {
	if c.JSON {
		c.PrintJSON(scriptLineJSON{l.Time, streamNames[l.Level], l.Server, l.Text})
		return
	}
	head := fmt.Sprintf("%s %-6s ", l.Time.Local().Format(logTimeLayout), streamNames[l.Level])
	if t == script.Continuous && l.Server != "" { // All its servers write to one log.
		head += l.Server + ": "
	}
	c.PrintBlock(head, l.Text)
}
