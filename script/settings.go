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

	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"

	"github.com/errand/errand"
	"github.com/errand/errand/cron"
	"github.com/errand/errand/internal/base/timezone"
	"github.com/errand/errand/internal/engine/lifecycle"
)

const (
	settingsFile = "settings.job"
	// maxSettings also bounds the depth to which hujson recurses.
	maxSettings = 64 << 10
	maxRetries  = 1000
	longestWait = 10 * 365 * 24 * time.Hour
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

// stopTimes returns how long after the shutdown file come the signal and the kill.
// A program that watches the file would die of the signal, and one that handles the
// signal never sees the file, so each has the whole wait from what it may notice.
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
	if schedule, err := cron.Parse(cronSpec(s.Schedule)); err == nil && schedule.Location() != nil {
		return schedule.Location().String()
	}
	return cmp.Or(s.Zone, site.Zone)
}

// decodeText honours a byte-order mark. Bytes that are not text become U+FFFD.
func decodeText(data []byte) []byte {
	decoder := unicode.BOMOverride(unicode.UTF8.NewDecoder())
	if bytes.HasPrefix(data, []byte("\xff\xfe\x00\x00")) || bytes.HasPrefix(data, []byte("\x00\x00\xfe\xff")) {
		decoder = utf32.UTF32(utf32.LittleEndian, utf32.UseBOM).NewDecoder()
	}
	text, _, _ := transform.Bytes(decoder, data) // these decoders replace what they cannot read
	return text
}

func parseSettings(data []byte, t Type) (s Settings, warnings []string, err error) {
	members, err := parseObject(data, &s.JSON)
	if err != nil {
		return s, nil, fmt.Errorf("%s: %w", settingsFile, err)
	}
	if len(data) == 0 {
		warnings = append(warnings, settingsFile+" is empty")
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		value := members[key]
		known, ok := settingKeys[key]
		switch {
		case key == "$schema" || string(value) == "null":
		case !ok:
			warning := fmt.Sprintf("%s: the unknown key %.80q is ignored", settingsFile, key)
			if _, ok := settingKeys[strings.ToLower(key)]; ok {
				warning += "; keys are in lower case"
			}
			warnings = append(warnings, warning)
		case known.only != "" && known.only != t:
			warnings = append(warnings, fmt.Sprintf("%s: %q is ignored, since it is for %s scripts", settingsFile, key, known.only))
		default:
			if err := known.read(&s, value); err != nil && known.lenient {
				warnings = append(warnings, fmt.Sprintf("%s: %q is ignored: %v", settingsFile, key, err))
			} else if err != nil {
				return s, nil, fmt.Errorf("%s: %q: %w", settingsFile, key, err)
			}
		}
	}
	if s.Schedule != "" {
		if _, err := lifecycle.ParseTiming(lifecycle.Timing{Spec: cronSpec(s.Schedule), Zone: s.Zone}); err != nil {
			return s, nil, fmt.Errorf("%s: %s", settingsFile, lifecycle.Message(err))
		}
	}
	return s, warnings, nil
}

// parseCommented reads a file that holds an object, and keeps its comments.
func parseCommented(data []byte) (*hujson.Value, error) {
	if len(data) > maxSettings {
		return nil, fmt.Errorf("the file is over %d KiB", maxSettings>>10)
	}
	text := decodeText(data)
	if len(bytes.TrimSpace(text)) == 0 {
		text = []byte("{}")
	}
	if !bytes.Contains(text, []byte("\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n")) // only that ends a comment
	}
	if bytes.Contains(text, []byte{0}) {
		return nil, errors.New("it is not UTF-8 and has no byte-order mark; save it as UTF-8")
	}
	root, err := hujson.Parse(append(text, '\n')) // a comment on the last line needs its end
	if err != nil {
		return nil, errors.New(strings.TrimPrefix(err.Error(), "hujson: "))
	}
	if root.Value.Kind() != '{' {
		return nil, errors.New("it must hold one JSON object")
	}
	return &root, nil
}

func parseObject(data []byte, standard *json.RawMessage) (members map[string]json.RawMessage, err error) {
	root, err := parseCommented(data)
	if err != nil {
		return nil, err
	}
	root.Minimize()
	*standard = root.Pack()
	if bytes.ContainsRune(*standard, '\uFFFD') {
		return nil, errors.New("a value is not UTF-8; save the file in that encoding")
	}
	return members, json.Unmarshal(*standard, &members)
}

type settingKey struct {
	only Type
	// lenient keys are ignored if they are of the wrong type, as in Kudu.
	lenient bool
	read    func(*Settings, json.RawMessage) error
}

