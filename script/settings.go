package script

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/cron"
	"github.com/errand/errand/internal/base/timezone"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/schedule"
	"github.com/errand/errand/script/internal/entry"
	"github.com/errand/errand/script/internal/environ"
	"github.com/errand/errand/script/internal/webjobs"
)

const (
	settingsFile = webjobs.SettingsFile
	maxRetries   = 1000
)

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

func parseSettings(data []byte, t Type) (s Settings, warnings []string, err error) {
	standard, members, err := webjobs.ParseSettings(data)
	if err != nil {
		return s, nil, fmt.Errorf("%s: %w", settingsFile, err)
	}
	s.JSON = standard
	if len(data) == 0 {
		warnings = append(warnings, settingsFile+" is empty")
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if key == "$schema" || string(members[key]) == "null" {
			continue
		}
		if t != Triggered && slices.Contains(triggeredKeys, key) {
			warnings = append(warnings, fmt.Sprintf("%s: %q is ignored, since it is for %s scripts", settingsFile, key, Triggered))
			continue
		}
		switch err := s.read(key, members[key]); {
		case err == nil:
		case errors.Is(err, errUnknownKey):
			warning := fmt.Sprintf("%s: the unknown key %.80q is ignored", settingsFile, key)
			if !errors.Is(new(Settings).read(strings.ToLower(key), nil), errUnknownKey) {
				warning += "; keys are in lower case"
			}
			warnings = append(warnings, warning)
		case slices.Contains(lenientKeys, key):
			warnings = append(warnings, fmt.Sprintf("%s: %q is ignored: %v", settingsFile, key, err))
		default:
			return s, nil, fmt.Errorf("%s: %q: %w", settingsFile, key, err)
		}
	}
	if s.Schedule != "" {
		if _, err := schedule.ParseTiming(schedule.Timing{Spec: webjobs.CronSpec(s.Schedule), Zone: s.Zone}); err != nil {
			return s, nil, fmt.Errorf("%s: %s", settingsFile, refusal.Message(err))
		}
	}
	return s, warnings, nil
}

// IANAName returns the IANA name of a Windows time zone, such as Europe/Paris for
// "Romance Standard Time". It returns any other text unchanged.
func IANAName(zone string) string { return timezone.IANA(zone) }

var (
	// triggeredKeys are ignored for other types of script.
	triggeredKeys = []string{"schedule", "overlap", "missed", "timeout", "retries"}
	// A wrong value of one of lenientKeys is ignored with a warning. Kudu does that with
	// the first three, and people have made up the timeouts for it in many forms.
	lenientKeys = []string{"is_singleton", "is_in_place", "stopping_wait_time", "timeout", "idle_timeout"}

	errUnknownKey = errors.New("unknown key")
)

// read sets what one key of a settings.job means.
func (s *Settings) read(key string, v json.RawMessage) (err error) {
	switch key {
	case "schedule":
		err = decode(v, &s.Schedule, "text")
		s.Schedule = strings.TrimSpace(s.Schedule)
		if s.Schedule != "" {
			err = webjobs.CheckSchedule(s.Schedule)
		}
	case "overlap":
		err = s.Overlap.UnmarshalText(bytes.Trim(v, `"`))
	case "missed":
		if err = s.Missed.UnmarshalText(bytes.Trim(v, `"`)); err == nil && s.Missed > schedule.MaxCatchUp {
			err = fmt.Errorf("at most %d missed ticks can run", schedule.MaxCatchUp)
		}
	case "is_singleton":
		err = decode(v, &s.Singleton, "true or false")
	case "is_in_place":
		err = decode(v, new(bool), "true or false")
	case "stopping_wait_time":
		var d time.Duration
		if d, err = webjobs.Duration(v); err == nil {
			s.StopWait = &d
		}
	case "signal_after":
		s.SignalAfter = new(time.Duration)
		*s.SignalAfter, err = webjobs.Duration(v)
	case "timeout":
		s.Timeout, err = webjobs.Duration(v)
	case "idle_timeout":
		s.IdleTimeout, err = webjobs.Duration(v)
	case "retries":
		if json.Unmarshal(v, &s.Retries) != nil || s.Retries < 0 || s.Retries > maxRetries {
			err = fmt.Errorf("%.80s is not a whole number from 0 to %d, without quotes or a point", v, maxRetries)
		}
	case "zone":
		if err = decode(v, &s.Zone, "text"); err == nil {
			s.Zone, err = webjobs.Zone(s.Zone)
		}
	case "host":
		err = decode(v, &s.Host, "text")
	case "env_file":
		err = decode(v, &s.EnvFile, "text")
	case "env":
		if json.Unmarshal(v, &s.Env) != nil {
			return errors.New("it must be an object whose values are in quotes")
		}
		err = environ.Check(s.Env)
	case "command":
		var line string
		if json.Unmarshal(v, &line) == nil {
			s.Command = entry.SplitArguments(line)
		} else if err := decode(v, &s.Command, "text or a list of texts"); err != nil {
			return err
		}
		if len(s.Command) == 0 || s.Command[0] == "" {
			err = errors.New("it names no program")
		}
	default:
		err = errUnknownKey
	}
	return err
}

func decode[T any](value json.RawMessage, into *T, want string) error {
	if json.Unmarshal(value, into) != nil {
		return fmt.Errorf("%.80s is not %s", value, want)
	}
	return nil
}
