package crontab

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"strings"
)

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