var settingKeys = map[string]settingKey{
	"schedule": {only: Triggered, read: func(s *Settings, v json.RawMessage) error {
		if err := decode(v, &s.Schedule, "text"); err != nil {
			return err
		}
		s.Schedule = strings.TrimSpace(s.Schedule)
		if s.Schedule == "" {
			return nil
		}
		return checkSchedule(s.Schedule)
	}},
	"overlap": {only: Triggered, read: func(s *Settings, v json.RawMessage) error {
		return s.Overlap.UnmarshalText(bytes.Trim(v, `"`))
	}},
	"missed": {only: Triggered, read: func(s *Settings, v json.RawMessage) error {
		if err := s.Missed.UnmarshalText(bytes.Trim(v, `"`)); err != nil || s.Missed <= lifecycle.MaxCatchUp {
			return err
		}
		return fmt.Errorf("at most %d missed ticks can run", lifecycle.MaxCatchUp)
	}},
	"is_singleton": {lenient: true, read: func(s *Settings, v json.RawMessage) error { return decode(v, &s.Singleton, "true or false") }},
	"is_in_place":  {lenient: true, read: func(_ *Settings, v json.RawMessage) error { return decode(v, new(bool), "true or false") }},
	"stopping_wait_time": {lenient: true, read: func(s *Settings, v json.RawMessage) error {
		return decodeOptionalDuration(v, &s.StopWait)
	}},
	"signal_after": {read: func(s *Settings, v json.RawMessage) error { return decodeOptionalDuration(v, &s.SignalAfter) }},
	// People have invented these for Kudu, in many forms.
	"timeout":      {only: Triggered, lenient: true, read: func(s *Settings, v json.RawMessage) error { return decodeDuration(v, &s.Timeout) }},
	"idle_timeout": {lenient: true, read: func(s *Settings, v json.RawMessage) error { return decodeDuration(v, &s.IdleTimeout) }},
	"retries": {only: Triggered, read: func(s *Settings, v json.RawMessage) error {
		if json.Unmarshal(v, &s.Retries) != nil || s.Retries < 0 || s.Retries > maxRetries {
			return fmt.Errorf("%.80s is not a whole number from 0 to %d, without quotes or a point", v, maxRetries)
		}
		return nil
	}},
	"zone": {read: func(s *Settings, v json.RawMessage) (err error) {
		if err = decode(v, &s.Zone, "text"); err == nil {
			s.Zone, err = ianaZone(s.Zone)
		}
		return err
	}},
	"host":     {read: func(s *Settings, v json.RawMessage) error { return decode(v, &s.Host, "text") }},
	"env_file": {read: func(s *Settings, v json.RawMessage) error { return decode(v, &s.EnvFile, "text") }},
	"env": {read: func(s *Settings, v json.RawMessage) error {
		if json.Unmarshal(v, &s.Env) != nil {
			return errors.New("it must be an object whose values are in quotes")
		}
		return checkEnv(s.Env)
	}},
	"command": {read: func(s *Settings, v json.RawMessage) error {
		var line string
		if json.Unmarshal(v, &line) == nil {
			s.Command = splitArguments(line)
		} else if err := decode(v, &s.Command, "text or a list of texts"); err != nil {
			return err
		}
		if len(s.Command) == 0 || s.Command[0] == "" {
			return errors.New("it names no program")
		}
		return nil
	}},
}

func decode[T any](value json.RawMessage, into *T, want string) error {
	if json.Unmarshal(value, into) != nil {
		return fmt.Errorf("%.80s is not %s", value, want)
	}
	return nil
}

func decodeDuration(value json.RawMessage, into *time.Duration) error {
	var seconds int32
	var text string
	err := json.Unmarshal(value, &seconds)
	d := time.Duration(seconds) * time.Second
	if json.Unmarshal(value, &text) == nil {
		d, err = time.ParseDuration(text)
	}
	if err != nil || d < 0 || d > longestWait {
		return fmt.Errorf(`%.80s is not a whole number of seconds, or a time such as "90s" or "2h", of up to ten years`, value)
	}
	*into = d
	return nil
}

func decodeOptionalDuration(value json.RawMessage, into **time.Duration) error {
	var d time.Duration
	err := decodeDuration(value, &d)
	if err == nil {
		*into = &d
	}
	return err
}

// cronSpec reads a schedule as Azure does, unless it names another syntax.
func cronSpec(schedule string) string {
	if strings.ContainsAny(schedule, ":@=") {
		return schedule
	}
	return "azure:" + schedule
}

func checkSchedule(schedule string) error {
	spec := cronSpec(schedule)
	switch {
	case strings.HasPrefix(schedule, "%"):
		return fmt.Errorf("%.80q is not expanded; write the schedule itself", schedule)
	case spec != schedule && len(strings.Fields(schedule)) == 5:
		return fmt.Errorf(`%.80q has five fields; add the seconds in front, or "unix:" for a crontab's meaning`, schedule)
	}
	_, err := cron.Parse(spec)
	return err
}

// IANAName returns the IANA name of a Windows time zone, such as Europe/Paris for
// "Romance Standard Time". It returns any other text unchanged.
func IANAName(zone string) string { return timezone.IANA(zone) }

// ianaZone takes the name of a zone as IANA or Windows has it.
func ianaZone(name string) (string, error) {
	if zone := IANAName(name); zone != name {
		return zone, nil
	}
	if _, err := time.LoadLocation(name); err != nil || name == "Local" {
		return "", fmt.Errorf(`%.80q is not a time zone such as "Europe/Paris" or "Romance Standard Time"`, name)
	}
	return name, nil
}
