package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/lifecycle"
)

// A parsed is a flag that a function reads.
type parsed[T any] struct {
	value *T
	parse func(string) (T, error)
}

func flagOf[T any](value *T, parse func(string) (T, error)) parsed[T] { return parsed[T]{value, parse} }

func (parsed[T]) String() string { return "" }
func (parsed[T]) Type() string   { return "value" }

func (p parsed[T]) Set(text string) (err error) {
	if *p.value, err = p.parse(text); err != nil {
		return errors.New(lifecycle.Message(err))
	}
	return nil
}

// listOf is a flag that may be repeated, or hold several items with commas between.
func listOf[T any](items *[]T, parse func(string) (T, error)) parsed[[]T] {
	return flagOf(items, func(text string) ([]T, error) {
		more, err := parseEach(strings.Split(text, ","), parse)
		return append(*items, more...), err
	})
}

func parseEach[T any](texts []string, parse func(string) (T, error)) (items []T, err error) {
	items = make([]T, len(texts))
	for i, text := range texts {
		if items[i], err = parse(strings.TrimSpace(text)); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// parseText refuses an empty value, which an unset shell variable gives and which would widen a filter.
func parseText(text string) (string, error) {
	if text == "" {
		return "", errors.New("it is empty")
	}
	return text, nil
}

func parseID(text string) (errand.ID, error) {
	id, err := errand.ParseID(text)
	if err == nil && id.IsZero() {
		return id, usagef("no job has an ID of all zeros")
	}
	return id, err
}

func parseState(text string) (errand.State, error) {
	state := errand.State(strings.ToLower(text))
	if !slices.Contains(errand.States(), state) {
		return "", fmt.Errorf("the states are %s", strings.Join(stateNames(errand.States()), ", "))
	}
	return state, nil
}

func stateNames(states []errand.State) []string {
	names := make([]string, len(states))
	for i, state := range states {
		names[i] = string(state)
	}
	return names
}

func parseDuration(text string) (time.Duration, error) {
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

// parseTimeIn reads a time, which is in zone unless it has an offset.
func parseTimeIn(text string, zone *time.Location) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), zone); err == nil && !t.IsZero() {
			return t, nil
		}
	}
	return time.Time{}, errors.New(`want a time such as 2030-01-31, "2030-01-31 08:00" or 2030-01-31T08:00:00Z`)
}

func parseTime(text string) (time.Time, error) { return parseTimeIn(text, time.Local) }

// parsePast also takes a duration, for that long ago.
func parsePast(text string) (time.Time, error) {
	if d, err := parseDuration(text); err == nil {
		return time.Now().Add(-d), nil
	}
	t, err := parseTime(text)
	if err != nil {
		return t, fmt.Errorf("%w, or an age such as 2h or 7d", err)
	}
	return t, nil
}

// overlap and missed are a schedule's policies, as flags, files and listings spell them.
type (
	overlap errand.Overlap
	missed  errand.Missed
)

var overlapNames = []string{
	errand.OverlapSkip: "skip", errand.OverlapQueue: "queue", errand.OverlapReplace: "replace", errand.OverlapAllow: "allow",
}

func (o overlap) String() string               { return overlapNames[o] }
func (o overlap) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

func (o *overlap) UnmarshalText(text []byte) error {
	i := slices.Index(overlapNames, strings.ToLower(string(text)))
	if i < 0 {
		return fmt.Errorf("want one of %s", strings.Join(overlapNames, ", "))
	}
	*o = overlap(i)
	return nil
}

func (m missed) String() string {
	switch errand.Missed(m) {
	case errand.MissedRunOnce:
		return "once"
	case errand.MissedSkip:
		return "skip"
	}
	return strconv.Itoa(int(m))
}

func (m missed) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

func (m *missed) UnmarshalText(text []byte) error {
	n, err := strconv.Atoi(string(text))
	switch word := strings.ToLower(string(text)); {
	case word == "once":
		*m = missed(errand.MissedRunOnce)
	case word == "skip":
		*m = missed(errand.MissedSkip)
	case err == nil && n > 0:
		*m = missed(n)
	default:
		return errors.New("want once, skip, or how many of the latest ticks to run")
	}
	return nil
}
