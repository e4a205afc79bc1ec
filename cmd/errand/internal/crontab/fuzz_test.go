package crontab

import (
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	"github.com/errand/errand/cron"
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
		wantReadBack(t, table, file)
		for _, e := range table.Entries {
			if _, err := cron.Parse(e.Schedule); err != nil {
				t.Error(err)
			}
		}
	})
}
