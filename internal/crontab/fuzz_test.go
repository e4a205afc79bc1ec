package crontab

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/errand/errand/cron"
	"github.com/errand/errand/host/config"
)

// FuzzParse checks that any crontab becomes a config that is safe to print and reads back the same.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"", "# note\r\n*/5 1-3 * JAN mon cd /srv && ./run.sh >> log 2>&1", "@daily date +\\%F%in%put\n@reboot x\n@hourly x",
		"'a b' = \"c\"\nSHELL=/bin/bash\nCRON_TZ=Asia/Tokyo\nHOME=/x\n-0 0 1 * 5 root true", "\xff\xfe@\x00", "E=\x1b\u202e\n@daily \xff\n@daily ~",
	} {
		f.Add(seed, false)
		f.Add(seed, true)
	}
	file := filepath.Join(f.TempDir(), "errand.yaml")
	f.Fuzz(func(t *testing.T, text string, system bool) {
		options := Options{Zone: "UTC", Home: "/home/app"}
		if system {
			options.User = "root"
		}
		table, err := Parse(strings.NewReader(text), options)
		if err != nil || len(table.Entries) == 0 {
			return
		}
		lines := table.Config()
		if strings.ContainsFunc(strings.Join(lines, ""), unicode.IsControl) {
			t.Fatalf("the config is not safe to print: %q", lines)
		}
		if err := os.WriteFile(file, []byte(strings.Join(lines, "\n")), 0o600); err != nil {
			t.Fatal(err)
		}
		var loaded struct {
			Commands map[string]struct {
				Entry
				Missed, Overlap string
			}
		}
		if _, err := config.Load(&loaded, config.Options{File: file, EnvPrefix: "CRONTAB_TEST_"}); err != nil {
			t.Fatalf("%v\n%q", err, lines)
		}
		same(t, len(loaded.Commands), len(table.Entries))
		for _, e := range table.Entries {
			if _, err := cron.Parse(e.Schedule); err != nil {
				t.Error(err)
			}
			same(t, loaded.Commands[e.Name].Entry, e, cmpopts.IgnoreFields(Entry{}, "Line", "Name"))
		}
	})
}
