package cli

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand/errand/script"
)

func scriptsLogsCommand() *cobra.Command {
	var l *logFlags
	cmd := withJSON(scriptCommand("logs", "Print the log of a continuous script, or of a script's latest run",
		func(ctx context.Context, c *call, s *script.Info) error { return l.printScript(ctx, c, s) }))
	l = newLogFlags(cmd)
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

func (o *output) printScriptLine(t script.Type, l script.LogLine) {
	if o.json {
		o.printJSON(scriptLineJSON{l.Time, streamNames[l.Level], l.Server, l.Text})
		return
	}
	head := fmt.Sprintf("%s %-6s ", l.Time.Local().Format(logTimeLayout), streamNames[l.Level])
	if t == script.Continuous && l.Server != "" { // all its servers write to one log
		head += l.Server + ": "
	}
	o.printBlock(head, l.Text)
}
