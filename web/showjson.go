package web

import (
	"bytes"
	"fmt"
	"html/template"
	"regexp"
	"strings"

	"github.com/errand/errand/web/internal/words"
)

// shownJSON is indented and coloured JSON.
type shownJSON struct {
	HTML    template.HTML
	Size    int
	Clipped bool
}

var spanTag = regexp.MustCompile(`<[^>]*>`)

// Plain returns the escaped text with no colours, for a text area.
func (s shownJSON) Plain() template.HTML {
	return template.HTML(spanTag.ReplaceAllString(string(s.HTML), ""))
}

// showJSON works on the text and decodes nothing, so numbers keep their digits.
// It stops at a limit, since indenting deep JSON multiplies its size.
func showJSON(data []byte) shownJSON {
	const limit = 64 << 10
	var out strings.Builder
	size, depth := len(data), 0
	newline := func() { out.WriteString("\n" + strings.Repeat("  ", max(depth, 0))) }
	for len(data) > 0 && out.Len() < limit {
		n := 1
		switch c := data[0]; c {
		case ' ', '\t', '\r', '\n':
		case '{', '[':
			out.WriteByte(c)
			if rest := bytes.TrimSpace(data[1:]); len(rest) > 0 && (rest[0] == '}' || rest[0] == ']') {
				out.WriteByte(rest[0])
				data = rest
				break
			}
			depth++
			newline()
		case '}', ']':
			depth--
			newline()
			out.WriteByte(c)
		case ',':
			out.WriteByte(c)
			newline()
		case ':':
			out.WriteString(": ")
		default:
			var class string
			class, n = scalarOf(data)
			if room := limit - out.Len(); n > room {
				fmt.Fprintf(&out, `<span class="%s">%s</span>`, class, escapeScalar(words.Clip(string(data[:n]), room)))
				return shownJSON{template.HTML(out.String()), size, true}
			}
			fmt.Fprintf(&out, `<span class="%s">%s</span>`, class, escapeScalar(string(data[:n])))
		}
		data = data[n:]
	}
	return shownJSON{template.HTML(out.String()), size, len(data) > 0}
}

// scalarOf returns the sort and the length of the scalar that data starts with.
func scalarOf(data []byte) (class string, n int) {
	if data[0] != '"' {
		n = bytes.IndexAny(data, ",]} \t\r\n")
		if n < 0 {
			n = len(data)
		}
		return "literal", n
	}
	for n = 1; n < len(data) && data[n] != '"'; n++ {
		if data[n] == '\\' {
			n++
		}
	}
	n = min(n+1, len(data))
	if bytes.HasPrefix(bytes.TrimSpace(data[n:]), []byte(":")) {
		return "key", n
	}
	return "string", n
}

// escapeScalar writes hidden characters as JSON escapes, so a copy means the same.
func escapeScalar(s string) string {
	var out strings.Builder
	for _, r := range s {
		if hidden(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return template.HTMLEscapeString(out.String())
}
