package webjobs

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/schedule"
	"github.com/errand/errand/script/internal/environ"
)

const maxRetries = 1000

// Settings converts to script.Settings, which documents the fields.
type Settings struct {
	JSON                  json.RawMessage
	Schedule, Zone        string
	Overlap               errand.Overlap
	Missed                errand.Missed
	Singleton             bool
	Host                  string
	Command               []string
	Env                   map[string]string
	EnvFile               string
	Retries               int
	Timeout, IdleTimeout  time.Duration
	StopWait, SignalAfter *time.Duration
}

// ParseSettings reads the settings.job of a triggered or a continuous script.
func ParseSettings(data []byte, triggered bool) (s Settings, warnings []string, err error) {
	standard, members, err := parseObject(data)
	if err != nil {
		return s, nil, fmt.Errorf("%s: %w", SettingsFile, err)
	}
	s.JSON = standard
	if len(data) == 0 {
		warnings = append(warnings, SettingsFile+" is empty")
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if key == "$schema" || string(members[key]) == "null" {
			continue
		}
		if !triggered && slices.Contains(triggeredKeys, key) {
			warnings = append(warnings, fmt.Sprintf("%s: %q is ignored, since it is for triggered scripts", SettingsFile, key))
			continue
		}
		switch err := s.read(key, members[key]); {
		case err == nil:
		case errors.Is(err, errUnknownKey):
			warning := fmt.Sprintf("%s: the unknown key %.80q is ignored", SettingsFile, key)
			if !errors.Is(new(Settings).read(strings.ToLower(key), nil), errUnknownKey) {
				warning += "; keys are in lower case"
			}
			warnings = append(warnings, warning)
		case slices.Contains(lenientKeys, key):
			warnings = append(warnings, fmt.Sprintf("%s: %q is ignored: %v", SettingsFile, key, err))
		default:
			return s, nil, fmt.Errorf("%s: %q: %w", SettingsFile, key, err)
		}
	}
	if s.Schedule != "" {
		if _, err := schedule.ParseTiming(schedule.Timing{Spec: CronSpec(s.Schedule), Zone: s.Zone}); err != nil {
			return s, nil, fmt.Errorf("%s: %s", SettingsFile, refusal.Message(err))
		}
	}
	return s, warnings, nil
}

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
			err = CheckSchedule(s.Schedule)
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
		if d, err = readDuration(v); err == nil {
			s.StopWait = &d
		}
	case "signal_after":
		s.SignalAfter = new(time.Duration)
		*s.SignalAfter, err = readDuration(v)
	case "timeout":
		s.Timeout, err = readDuration(v)
	case "idle_timeout":
		s.IdleTimeout, err = readDuration(v)
	case "retries":
		if json.Unmarshal(v, &s.Retries) != nil || s.Retries < 0 || s.Retries > maxRetries {
			err = fmt.Errorf("%.80s is not a whole number from 0 to %d, without quotes or a point", v, maxRetries)
		}
	case "zone":
		if err = decode(v, &s.Zone, "text"); err == nil {
			s.Zone, err = Zone(s.Zone)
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
			s.Command = SplitArguments(line)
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

// readDuration reads a number of seconds, or a text such as "90s".
func readDuration(value json.RawMessage) (time.Duration, error) {
	const longest = 10 * 365 * 24 * time.Hour
	var seconds int32
	var text string
	err := json.Unmarshal(value, &seconds)
	d := time.Duration(seconds) * time.Second
	if json.Unmarshal(value, &text) == nil {
		d, err = time.ParseDuration(text)
	}
	if err != nil || d < 0 || d > longest {
		return 0, fmt.Errorf(`%.80s is not a whole number of seconds, or a time such as "90s" or "2h", of up to ten years`, value)
	}
	return d, nil
}
