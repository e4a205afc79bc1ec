package crontab

import (
	"cmp"
	"fmt"
	"maps"
	"path"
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

var (
	// preamble is what commonly stands before the program that a line is about.
	preamble = regexp.MustCompile(`^(?:[({\s]+|(?:cd|test|sleep|source|\.|\[)\s.*?(?:&&|\|\||;)|\w+=\S*\s|-\S*\s|` +
		`(?:\S*/)?(?:env|nice|nohup|exec|(?:ba|z)?sh|python[\d.]*|php[\d.]*|node|perl|ruby)\s|\d+\s)*`)
	notInName = regexp.MustCompile(`[^a-z0-9]+`)
)

// name returns an unused name after a command's program, so that it outlasts changes to other lines.
func (p *parser) name(command string) string {
	program, _ := cutWord(preamble.ReplaceAllString(command, ""))
	program = path.Base(strings.ToLower(program))
	stem := notInName.ReplaceAllString(strings.TrimSuffix(program, path.Ext(program)), "-")
	stem = cmp.Or(strings.Trim(fmt.Sprintf("%.40s", stem), "-"), "command")
	name := stem
	for n := 2; p.names[name]; n++ {
		name = fmt.Sprint(stem, "-", n)
	}
	p.names[name] = true
	return name
}
