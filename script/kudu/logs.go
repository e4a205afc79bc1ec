package kudu

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/script"
)

var tags = map[slog.Level]string{
	script.LevelSystem: "SYS INFO", script.LevelStdout: "INFO", script.LevelStderr: "ERR ", script.LevelFailure: "SYS ERR ",
}

// serveLog answers with a log, if there is one, and then more lines. It reads the log
// whole, which its size limit allows, so that a failing store gives an error and not a short file.
func (c *call) serveLog(log *script.Log, more ...script.LogLine) error {
	var file bytes.Buffer
	add := func(line script.LogLine) error {
		fmt.Fprintf(&file, "[%s > %s: %s] %s\r\n", line.Time.UTC().Format("01/02/2006 15:04:05"), instance(line.Server), tags[line.Level], line.Text)
		return nil
	}
	if log != nil {
		if err := log.Each(c.request.Context(), 0, add); err != nil {
			return err
		}
	}
	for _, line := range more {
		_ = add(line)
	}
	c.Header().Set("Content-Type", plainText)
	http.ServeContent(c, c.request, "", time.Time{}, bytes.NewReader(file.Bytes()))
	return nil
}

func (c *call) jobLog() error {
	log, err := c.scripts.Log(c.request.Context(), c.ref)
	if err != nil {
		return err
	}
	return c.serveLog(&log)
}

func (c *call) runLog() error {
	_, r, err := c.findRun()
	if err != nil {
		return err
	}
	var why []script.LogLine
	if r.Aborted && len(r.History) > 0 { // A server that is lost logs nothing itself.
		text := fmt.Sprintf("Job was aborted (%s): %s", r.State, r.History[len(r.History)-1].Reason)
		why = append(why, script.LogLine{Time: r.End, Level: script.LevelFailure, Text: text, Server: r.Server})
	}
	return c.serveLog(new(c.scripts.RunLog(*r)), why...)
}

// schedulerLog is made up from the schedule's state and its runs.
func (c *call) schedulerLog() error {
	info, runs, err := c.runs()
	if err != nil {
		return err
	}
	if info.Schedule == nil {
		return errand.ErrNotFound
	}
	var lines []script.LogLine
	note := func(t time.Time, text string) {
		lines = append(lines, script.LogLine{Time: t, Level: script.LevelSystem, Text: text})
	}
	for _, r := range runs {
		if r.Scheduled {
			note(r.Created, "WebJob invoked")
		}
	}
	for _, skipped := range info.Schedule.Skipped {
		note(skipped.Tick, "Schedule skipped: "+skipped.Reason)
	}
	slices.SortStableFunc(lines, func(a, b script.LogLine) int { return a.Time.Compare(b.Time) })
	if next := info.Schedule.Next; len(next) > 0 {
		note(time.Now(), "Next schedule expected in "+timeSpan(time.Until(next[0])))
	}
	return c.serveLog(nil, lines...)
}
