package script

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/cron"
	"github.com/errand/errand/internal/base/timezone"
	"github.com/errand/errand/script/internal/webjobs"
)

const settingsFile = webjobs.SettingsFile

// Settings is the meaning of a settings.job file. docs/scripts.md has the keys.
type Settings struct {
	// JSON is the whole file without its comments, unknown keys included.
	JSON json.RawMessage

	Schedule  string         `json:",omitzero"` // as written
	Zone      string         `json:",omitzero"` // an IANA name
	Overlap   errand.Overlap `json:",omitzero"`
	Missed    errand.Missed  `json:",omitzero"`
	Singleton bool           `json:",omitzero"`
	Host      string         `json:",omitzero"`

	Command []string          `json:",omitzero"`
	Env     map[string]string `json:",omitzero"`
	EnvFile string            `json:",omitzero"`

	Retries     int           `json:",omitzero"`
	Timeout     time.Duration `json:",omitzero"`
	IdleTimeout time.Duration `json:",omitzero"`
	// StopWait and SignalAfter are nil for the defaults.
	StopWait    *time.Duration `json:",omitzero"`
	SignalAfter *time.Duration `json:",omitzero"`
}

// stopTimes returns when the signal and the kill come, counted from the making of the shutdown
// file. A program that watches the file would die of the signal, and one that handles the signal
// never sees the file. So each gets the whole wait, counted from the notice that it can see.
func (s *Settings) stopTimes(t Type, watchesFile bool) (signal, kill time.Duration) {
	const leastAfterSignal = 2 * time.Second
	// The head start is for a script that watches the file through code outside its bundle.
	wait, headStart := 30*time.Second, 3*time.Second
	if t == Continuous {
		wait, headStart = 5*time.Second, 5*time.Second
	}
	if s.StopWait != nil {
		wait = *s.StopWait
	}
	switch {
	case s.SignalAfter != nil:
		signal = *s.SignalAfter
	case watchesFile:
		signal = wait
	case t != Declared:
		signal = min(wait, headStart)
	}
	return signal, signal + max(wait, leastAfterSignal)
}

// zone returns the zone of a script's schedule and of its process, if it has one.
func (s *Settings) zone(site *Site) string {
	if spec, err := cron.Parse(webjobs.CronSpec(s.Schedule)); err == nil && spec.Location() != nil {
		return spec.Location().String()
	}
	return cmp.Or(s.Zone, site.Zone)
}

// IANAName returns the IANA name of a Windows time zone, such as Europe/Paris for
// "Romance Standard Time". It returns any other text unchanged.
func IANAName(zone string) string { return timezone.IANA(zone) }

func parseSettings(data []byte, t Type) (Settings, []string, error) {
	s, warnings, err := webjobs.ParseSettings(data, t == Triggered)
	return Settings(s), warnings, err
}
