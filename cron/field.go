package cron

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// A field describes one position in an expression.
type field struct {
	name     string
	min, max int
	cycle    int      // It counts the values that differ. Weekdays 0 to 7 are seven.
	names    []string // The first one is the name of min.
}

var (
	secondField   = field{name: "second", max: 59, cycle: 60}
	minuteField   = field{name: "minute", max: 59, cycle: 60}
	hourField     = field{name: "hour", max: 23, cycle: 24}
	monthDayField = field{name: "day of month", min: 1, max: 31, cycle: 31}
	monthField    = field{name: "month", min: 1, max: 12, cycle: 12, names: []string{
		"January", "February", "March", "April", "May", "June",
		"July", "August", "September", "October", "November", "December",
	}}
	weekdayField = field{name: "day of week", max: 7, cycle: 7, names: []string{
		"Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday",
	}}
)

// wrap brings a value past the end of the field's cycle back into it.
func (f field) wrap(value int) int { return f.min + (value-f.min)%f.cycle }

func isWildcard(text string) bool { return text == "*" || text == "?" }

// parseList reads the syntax that all fields share: values, ranges and steps, joined by commas.
func (d dialect) parseList(f field, text string) (set, error) {
	var values set
	for item := range strings.SplitSeq(text, ",") {
		span, stepText, stepped := strings.Cut(item, "/")
		first, last, err := d.parseSpan(f, span, stepped)
		if err != nil {
			return 0, err
		}
		if isWildcard(span) && item != text && !d.wildcardInLists {
			return 0, fmt.Errorf("%s cannot be in a list", span)
		}
		step := 1
		if stepped {
			if step, err = d.parseStep(f, stepText); err != nil {
				return 0, err
			}
		}
		for offset := 0; offset <= last-first; offset += step {
			values |= only(f.wrap(first + offset))
		}
	}
	return values, nil
}

// parseSpan reads what comes before a step. In a range that wraps, last lies in the next cycle.
func (d dialect) parseSpan(f field, text string, stepped bool) (first, last int, err error) {
	if text == "?" && d.noExtensions {
		return 0, 0, errors.New("this dialect has no ?: write *")
	}
	if isWildcard(text) {
		return f.min, f.max, nil
	}
	firstText, lastText, isRange := strings.Cut(text, "-")
	if first, err = d.parseValue(f, firstText); err != nil {
		return 0, 0, err
	}
	if !isRange {
		if stepped {
			return first, f.max, nil
		}
		return first, first, nil
	}
	if last, err = d.parseValue(f, lastText); err != nil {
		return 0, 0, err
	}
	switch {
	case first <= last:
		return first, last, nil
	case d.reversed == reversedWraps:
		return first, last + f.cycle, nil
	case d.reversed == reversedSwaps:
		return last, first, nil
	default:
		return 0, 0, fmt.Errorf("range %s is reversed, which this dialect does not allow", text)
	}
}

func (d dialect) parseStep(f field, text string) (int, error) {
	if !d.anyStep {
		return parseNumber("step", text, 1, f.max)
	}
	step, err := parseNumber("step", text, 0, math.MaxInt32)
	return max(step, 1), err // NCrontab reads a step of 0 as 1.
}

func (d dialect) parseValue(f field, text string) (int, error) {
	if f.names == nil || text == "" || isDigits(text) {
		return parseNumber("value", text, f.min, f.max)
	}
	for i, name := range f.names {
		lengthFits := len(text) == 3 || len(text) == len(name) || d.namesByPrefix && len(text) < len(name)
		if lengthFits && strings.EqualFold(text, name[:len(text)]) {
			return f.min + i, nil
		}
	}
	return 0, fmt.Errorf("%q is neither a number nor a name such as %s", text, f.names[0][:3])
}

// parseNumber reads a number from low to high; role is what an error calls it.
func parseNumber(role, text string, low, high int) (int, error) {
	if text == "" {
		return 0, fmt.Errorf("%s is missing", role)
	}
	if !isDigits(text) {
		return 0, fmt.Errorf("%s %q is not a number", role, text)
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < low || n > high {
		return 0, fmt.Errorf("%s %s is not between %d and %d", role, text, low, high)
	}
	return n, nil
}

func isDigits(text string) bool { return strings.Trim(text, "0123456789") == "" }
