package kudu

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/cron"
)

// dateTime writes a time as .NET does, the zero one included.
func dateTime(t time.Time) string {
	if t.IsZero() {
		return "0001-01-01T00:00:00"
	}
	return t.UTC().Format("2006-01-02T15:04:05.9999999Z")
}

// timeSpan writes [d.]hh:mm:ss[.fffffff].
func timeSpan(d time.Duration) string {
	const day = 24 * time.Hour
	d = max(d, 0)
	text := strings.TrimSuffix(time.Time{}.Add(d%day).Format("15:04:05.0000000"), ".0000000")
	if d >= day {
		return fmt.Sprintf("%d.%s", d/day, text)
	}
	return text
}

// scheduleFields has, for each field, a schedule that varies in it alone.
var scheduleFields = []struct {
	probe string
	count int
	value func(time.Time) int
}{
	{"%s * * * * *", 60, time.Time.Second},
	{"0 %s * * * *", 60, time.Time.Minute},
	{"0 0 %s * * *", 24, time.Time.Hour},
	{"0 0 0 %s 1 *", 31, time.Time.Day},
	{"0 0 0 1 %s *", 12, func(t time.Time) int { return int(t.Month()) }},
	{"0 0 0 * * %s", 7, func(t time.Time) int { return int(t.Weekday()) }},
}

// normalSchedule writes a schedule as NCrontab does: numbers, in lists and ranges.
// It asks package cron what each field matches, rather than parse it again. A
// schedule in another syntax stays as it is.
func normalSchedule(schedule string) string {
	fields := strings.Fields(schedule)
	if len(fields) != len(scheduleFields) {
		return schedule
	}
	for i, field := range scheduleFields {
		probe, err := cron.Parse("azure:" + fmt.Sprintf(field.probe, fields[i]))
		if err != nil || probe.Location() != nil {
			return schedule
		}
		var values []int
		for t, ok := probe.Next(time.Unix(0, 0).UTC()); ok && !slices.Contains(values, field.value(t)); t, ok = probe.Next(t) {
			values = append(values, field.value(t))
		}
		fields[i] = "*"
		if len(values) < field.count {
			fields[i] = ranges(slices.Sorted(slices.Values(values)))
		}
	}
	return strings.Join(fields, " ")
}

func ranges(sorted []int) string {
	var parts []string
	for len(sorted) > 0 {
		n := 1
		for n < len(sorted) && sorted[n] == sorted[0]+n {
			n++
		}
		part := fmt.Sprint(sorted[0])
		if n > 1 {
			part += fmt.Sprint("-", sorted[n-1])
		}
		parts, sorted = append(parts, part), sorted[n:]
	}
	return strings.Join(parts, ",")
}
