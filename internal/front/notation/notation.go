package notation

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/engine/refusal"
)

// ID refuses the zero ID, which in a filter would mean any job.
func ID(text string) (errand.ID, error) {
	id, err := errand.ParseID(text)
	if err == nil && id.IsZero() {
		err = refusal.Invalid("no job has an ID of all zeros")
	}
	return id, err
}

// State reads the name of a state, in any case.
func State(text string) (errand.State, error) {
	state := errand.State(strings.ToLower(text))
	if !slices.Contains(errand.States(), state) {
		return "", fmt.Errorf("the states are %s", strings.Join(StateNames(errand.States()), ", "))
	}
	return state, nil
}

// StateNames undoes [State] for a list.
func StateNames(states []errand.State) []string {
	names := make([]string, len(states))
	for i, state := range states {
		names[i] = string(state)
	}
	return names
}

// Duration also takes whole days, such as 7d, and refuses a negative one.
func Duration(text string) (time.Duration, error) {
	if number, ok := strings.CutSuffix(text, "d"); ok {
		if days, err := strconv.ParseUint(number, 10, 16); err == nil {
			return time.Duration(days) * 24 * time.Hour, nil
		}
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, errors.New("want a duration such as 30s, 1h30m or 7d")
	}
	return d, nil
}

// Time reads a time, which is in zone unless it has an offset.
func Time(text string, zone *time.Location) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), zone); err == nil && !t.IsZero() {
			return t, nil
		}
	}
	return time.Time{}, errors.New(`want a time such as 2030-01-31, "2030-01-31 08:00" or 2030-01-31T08:00:00Z`)
}

// Past is [Time] that also takes a duration, for that long ago.
func Past(text string, zone *time.Location) (time.Time, error) {
	return timeOrDuration(text, zone, "an age", func(d time.Duration) time.Time { return time.Now().Add(-d) })
}

// Future is [Time] that also takes a duration, for that long after now.
func Future(text string, now time.Time, zone *time.Location) (time.Time, error) {
	return timeOrDuration(text, zone, "a wait", now.Add)
}

func timeOrDuration(text string, zone *time.Location, noun string, timeOf func(time.Duration) time.Time) (time.Time, error) {
	if d, err := Duration(text); err == nil {
		return timeOf(d), nil
	}
	t, err := Time(text, zone)
	if err != nil {
		return t, fmt.Errorf("%w, or %s such as 2h or 7d", err, noun)
	}
	return t, nil
}

// OverlapNames has the word for each policy.
var OverlapNames = []string{
	errand.OverlapSkip.String(), errand.OverlapQueue.String(), errand.OverlapReplace.String(), errand.OverlapAllow.String(),
}

// Each parses a list, and stops at the first error.
func Each[T any](texts []string, parse func(string) (T, error)) (values []T, _ error) {
	for _, text := range texts {
		value, err := parse(text)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}
