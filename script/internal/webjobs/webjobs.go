package webjobs

import (
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/cron"
	"github.com/errand/errand/internal/base/timezone"
)

// ScheduleTrigger and the schedule make up the trigger of a script's scheduled run.
const ScheduleTrigger = "Schedule - "

// RunID returns the WEBJOBS_RUN_ID of a job: the time in its ID as Kudu writes it, to a tenth of a millisecond.
func RunID(id errand.ID) string {
	const fractionUnit = 256 * time.Nanosecond
	head := binary.BigEndian.Uint64(id[:8])
	fraction := min(time.Duration(head&0xfff)*fractionUnit, time.Millisecond-1)
	t := time.UnixMilli(int64(head >> 16)).Add(fraction).UTC()
	return fmt.Sprintf("%s%04d", t.Format("20060102150405"), t.Nanosecond()/100_000)
}

// CronSpec returns a settings.job's schedule as package cron takes it: in Azure's dialect, unless it names another.
func CronSpec(schedule string) string {
	if strings.ContainsAny(schedule, ":@=") {
		return schedule
	}
	return "azure:" + schedule
}

// CheckSchedule refuses what cannot be a settings.job's schedule, and explains the usual mistakes.
func CheckSchedule(schedule string) error {
	spec := CronSpec(schedule)
	switch {
	case strings.HasPrefix(schedule, "%"):
		return fmt.Errorf("%.80q is not expanded; write the schedule itself", schedule)
	case spec != schedule && len(strings.Fields(schedule)) == 5:
		return fmt.Errorf(`%.80q has five fields; add the seconds in front, or "unix:" for a crontab's meaning`, schedule)
	}
	_, err := cron.Parse(spec)
	return err
}

// ScheduleOf undoes [CronSpec] for a valid spec.
func ScheduleOf(spec string) string {
	text, isAzure := strings.CutPrefix(strings.TrimSpace(spec), "azure:")
	if strings.ContainsAny(text, ":@=") {
		return spec
	}
	text = strings.TrimSpace(text)
	if len(strings.Fields(text)) == 5 {
		text = "0 " + text
	}
	// Azure's dialect lacks some forms, reads a reversed range in another way, and ends a step of weekdays before Sunday.
	fields := strings.Fields(text)
	if isAzure || CheckSchedule(text) == nil && !strings.Contains(text, "-") && !strings.Contains(fields[len(fields)-1], "/") {
		return text
	}
	return "hangfire:" + text
}

// Zone checks the IANA or Windows name of a time zone, and returns the IANA name.
func Zone(name string) (string, error) {
	if zone := timezone.IANA(name); zone != name {
		return zone, nil
	}
	if _, err := time.LoadLocation(name); err != nil || name == "Local" {
		return "", fmt.Errorf(`%.80q is not a time zone such as "Europe/Paris" or "Romance Standard Time"`, name)
	}
	return name, nil
}

// SplitArguments splits text as a Windows program does: white space separates,
// double quotes group, and backslashes are special only before a quote.
func SplitArguments(text string) (args []string) {
	var arg strings.Builder
	begun, quoted := false, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case !quoted && strings.IndexByte(" \t\r\n", c) >= 0:
			if begun {
				args = append(args, arg.String())
			}
			arg.Reset()
			begun = false
			continue
		case c == '\\':
			after := strings.TrimLeft(text[i:], `\`)
			run := len(text) - i - len(after)
			i += run - 1
			if !strings.HasPrefix(after, `"`) {
				arg.WriteString(strings.Repeat(`\`, run))
				break
			}
			arg.WriteString(strings.Repeat(`\`, run/2))
			if run%2 == 1 {
				arg.WriteByte('"')
				i++
			}
		case quoted && strings.HasPrefix(text[i:], `""`):
			arg.WriteByte('"')
			i++
		case c == '"':
			quoted = !quoted
		default:
			arg.WriteByte(c)
		}
		begun = true
	}
	if begun {
		args = append(args, arg.String())
	}
	return args
}
