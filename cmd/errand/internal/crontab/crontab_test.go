package crontab

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"

	"github.com/errand/errand/host/config"
)

func parse(t *testing.T, text, user string) *Table {
	t.Helper()
	table, err := Parse(strings.NewReader(text), Options{Zone: "Europe/Paris", Home: "/home/app", User: user})
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func same[T any](t *testing.T, got, want T, options ...cmp.Option) {
	t.Helper()
	if diff := cmp.Diff(want, got, append(options, cmpopts.EquateEmpty())...); diff != "" {
		t.Error(diff)
	}
}

const sample = `# m h dom mon dow command
MAILTO=""
0 0 13 * fri   /opt/backup.sh --mode=full # nightly

  SHELL = /bin/bash
GREETING=' $USER # kept '
"HOME"=/srv
CRON_TZ=Asia/Tokyo
@daily	cd /x && nice -n 5 python3 backup.py
`

func TestSettingsApplyToLaterLines(t *testing.T) {
	want := &Table{Entries: []Entry{
		{Line: 3, Name: "backup", Schedule: "unix:0 0 13 * fri", Zone: "Europe/Paris", Run: "/opt/backup.sh --mode=full # nightly", Dir: "/home/app"},
		{
			Line: 9, Name: "backup-2", Schedule: "@daily", Zone: "Asia/Tokyo", Run: "cd /x && nice -n 5 python3 backup.py", Shell: "/bin/bash", Dir: "/srv",
			Env: map[string]string{"SHELL": "/bin/bash", "GREETING": " $USER # kept ", "HOME": "/srv", "CRON_TZ": "Asia/Tokyo"},
		},
	}}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{sample, strings.TrimSpace(sample), "\uFEFF" + strings.ReplaceAll(sample, "\n", "\r\n"), utf16} {
		same(t, parse(t, text, ""), want)
	}
}

func TestPercent(t *testing.T) {
	for text, want := range map[string][2]string{
		`date +\%F`:          {`date +%F`, ""},
		`cat%`:               {`cat`, ""},
		`cat%a%%b 5\% \n`:    {`cat`, "a\n\nb 5% \\n\n"},
		`cat%a%`:             {`cat`, "a\n"},
		`echo '50%' done`:    {`echo '50`, "' done\n"},
		`find -exec x {} \;`: {`find -exec x {} \;`, ""},
		`echo \\%a\\%b`:      {`echo \`, "a\\%b\n"},
		`echo \`:             {`echo \`, ""},
	} {
		e := parse(t, "* * * * * "+text, "").Entries[0]
		same(t, [2]string{e.Run, e.Stdin}, want)
	}
}

func TestLinesThatCannotBeCarriedOver(t *testing.T) {
	for text, want := range map[string]string{
		"@reboot run":            "continuous",
		"@every 5m run":          "cron has no @every",
		"61 * * * * run":         "minute",
		"0 0 * * run it":         "run",
		"0~30 * * * * run":       "random",
		"0 0 * * *":              "no command",
		"0 0 * * * %input":       "no command",
		"0 0 0 * * MON run":      "sixth",
		"@daily a $(date +%F)":   `write each as \%`,
		"0 0 * * * -n run":       "option -n",
		"0 0 * * * root run":     "--user",
		"0 0 * * * caf\xe9":      "UTF-8",
		"export A=1":             "neither",
		`A="open`:                "quote",
		"LOGNAME=x":              "LOGNAME",
		"MAILTO=ops@example.com": "no mail",
		"RANDOM_DELAY=30":        "on time",
	} {
		table := parse(t, "# caf\xe9\n"+text+"\n@hourly next", "")
		if len(table.Entries) != 1 || len(table.Omitted) != 1 || table.Omitted[0].Line != 2 || !strings.Contains(table.Omitted[0].Reason, want) {
			t.Errorf("%q gave %+v, want line 2 left out for %q", text, table, want)
		}
	}
	same(t, parse(t, "CRON_TZ=Mars\n@daily run", ""),
		&Table{Omitted: []Omission{{2, "@daily run", `CRON_TZ: "Mars" is not an IANA zone such as Europe/Paris`}}})
}

func TestSystemCrontab(t *testing.T) {
	table := parse(t, "17 *\t* * *\troot\tcd / && run-parts /etc/cron.hourly\n@daily www-data tidy", "root")
	same(t, table, &Table{
		Entries: []Entry{{Line: 1, Name: "run-parts", Schedule: "unix:17 * * * *", Run: "cd / && run-parts /etc/cron.hourly"}},
		Omitted: []Omission{{2, "@daily www-data tidy", `it runs as "www-data", and a server runs every command as its own user`}},
	}, cmpopts.IgnoreFields(Entry{}, "Zone", "Dir"))
}

func TestConfigReadsBackAsWritten(t *testing.T) {
	table := parse(t, "a.b=null\nno=007\nEMPTY=\nA_B=1\nab=~\nESC=\x1b[2J\u202e\tx\n@reboot \x1b\n"+
		`@daily null "it's" ${HOME} \n #: {é}%a%b`+"\n@daily 123", "")
	text := strings.Join(table.Config(), "\n")
	if strings.ContainsAny(text, "\x1b\u202e\t") {
		t.Errorf("the config is not safe to print: %q", text)
	}
	same(t, len(table.Entries), 2)
	wantReadBack(t, table, filepath.Join(t.TempDir(), "errand.yaml"))
}

// wantReadBack saves a table's config as file, and loads the same entries from it.
func wantReadBack(t *testing.T, table *Table, file string) {
	t.Helper()
	text := strings.Join(table.Config(), "\n")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	var loaded struct {
		Commands map[string]struct {
			Entry
			Missed, Overlap string
		}
	}
	if _, err := config.Load(&loaded, config.Options{File: file, EnvPrefix: "CRONTAB_TEST_"}); err != nil {
		t.Fatalf("%v\n%q", err, text)
	}
	same(t, len(loaded.Commands), len(table.Entries))
	for _, e := range table.Entries {
		same(t, loaded.Commands[e.Name].Entry, e, cmpopts.IgnoreFields(Entry{}, "Line", "Name"))
	}
}

func TestLocalZone(t *testing.T) {
	for tz, want := range map[string]string{":Asia/Tokyo": "Asia/Tokyo", "CET-1CEST": ""} {
		t.Setenv("TZ", tz)
		if got, err := LocalZone(); (err == nil) != (want != "") || err == nil && got != want {
			t.Errorf("TZ=%s gave %q, %v", tz, got, err)
		}
	}
	link := filepath.Join(t.TempDir(), "localtime")
	if err := os.Symlink("../usr/share/zoneinfo/Europe/Paris", link); err != nil || link[0] != '/' {
		t.Skip("no links by absolute paths here:", err)
	}
	t.Setenv("TZ", link)
	if got, err := LocalZone(); got != "Europe/Paris" || err != nil {
		t.Errorf("the link gave %q, %v", got, err)
	}
}
