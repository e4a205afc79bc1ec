package script

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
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
	reference    = regexp.MustCompile(`\$\{?([A-Za-z]\w*)`)
	oddQuotes    = regexp.MustCompile("^(`.*`|[“„].*[”“]|‘.*’)$")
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
	env, line, err := parseEnv(string(decodeText(data)))
	if err != nil {
		return nil, fmt.Errorf("line %d of %s %w", line, name, err)
	}
	return env, nil
}

// parseEnv returns the number of the line that an error is about.
func parseEnv(text string) (env []string, line int, err error) {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	defined := map[string]bool{}
	for rest := text; ; {
		rest = strings.TrimLeft(rest, " \t\n\u00a0"+byteOrderMark) // files that were joined have a mark each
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
		return "", "", errors.New("is not NAME=value in UTF-8")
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
		if windowsPath.MatchString(value) || slices.ContainsFunc(pairs, func(pair string) bool { return escapes[pair] == "" }) {
			return "", "", errors.New(`has a backslash that may be meant as itself or as an escape such as \n; put the value in single quotes, or double each backslash`)
		}
		value = backslashed.ReplaceAllStringFunc(value, func(pair string) string { return escapes[pair] })
	}
	return value, rest, checkNoReference(strings.ReplaceAll(m[1], `\$`, ""), defined)
}

func parseBare(text string, defined map[string]bool) (value, rest string, err error) {
	value, rest, _ = strings.Cut(text, "\n")
	value = strings.TrimSpace(comment.Split(value, 2)[0])
	if oddQuotes.MatchString(value) {
		return "", "", errors.New("has backticks or curly quotes around its value; use straight quotes")
	}
	return value, rest, checkNoReference(value, defined)
}

// checkNoReference lets a password hold $, unless what follows is the name of a variable.
func checkNoReference(value string, defined map[string]bool) error {
	for _, m := range reference.FindAllStringSubmatch(value, -1) {
		if defined[m[1]] || os.Getenv(m[1]) != "" {
			return errors.New("has $ before a variable's name, which is not expanded; write the value itself, or put it in single quotes to keep the $")
		}
	}
	return nil
}
