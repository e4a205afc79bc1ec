package search

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"unicode"
)

// headline returns an error's first line, or all of it if that line only introduces the rest,
// such as a body of JSON.
func headline(errorText string) string {
	line, rest, _ := strings.Cut(errorText, "\n")
	line = strings.TrimSpace(line)
	if line == "" || strings.HasPrefix(strings.TrimSpace(rest), "{") || strings.ContainsAny(line[len(line)-1:], "{[:") {
		return errorText
	}
	return line
}

// causeWords is how many words of an error tell its cause. A bound in bytes would
// fall at another word for each length of ID.
const causeWords = 100

// groupOf names a kind and the cause of an error: the words of its headline, less those
// that vary from job to job.
func groupOf(kind, errorText string) uint64 {
	cause := append(append(make([]byte, 0, 256), kind...), '\n')
	var before string
	gap, word, rest := nextWord(headline(errorText))
	for n := 0; word != "" && n < causeWords; n++ {
		nextGap, next, nextRest := nextWord(rest)
		if !varies(word) || isCode(before, gap, word, nextGap+next) {
			cause = append(append(cause, word...), ' ')
		}
		before, gap, word, rest = word, nextGap, next, nextRest
	}
	hash := fnv.New64a()
	_, _ = hash.Write(cause) // a hash never fails
	return hash.Sum64()
}

func groupID(group uint64) string { return fmt.Sprintf("%016x", group) }

// nextWord splits off a word with what comes before it. An address or a UUID is one word.
func nextWord(text string) (gap, word, rest string) {
	begins := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	start := strings.IndexFunc(text, begins)
	if start < 0 {
		return text, "", ""
	}
	gap, word = text[:start], text[start:]
	if end := strings.IndexFunc(word, func(r rune) bool { return !begins(r) && !strings.ContainsRune("_-.@+", r) }); end >= 0 {
		word, rest = word[:end], word[end:]
	}
	return gap, strings.TrimRight(word, "."), rest
}

// varies reports whether a word looks like a number, an address or an ID, which may have
// no digit, as in req_aBcDeFgHiJ.
func varies(word string) bool {
	if strings.ContainsAny(word, "0123456789@") {
		return true
	}
	// Random letters have more capitals than a name such as ERR_InvalidToken.
	_, tail, _ := strings.Cut(word, "_")
	capitals := countRunes(tail, unicode.IsUpper)
	return len(tail) >= 8 && 4*capitals > len(tail) && strings.ContainsFunc(tail, unicode.IsLower)
}

func countRunes(text string, counts func(rune) bool) (n int) {
	for _, r := range text {
		if counts(r) {
			n++
		}
	}
	return n
}

// codeNames end the words that a status or an error's code follows.
var codeNames = []string{"status", "code", "errno", "sqlstate", "error", "signal", "http", "exit"}

// statusLeads are the words after which a number from 400 to 599 is an HTTP status.
var statusLeads = []string{"returned", "answered", "responded", "response", "got", "with", "failed", "1.0", "1.1", "2.0"}

// isCode reports whether a word with a digit says what went wrong, and not to whom. after is
// the text up to the end of the next word.
func isCode(before, gap, word, after string) bool {
	const longestCode = 6
	namesID := before == "id" || strings.HasSuffix(before, "_id") || strings.HasSuffix(before, "ID") || strings.HasSuffix(before, "Id")
	before = strings.ToLower(before)
	if slices.ContainsFunc(codeNames, func(name string) bool { return strings.HasSuffix(before, name) }) {
		return len(word) <= longestCode || countRunes(word, unicode.IsDigit) == 1 && strings.Contains(word, "_") // as in 3ds_required
	}
	if isStatus := len(word) == 3 && word >= "400" && word < "600"; !isStatus || namesID {
		return false
	}
	// After a quote and a colon, a number is a value in JSON unless the error ends with it.
	startsClause := before == "" || strings.ContainsAny(gap, "([") || strings.HasSuffix(gap, ": ") && (gap != `": ` || after == "")
	hasTitle := len(after) > 1 && after[0] == ' ' && unicode.IsUpper(rune(after[1])) // as in 503 Service Unavailable
	return startsClause || hasTitle || slices.Contains(statusLeads, before)
}
