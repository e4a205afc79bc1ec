package console

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// UnsafeRune reports whether a terminal would act on r, or reorder text for it, instead of showing it.
func UnsafeRune(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxASCII && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

func escape(text string, spell func(rune) string) string {
	var out strings.Builder
	for _, r := range text { // A byte that is not UTF-8 becomes U+FFFD.
		if UnsafeRune(r) {
			out.WriteString(spell(r))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Line makes any text one harmless line.
func Line(text string) string {
	return escape(text, func(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") })
}

// Paragraph is line for text that may keep its line breaks. Later lines are
// indented, so that none passes for a line of errand's own.
func Paragraph(text, indent string) string {
	lines := strings.Split(strings.TrimRight(text, "\r\n"), "\n")
	for i, l := range lines {
		lines[i] = Line(strings.ReplaceAll(strings.TrimSuffix(l, "\r"), "\t", "    "))
	}
	return strings.Join(lines, "\n"+indent)
}

// harmlessJSON escapes what compact JSON may still hold raw, all of it inside strings.
func harmlessJSON(compact string) string {
	return escape(compact, func(r rune) string { return fmt.Sprintf(`\u%04x`, r) })
}

// Clip shortens text to n characters.
func Clip(text string, n int) string {
	if utf8.RuneCountInString(text) <= n {
		return text
	}
	return fmt.Sprintf("%.*s…", n-1, text)
}

// Count returns "1 job" or "2 jobs".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// TimeLayout is how times are shown to people.
const TimeLayout = "2006-01-02 15:04:05 MST"

// LocalTime returns t in the user's zone, or nothing if it is zero.
func LocalTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(TimeLayout)
}

// Span rounds a duration to its two largest units.
func Span(d time.Duration) string {
	switch s := int64(max(d, 0) / time.Second); {
	case s < 60:
		return fmt.Sprintf("%ds", s)
	case s < 3600:
		return fmt.Sprintf("%dm%02ds", s/60, s%60)
	case s < 86400:
		return fmt.Sprintf("%dh%02dm", s/3600, s/60%60)
	default:
		return fmt.Sprintf("%dd%02dh", s/86400, s/3600%24)
	}
}

// Ago says how long before now t was, or nothing if it is zero.
func Ago(t, now time.Time) string {
	if t.IsZero() {
		return ""
	}
	return Span(now.Sub(t)) + " ago"
}
