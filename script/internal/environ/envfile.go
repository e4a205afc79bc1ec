package environ

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/errand/errand/script/internal/bundle"
)

// This file reads env files as dotenv and Docker Compose do, and refuses a line
// that could mean two things. The Go libraries for the format either expand $
// within a password or cut it short at #, and quote the file in their errors.

const maxEnvFile = 1 << 20

var (
	envName = regexp.MustCompile(`^(?:export[ \t]+)?(?:([\w.:-]+)[ \t]*=|([\w.-]+):[ \t])`)
	// lineRest is what may follow a value: blanks, and then a comment.
	lineRest = regexp.MustCompile(`^[ \t]*(#.*)?(\n|$)`)
	// A single quote that ends a line closes the value even after a backslash, as in 'C:\jobs\'.
	singleQuoted = regexp.MustCompile(`^'((?:[^']|\\')*?)'[ \t]*(?:#.*)?(?:\n|$)`)
	doubleQuoted = regexp.MustCompile(`^"((?:[^"\\]|\\(?s:.))*)"`)
	comment      = regexp.MustCompile(`[ \t]#`)
	backslashed  = regexp.MustCompile(`(?s)\\.`)
	windowsPath  = regexp.MustCompile(`(^|\W)[A-Za-z]:\\[^\\]|^\\\\[^\\]|^\.\.?\\[^\\]`)
	// separator matches \n, \r or \t where it could part two names, as in CORP\tom or .\reports.
	separator   = regexp.MustCompile(`[\pL\pN_.)]\\[nrt][\pL\pN_.-]`)
	doubledPath = regexp.MustCompile(`(^|\W)[A-Za-z]:\\\\`)
	reference   = regexp.MustCompile(`\$([A-Za-z]\w*)`)
	// plainReference matches what is written like a variable, whether or not there is one: ${any} or a word such as $HOME.
	plainReference = regexp.MustCompile(`\$\{|(^|[^\w$])\$[A-Z][A-Z0-9_]*\b`)
	oddQuotes      = regexp.MustCompile("^(`.*`|[“„].*[”“]|‘.*’)$")
)

var escapes = map[string]string{`\n`: "\n", `\r`: "\r", `\t`: "\t", `\\`: `\`, `\"`: `"`, `\$`: "$"}

// readEnvFile returns a file's variables as NAME=value. Its errors quote nothing from the file.
func readEnvFile(name string) ([]string, error) {
	if info, err := os.Stat(name); err == nil && (!info.Mode().IsRegular() || info.Size() > maxEnvFile) {
		return nil, fmt.Errorf("%s is not a file of up to %d MiB", name, maxEnvFile>>20)
	}
	data, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	env, line, err := parseEnv(string(bundle.DecodeText(data)))
	if err != nil {
		return nil, fmt.Errorf("line %d of %s %w", line, name, err)
	}
	return env, nil
}

// parseEnv reads the text of an env file. With an error, it returns the number of the line at fault.
func parseEnv(text string) (env []string, line int, err error) {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	defined := map[string]bool{}
	for rest := text; ; {
		rest = strings.TrimLeft(rest, " \t\n\u00a0"+bundle.ByteOrderMark) // Files that were joined have a mark each.
		if rest == "" {
			return env, 0, nil
		}
		if rest[0] == '#' {
			_, rest, _ = strings.Cut(rest, "\n")
			continue
		}
		variable, after, err := parseVariable(rest, defined)
		if err != nil {
			return nil, 1 + strings.Count(text[:len(text)-len(rest)], "\n"), err
		}
		env, rest = append(env, variable), after
	}
}

// parseVariable reads the variable that text begins with, and adds its name to defined.
func parseVariable(text string, defined map[string]bool) (variable, rest string, err error) {
	m := envName.FindStringSubmatch(text)
	if m == nil {
		return "", "", errors.New("does not begin with NAME=; a name has only ASCII letters, digits and _.:-, and only export may come before it")
	}
	name, text := m[1]+m[2], text[len(m[0]):]
	var value string
	switch quoted := strings.TrimLeft(text, " \t"); {
	case strings.HasPrefix(quoted, "'"):
		value, rest, err = parseSingleQuoted(quoted)
	case strings.HasPrefix(quoted, `"`):
		value, rest, err = parseDoubleQuoted(quoted, defined)
	default:
		value, rest, err = parseBare(text, defined)
	}
	if err == nil && strings.ContainsAny(value, "\x00\uFFFD") {
		err = errors.New("is not in UTF-8; save the file in that encoding")
	}
	defined[name] = true
	return name + "=" + value, rest, err
}

var errQuotes = errors.New("has a quote that is not closed, or text after the closing one; put the value in the other sort of quotes")

func parseSingleQuoted(text string) (value, rest string, err error) {
	m := singleQuoted.FindStringSubmatch(text)
	if m == nil {
		return "", "", errQuotes
	}
	return strings.ReplaceAll(m[1], `\'`, "'"), text[len(m[0]):], nil
}

func parseDoubleQuoted(text string, defined map[string]bool) (value, rest string, err error) {
	m := doubleQuoted.FindStringSubmatch(text)
	if m == nil || !lineRest.MatchString(text[len(m[0]):]) {
		return "", "", errQuotes
	}
	value, rest = m[1], text[len(m[0]):]
	pairs := backslashed.FindAllString(value, -1)
	if slices.ContainsFunc(pairs, func(pair string) bool { return escapes[pair] != "" }) {
		if mayBeLiteral(value, pairs) {
			return "", "", errors.New(`has a backslash that may be meant as itself or as an escape such as \n; put the value in single quotes, with any line break or tab typed as itself`)
		}
		value = backslashed.ReplaceAllStringFunc(value, func(pair string) string { return escapes[pair] })
	}
	return value, rest, checkNoReference(backslashed.ReplaceAllString(m[1], " "), defined)
}

// mayBeLiteral reports whether a value's backslashes could be meant as themselves. The
// readers of this format disagree about two in a row, but in a path either reading works.
func mayBeLiteral(value string, pairs []string) bool {
	return windowsPath.MatchString(value) || separator.MatchString(value) ||
		slices.Contains(pairs, `\\`) && !doubledPath.MatchString(value) ||
		slices.ContainsFunc(pairs, func(pair string) bool { return escapes[pair] == "" })
}

func parseBare(text string, defined map[string]bool) (value, rest string, err error) {
	value, rest, _ = strings.Cut(text, "\n")
	value = strings.TrimSpace(comment.Split(value, 2)[0])
	if oddQuotes.MatchString(value) {
		return "", "", errors.New("has backticks or curly quotes around its value; use straight quotes")
	}
	return value, rest, checkNoReference(value, defined)
}

// checkNoReference lets a password hold $, unless it reads as a variable. It does
// not look at the environment, so that every server gives a file the same verdict.
func checkNoReference(value string, defined map[string]bool) error {
	isDefined := func(m []string) bool { return defined[m[1]] }
	if plainReference.MatchString(value) || slices.ContainsFunc(reference.FindAllStringSubmatch(value, -1), isDefined) {
		return errors.New("has $ before a variable's name, which is not expanded; write the value itself, or put it in single quotes to keep the $")
	}
	return nil
}
