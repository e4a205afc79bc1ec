package jsonview

import (
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/script"
)

// LogLine is a line of a job's or a script's log.
type LogLine struct {
	Time   time.Time `json:"time"`
	Level  string    `json:"level"`
	Text   string    `json:"text"`
	Server string    `json:"server,omitempty" doc:"Only in a script's log."`
}

// NewLogLine spells the level as slog does.
func NewLogLine(l script.LogLine) LogLine { return LogLine{l.Time, l.Level.String(), l.Text, l.Server} }

// JobLog returns any job's log as that of a script's run, so that one reader serves both.
func JobLog(client *errand.Client, id errand.ID) script.Log {
	return script.NewClient(client).RunLog(script.Run{Job: &errand.Job{ID: id}})
}
