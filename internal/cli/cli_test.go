package cli

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"
)

func TestNoRuneThatATerminalActsOnSurvives(t *testing.T) {
	const text = "a\x1b[2J\x00\a\r\t\x7f\u009b\u202e\u2028\xff\né日本"
	if got, want := line(text), `a\x1b[2J\x00\a\r\t\x7f\u009b\u202e\u2028`+"\ufffd"+`\né日本`; got != want {
		t.Errorf("line: got %s, want %s", got, want)
	}
	if got, want := paragraph("a\r\n\tb\x1b\n", "> "), "a\n>     b\\x1b"; got != want {
		t.Errorf("paragraph: got %q, want %q", got, want)
	}
	var back string
	encoded := new(output).encode(text)
	if err := json.Unmarshal([]byte(encoded), &back); err != nil || back != strings.ToValidUTF8(text, "\ufffd") ||
		strings.ContainsFunc(encoded, unsafeRune) || !utf8.ValidString(encoded) {
		t.Errorf("JSON: got %q, which decodes to %q, %v", encoded, back, err)
	}
}

func TestReportHidesPasswords(t *testing.T) {
	for text, want := range map[string]string{
		`unknown command "postgres://u:p@ss@db/x"`:    `unknown command "postgres://u:xxxxx@db/x"`,
		`"redis://:pass-cut-sh" is not an ID`:         `"redis://:xxxxx" is not an ID`,
		`GET http://127.0.0.1:80: 500`:                `GET http://127.0.0.1:80: 500`,
		`no store in "postgres://db:5432/x?schema=y"`: `no store in "postgres://db:5432/x?schema=y"`,
	} {
		var got strings.Builder
		if report(&got, errors.New(text)); got.String() != "errand: "+want+"\n" {
			t.Errorf("got %q, want %q", got.String(), want)
		}
	}
}

func TestProgressShowsOnlyLongWork(t *testing.T) {
	for inPlace, want := range map[bool]string{false: "two\n3\\x1b\n", true: "two\r   \r3\\x1b\r     \r"} {
		synctest.Test(t, func(t *testing.T) {
			var got strings.Builder
			p := (&output{stderr: &got}).startProgress()
			p.inPlace = inPlace
			for _, text := range []string{"one", "two", "two", "3\x1b"} {
				p.showf("%s", text)
				<-time.After(p.interval)
			}
			if p.clear(); got.String() != want {
				t.Errorf("got %q, want %q", got.String(), want)
			}
		})
	}
}

func TestClockSkewAllowsForTheRoundTrip(t *testing.T) {
	asked := time.Now()
	for theirs, want := range map[time.Duration]string{
		-time.Minute: "1m00s ahead of", -time.Second: "", 9 * time.Second: "", 40 * time.Second: "30s behind",
	} {
		got := judgeClock(asked, asked.Add(theirs), asked.Add(10*time.Second))
		if (len(got) == 0) != (want == "") || len(got) > 0 && !strings.Contains(got[0].Detail, want) {
			t.Errorf("%s: got %v, want %q", theirs, got, want)
		}
	}
}
