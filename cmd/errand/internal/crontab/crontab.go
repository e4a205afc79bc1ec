package crontab

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/errand/errand/cron"
)

const maxSize = 256 << 10

// Options are what cron knows and the file does not say.
type Options struct {
	// Zone is the machine's, by its IANA name, and Home the folder where commands start.
	Zone, Home string
	// User, if set, says that each line names a user, as in /etc/crontab, and whose lines to take.
	User string
}

// A Table is the meaning of a crontab.
type Table struct {
	Entries []Entry
	Omitted []Omission
}

// An Entry is a line that runs a command.
type Entry struct {
	Line                   int
	Name, Schedule, Zone   string
	Run, Stdin, Shell, Dir string
	Env                    map[string]string
}

// An Omission is a line that cannot be carried over.
type Omission struct {
	Line         int
	Text, Reason string
}

type parser struct {
	Table
	options Options
	env     map[string]string
	names   map[string]bool
}

// Parse fails only if the file cannot be read.
func Parse(file io.Reader, options Options) (*Table, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxSize+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) > maxSize:
		return nil, fmt.Errorf("it is over the limit of %d KiB", maxSize>>10)
	case strings.ContainsRune(string(data), 0):
		return nil, errors.New("it is not text in UTF-8, or in UTF-16 with a byte-order mark")
	}
	p := &parser{options: options, env: map[string]string{}, names: map[string]bool{}}
	for i, text := range lineEnd.Split(string(data), -1) {
		text = strings.TrimLeft(text, blanks)
		if text == "" || text[0] == '#' {
			continue
		}
		if err := p.read(i+1, text); err != nil {
			p.Omitted = append(p.Omitted, Omission{i + 1, text, err.Error()})
		}
	}
	return &p.Table, nil
}

const blanks = " \t"

var (
	lineEnd          = regexp.MustCompile(`\r*\n|\r`)
	assignment       = regexp.MustCompile(`^(?:"([^"=]+)"|'([^'=]+)'|([^\s"'=]+))\s*=\s*(.*?)\s*$`)
	timed            = regexp.MustCompile(`^(@\S*|[\d*~?]\S*(?:\s+\S+){4})(?:\s+(.*))?$`)
	untilPercent     = regexp.MustCompile(`^((?:\\.?|[^%])*)%?(.*)`)
	beforeDateFormat = regexp.MustCompile(`\bdate\s.*\+["']?$`)
	macro            = regexp.MustCompile(`(?i)^@(hourly|daily|midnight|weekly|monthly|yearly|annually)$`)
)

func (p *parser) read(line int, text string) error {
	if !utf8.ValidString(text) {
		return errors.New("it is not UTF-8")
	}
	if m := assignment.FindStringSubmatch(text); m != nil {
		return p.assign(m[1]+m[2]+m[3], m[4])
	}
	// A leading hyphen only keeps a run out of the system's log.
	if m := timed.FindStringSubmatch(strings.TrimPrefix(text, "-")); m != nil {
		return p.add(line, strings.Join(strings.Fields(m[1]), " "), m[2])
	}
	return errors.New("it is neither NAME=value nor five time fields and a command")
}

// assign sets a variable for the lines that follow. As in cron, nothing in it is expanded.
func (p *parser) assign(name, value string) error {
	if value != "" && (value[0] == '"' || value[0] == '\'') {
		inside, rest, closed := strings.Cut(value[1:], value[:1])
		if !closed || rest != "" {
			return errors.New("a quote must close at the end of the value")
		}
		value = inside
	}
	switch name {
	case "LOGNAME":
		return errors.New("cron does not let a crontab change LOGNAME")
	case "MAILTO":
		if value != "" {
			return errors.New("errand sends no mail; output is in each run's log, and the config's alert reports failures")
		}
	case "RANDOM_DELAY":
		if value != "" && value != "0" {
			return errors.New("errand starts each run on time")
		}
	default:
		p.env[name] = value
	}
	return nil
}

func (p *parser) add(line int, when, command string) (err error) {
	e := Entry{
		Line: line, Zone: cmp.Or(p.env["CRON_TZ"], p.options.Zone),
		Shell: p.env["SHELL"], Dir: cmp.Or(p.env["HOME"], p.options.Home), Env: maps.Clone(p.env),
	}
	if first, _ := cutWord(command); isWeekdays(first) {
		return errors.New("it seems to have a sixth time field, which cron would take for the command")
	}
	if e.Schedule, err = schedule(when); err != nil {
		return err
	}
	if err := CheckZone(e.Zone); err != nil {
		return fmt.Errorf("CRON_TZ: %w", err)
	}
	if command, err = p.withoutUser(command); err != nil {
		return err
	}
	e.Run, e.Stdin = splitInput(command)
	switch first, _ := cutWord(e.Run); {
	case first == "":
		return errors.New("it has no command")
	case e.Stdin != "" && beforeDateFormat.MatchString(e.Run):
		return errors.New(`cron ends the command at the first %, here within a date's format; write each as \%`)
	case first[0] == '-':
		return fmt.Errorf("errand has nothing like cron's option %.20s", first)
	}
	e.Name = p.name(e.Run)
	p.Entries = append(p.Entries, e)
	return nil
}

func schedule(when string) (string, error) {
	switch {
	case macro.MatchString(when):
		return when, nil
	case strings.EqualFold(when, "@reboot"):
		return "", errors.New("@reboot is no schedule; deploy a program that keeps running as a continuous script")
	case when[0] == '@':
		return "", fmt.Errorf("cron has no %.20s", when)
	case strings.Contains(when, "~"):
		return "", errors.New("~ picks a time at random; choose one")
	}
	spec := "unix:" + when
	_, err := cron.Parse(spec)
	return spec, err
}

func isWeekdays(word string) bool {
	_, err := cron.Parse("unix:* * * * " + word)
	return err == nil
}

func (p *parser) withoutUser(command string) (string, error) {
	first, rest := cutWord(command)
	switch {
	case p.options.User == "" && slices.Contains(usualUsers, first):
		return "", fmt.Errorf("%s is a user and not a command; give --user for a system crontab", first)
	case p.options.User == "":
		return command, nil
	case first != p.options.User:
		return "", fmt.Errorf("it runs as %.40q, and a server runs every command as its own user", first)
	}
	return rest, nil
}

// usualUsers are no program's names, as mail and backup may be.
var usualUsers = []string{"root", "www-data", "nobody"}

func cutWord(text string) (first, rest string) {
	if i := strings.IndexAny(text, blanks); i >= 0 {
		return text[:i], strings.TrimLeft(text[i:], blanks)
	}
	return text, ""
}

// splitInput applies cron's rule for %: the first ends the command, and the rest is
// its standard input, where each further one ends a line. A backslash makes a %
// plain, and in the command another backslash too.
func splitInput(text string) (command, input string) {
	m := untilPercent.FindStringSubmatch(text)
	command = strings.NewReplacer(`\\`, `\`, `\%`, "%").Replace(m[1])
	input = strings.NewReplacer(`\%`, "%", "%", "\n").Replace(m[2])
	if input != "" && !strings.HasSuffix(input, "\n") {
		input += "\n"
	}
	return command, input
}
