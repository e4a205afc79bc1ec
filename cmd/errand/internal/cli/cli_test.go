package cli

import (
	"encoding/json"
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/errand/errand/cmd/errand/internal/httpjob"
	"github.com/errand/errand/script"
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
		`"redis://h?password=pass&db=1" is not an ID`: `"redis://h?password=xxxxx&db=1" is not an ID`,
		`GET http://127.0.0.1:80: 500`:                `GET http://127.0.0.1:80: 500`,
		`no store in "postgres://db:5432/x?schema=y"`: `no store in "postgres://db:5432/x?schema=y"`,
	} {
		var got strings.Builder
		report(&got, errors.New(text))
		if got.String() != "errand: "+want+"\n" {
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
			p.clear()
			if got.String() != want {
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

func TestOnlyShortTokensGetAWarning(t *testing.T) {
	long := strings.Repeat("x", 20)
	for given, want := range map[tokens]string{
		{admin: "hush"}: "admin token", {admin: long, viewer: "hush"}: "viewer token", {admin: long}: "",
	} {
		var log strings.Builder
		given.warnIfShort(slog.New(slog.NewTextHandler(&log, nil)))
		if got := log.String(); (got == "") != (want == "") || !strings.Contains(got, want) || strings.Contains(got, "hush") {
			t.Errorf("%v: got %q, want %q", given, got, want)
		}
	}
}

func TestStatusBlamesServersOnlyIfThereAreNone(t *testing.T) {
	for want, info := range map[string]script.Info{
		"Unable":       {Status: script.Unable},
		"Initializing": {Status: script.Initializing, Current: &script.Version{}},
		"no server":    {Status: script.Unable, Current: &script.Version{}},
	} {
		if got := scriptStatus(&info); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestZonesMayHaveWindowsNames(t *testing.T) {
	const zone = "Romance Standard Time"
	defer slog.SetDefault(slog.Default())
	path := filepath.Join(t.TempDir(), "errand.db")
	for _, args := range [][]string{
		{"cron", "@daily", "--zone", zone},
		{"migrate"},
		{"schedules", "set", "nightly", "@daily", "task", "--force", "--zone", zone},
	} {
		if code := Main(append(args, "--store", path)); code != 0 {
			t.Errorf("%q exited with %d", args, code)
		}
	}
	job := httpJobSettings{Schedule: "@daily", Zone: zone}
	job.Settings = httpjob.Settings{URL: "http://127.0.0.1/"}
	d, err := (&settings{HTTPJobs: map[string]httpJobSettings{"ping": job}}).declarations()
	if err != nil || d.schedules[0].Zone != "Europe/Paris" {
		t.Errorf("got %+v, %v", d.schedules, err)
	}
}
