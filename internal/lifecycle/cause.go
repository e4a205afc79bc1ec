package lifecycle

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"unicode"
)

// lastError also covers a job that failed with no attempt of its own, such as a batch.
func (j *Job) lastError() string {
	if j.Error != "" || j.State != Failed {
		return j.Error
	}
	if events := j.history.decode(); len(events) > 0 {
		return events[len(events)-1].Reason
	}
	return ""
}

// headline returns an error's first line, or all of it if that line only introduces the rest.
func headline(errorText string) string {
	line, _, _ := strings.Cut(errorText, "\n")
	if line = strings.TrimSpace(line); line == "" || strings.ContainsAny(line[len(line)-1:], "{[:") {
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
		if !varies(word) || isCode(before, gap, word, next) {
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
	_, tail, _ := strings.Cut(word, "_")
	return len(tail) >= 8 && strings.ContainsFunc(tail, unicode.IsUpper) && strings.ContainsFunc(tail, unicode.IsLower)
}

// codeNames end the words that a status or an error's code follows.
var codeNames = []string{"status", "code", "errno", "sqlstate", "error", "signal", "http", "exit"}

// isCode reports whether a word with a digit says what went wrong, and not to whom.
func isCode(before, gap, word, next string) bool {
	const longestCode = 6
	if len(word) > longestCode {
		return false
	}
	namesID := before == "id" || strings.HasSuffix(before, "_id") || strings.HasSuffix(before, "ID") || strings.HasSuffix(before, "Id")
	before = strings.ToLower(before)
	if slices.ContainsFunc(codeNames, func(name string) bool { return strings.HasSuffix(before, name) }) {
		return true
	}
	if isStatus := len(word) == 3 && word >= "400" && word < "600"; !isStatus || namesID {
		return false
	}
	startsClause := before == "" || strings.ContainsAny(gap, "([") || strings.HasSuffix(gap, ": ") && gap != `": `
	hasTitle := next != "" && unicode.IsUpper(rune(next[0])) // as in 503 Service Unavailable
	return startsClause || hasTitle || slices.Contains([]string{"returned", "answered", "responded", "response", "got", "with"}, before)
}
