package cron_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// These tests run the cases of Cronos and NCrontab, which are kept outside the project.

var corpusPrefixes = map[string]string{"cronos": "hangfire:", "ncrontab": "azure:"}

// forEachRow runs check on every row of each corpus's table, keyed by the names in its header.
func forEachRow(t *testing.T, table string, check func(t *testing.T, spec string, row map[string]string)) {
	dir := os.Getenv("ERRAND_TESTDATA")
	if dir == "" {
		t.Skip("ERRAND_TESTDATA is not set, so the Cronos and NCrontab cases are skipped")
	}
	for corpus, prefix := range corpusPrefixes {
		name := corpus + "_" + table + ".tsv"
		data, err := os.ReadFile(filepath.Join(dir, "cron", name))
		if err != nil {
			t.Fatal(err)
		}
		lines := strings.Split(strings.TrimSuffix(string(data), "\n"), "\n")
		if len(lines) < 2 {
			t.Fatalf("%s has no rows", name)
		}
		header := strings.Split(lines[0], "\t")
		for i, line := range lines[1:] {
			row := map[string]string{}
			for column, cell := range strings.Split(line, "\t") {
				row[header[column]] = cell
			}
			t.Run(fmt.Sprintf("%s:%d", name, i+2), func(t *testing.T) {
				check(t, prefix+strings.ReplaceAll(row["expression"], `\t`, "\t"), row)
			})
		}
	}
}

func TestCorpusNext(t *testing.T) {
	forEachRow(t, "next", func(t *testing.T, spec string, row map[string]string) {
		from := mustTime(t, row["from"]).In(mustZone(t, row["zone"]))
		if row["inclusive"] == "true" {
			from = from.Add(-time.Nanosecond)
		}
		checkFirings(t, spec, from, row["expected"])
	})
}

func TestCorpusInvalid(t *testing.T) {
	blame := map[string]string{
		"seconds":          ": second field",
		"minutes":          ": minute field",
		"hours":            ": hour field",
		"days-of-month":    ": day of month field",
		"months":           ": month field",
		"days-of-week":     ": day of week field",
		"between-0-and-59": "between 0 and 59",
		"between-1-and-59": "between 1 and 59",
	}
	forEachRow(t, "invalid", func(t *testing.T, spec string, row map[string]string) {
		want := blame[row["blamed_field"]]
		if want != "" && len(strings.Fields(row["expression"])) < 5 {
			want = "want 5 fields" // with too few, which field is which is unknown
		}
		checkRefused(t, spec, want)
	})
}
