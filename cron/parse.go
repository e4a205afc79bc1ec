package cron

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

const (
	zoneKey     = "CRON_TZ="
	minInterval = time.Millisecond
)

var macros = map[string]string{
	"@every_second": "* * * * * *",
	"@every_minute": "0 * * * * *",
	"@hourly":       "0 0 * * * *",
	"@daily":        "0 0 0 * * *",
	"@midnight":     "0 0 0 * * *",
	"@weekly":       "0 0 0 * * 0",
	"@monthly":      "0 0 0 1 * *",
	"@yearly":       "0 0 0 1 1 *",
	"@annually":     "0 0 0 1 1 *",
}

// Parse reads cron text. A dialect prefix and "CRON_TZ=Zone" may lead it, in
// either order. An error names the field and what is wrong with it. An
// impossible date such as 30 February is no error: its schedule never fires.
func Parse(spec string) (*Schedule, error) {
	s := &Schedule{text: spec}
	if err := s.parse(); err != nil {
		return nil, fmt.Errorf("cron: %q: %w", spec, err)
	}
	return s, nil
}

func (s *Schedule) parse() error {
	words, err := s.takeZone(strings.Fields(s.text))
	if err != nil {
		return err
	}
	words, d, err := cutDialect(words)
	if err != nil {
		return err
	}
	if words, err = s.takeZone(words); err != nil {
		return err
	}

	switch interval := timeSpanAsDuration(strings.Join(words, " ")); {
	case interval != "":
		err = fmt.Errorf(`a time span is written "@every %s"`, interval)
	case len(words) > 0 && strings.EqualFold(words[0], "@every"):
		s.interval, err = parseInterval(words[1:])
	case len(words) > 0 && strings.HasPrefix(words[0], "@"):
		s.pattern, err = parseMacro(words)
	default:
		s.pattern, err = d.parsePattern(words)
	}
	return err
}

// takeZone sets the location from a leading CRON_TZ=Zone, if any, and returns the other words.
func (s *Schedule) takeZone(words []string) ([]string, error) {
	if len(words) == 0 || !strings.HasPrefix(words[0], zoneKey) {
		return words, nil
	}
	if s.location != nil {
		return nil, errors.New("CRON_TZ: given twice")
	}
	name := words[0][len(zoneKey):]
	// LoadLocation takes both, but "Local" would differ from one server to the next.
	if name == "" || name == "Local" {
		return nil, errors.New("CRON_TZ: want an IANA zone name such as Europe/Paris")
	}
	var err error
	if s.location, err = time.LoadLocation(name); err != nil {
		return nil, fmt.Errorf("CRON_TZ: %w", err)
	}
	return words[1:], nil
}

// cutDialect removes a leading dialect prefix, which needs no space after it.
func cutDialect(words []string) ([]string, dialect, error) {
	if len(words) == 0 {
		return words, unprefixed, nil
	}
	prefix, rest, found := strings.Cut(words[0], ":")
	if !found || !strings.ContainsFunc(prefix, unicode.IsLetter) {
		return words, unprefixed, nil
	}
	d, ok := dialectsByPrefix[strings.ToLower(prefix)]
	if !ok {
		return nil, d, fmt.Errorf("unknown dialect %q: want one of %s", prefix, listKeys(dialectsByPrefix))
	}
	return append(strings.Fields(rest), words[1:]...), d, nil
}

// timeSpan matches .NET's [d.]hh:mm:ss, which Azure's timers take as a schedule.
var timeSpan = regexp.MustCompile(`^(?i:@every )?(?:(\d{1,4})\.)?(\d\d?):(\d\d):(\d\d)$`)

// timeSpanAsDuration returns 5m for 00:05:00, and nothing for text that is no time span.
func timeSpanAsDuration(text string) string {
	match := timeSpan.FindStringSubmatch(text)
	if match == nil {
		return ""
	}
	number := func(group int) int {
		n, _ := strconv.Atoi(match[group]) // Days that are left out count as 0.
		return n
	}
	var duration []byte
	for i, n := range []int{24*number(1) + number(2), number(3), number(4)} {
		if n > 0 {
			duration = fmt.Appendf(duration, "%d%c", n, "hms"[i])
		}
	}
	return string(duration)
}

func parseInterval(args []string) (time.Duration, error) {
	if len(args) != 1 {
		return 0, errors.New("@every: want one duration, such as 90s or 1h30m")
	}
	interval, err := time.ParseDuration(args[0])
	if err != nil {
		return 0, fmt.Errorf("@every: %w", err)
	}
	if interval < minInterval {
		return 0, fmt.Errorf("@every: %s is less than %s", args[0], minInterval)
	}
	return interval, nil
}

func parseMacro(words []string) (pattern, error) {
	fields, ok := macros[strings.ToLower(words[0])]
	if !ok {
		return pattern{}, fmt.Errorf("unknown macro %q: want @every and a duration, or one of %s", words[0], listKeys(macros))
	}
	if len(words) > 1 {
		return pattern{}, fmt.Errorf("unexpected %q after %s", words[1], words[0])
	}
	return unprefixed.parsePattern(strings.Fields(fields))
}

func (d dialect) parsePattern(words []string) (pattern, error) {
	switch {
	case len(words) == 5:
		words = append([]string{"0"}, words...)
	case d.noSeconds:
		return pattern{}, fmt.Errorf("want 5 fields in this dialect, found %d", len(words))
	case len(words) != 6:
		return pattern{}, fmt.Errorf("want 5 fields, or 6 with seconds first, found %d", len(words))
	}

	var p pattern
	var errs [6]error
	p.seconds, errs[0] = d.parseList(secondField, words[0])
	p.minutes, errs[1] = d.parseList(minuteField, words[1])
	p.hours, errs[2] = d.parseList(hourField, words[2])
	p.monthDays, errs[3] = d.parseMonthDays(words[3])
	p.months, errs[4] = d.parseList(monthField, words[4])
	p.weekdays, errs[5] = d.parseWeekdays(words[5])
	for i, f := range []field{secondField, minuteField, hourField, monthDayField, monthField, weekdayField} {
		if errs[i] != nil {
			return pattern{}, fmt.Errorf("%s field: %w", f.name, errs[i])
		}
	}

	var err error
	if p.eitherDay, err = d.eitherDaySuffices(words[3], words[5]); err != nil {
		return pattern{}, err
	}
	p.bothPasses = strings.ContainsAny(words[0]+words[1]+words[2], "*?-/")
	p.possible = p.matchesSomeDate()
	return p, nil
}

// eitherDaySuffices reports whether a date needs to match only one of the two day fields.
func (d dialect) eitherDaySuffices(monthDays, weekdays string) (bool, error) {
	if isUnrestricted(monthDays) || isUnrestricted(weekdays) {
		return false, nil
	}
	if d.bothDays == bothDaysRefused {
		return false, errors.New(`day of month and day of week are both restricted, which tools read differently: ` +
			`put "hangfire:" or "azure:" in front if both must match, ` +
			`or "unix:" if either may (five fields, and neither day field starting with *)`)
	}
	return d.bothDays == eitherDayMatches && !isWildcard(monthDays[:1]) && !isWildcard(weekdays[:1]), nil
}

func isUnrestricted(text string) bool { return isWildcard(strings.TrimSuffix(text, "/1")) }

func listKeys[V any](m map[string]V) string {
	return strings.Join(slices.Sorted(maps.Keys(m)), ", ")
}
