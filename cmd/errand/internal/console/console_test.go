package console

import (
	"encoding/json"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"
)

func TestNoRuneThatATerminalActsOnSurvives(t *testing.T) {
	const text = "a\x1b[2J\x00\a\r\t\x7f\u009b\u202e\u2028\xff\né日本"
	if got, want := Line(text), `a\x1b[2J\x00\a\r\t\x7f\u009b\u202e\u2028`+"\ufffd"+`\né日本`; got != want {
		t.Errorf("line: got %s, want %s", got, want)
	}
	if got, want := Paragraph("a\r\n\tb\x1b\n", "> "), "a\n>     b\\x1b"; got != want {
		t.Errorf("paragraph: got %q, want %q", got, want)
	}
	var back string
	encoded := new(Output).encode(text)
	if err := json.Unmarshal([]byte(encoded), &back); err != nil || back != strings.ToValidUTF8(text, "\ufffd") ||
		strings.ContainsFunc(encoded, UnsafeRune) || !utf8.ValidString(encoded) {
		t.Errorf("JSON: got %q, which decodes to %q, %v", encoded, back, err)
	}
}

func TestProgressShowsOnlyLongWork(t *testing.T) {
	for inPlace, want := range map[bool]string{false: "two\n3\\x1b\n", true: "two\r   \r3\\x1b\r     \r"} {
		synctest.Test(t, func(t *testing.T) {
			var got strings.Builder
			p := (&Output{stderr: &got}).StartProgress()
			p.inPlace = inPlace
			for _, text := range []string{"one", "two", "two", "3\x1b"} {
				p.Showf("%s", text)
				<-time.After(p.interval)
			}
			p.Clear()
			if got.String() != want {
				t.Errorf("got %q, want %q", got.String(), want)
			}
		})
	}
}
