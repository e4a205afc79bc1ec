package crontab

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Config returns the lines of a YAML config file, which are safe to show on a terminal.
func (t *Table) Config() (lines []string) {
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	for _, o := range t.Omitted {
		add("# Line %d is left out: %s", o.Line, quote(o.Text))
	}
	add("commands:")
	for _, e := range t.Entries {
		add("  %s: # line %d", quote(e.Name), e.Line)
		add("    run: %s", quote(e.Run))
		add("    schedule: %s", quote(e.Schedule))
		add("    zone: %s", quote(e.Zone))
		add("    missed: skip")
		add("    overlap: allow")
		add("    stdin: %s", quote(e.Stdin))
		add("    dir: %s", quote(e.Dir))
		if e.Shell != "" {
			add("    shell: %s", quote(e.Shell))
		}
		if len(e.Env) > 0 {
			add("    env:")
		}
		for _, name := range slices.Sorted(maps.Keys(e.Env)) {
			add("      %s: %s", quote(name), quote(e.Env[name]))
		}
	}
	return lines
}

var plain = regexp.MustCompile(`^[A-Za-z/][\w/.-]*$`)

// quote returns the plainest YAML for a text. Go's escapes are all YAML's too.
func quote(text string) string {
	switch {
	case plain.MatchString(text) && !strings.EqualFold(text, "null"):
		return text
	case !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }):
		return strconv.Quote(text)
	}
	return "'" + strings.ReplaceAll(text, "'", "''") + "'"
}
