package sqlitedb

import (
	"database/sql"
	"database/sql/driver"
	"log/slog"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"modernc.org/sqlite"
)

func captureLog(t *testing.T) *strings.Builder {
	log, before := new(strings.Builder), slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(log, nil)))
	t.Cleanup(func() { slog.SetDefault(before) })
	return log
}

func warningsOf(t *testing.T, s *Store) string {
	t.Helper()
	warnings, err := s.Check(t.Context())
	must(t, err)
	return strings.Join(warnings, "\n")
}

// claimedVersion is the version of SQLite that the driver "claimant" says it has.
var claimedVersion string

func init() {
	claimant := new(sqlite.Driver)
	claimant.MustRegisterScalarFunction("sqlite_version", 0, func(*sqlite.FunctionContext, []driver.Value) (driver.Value, error) {
		return claimedVersion, nil
	})
	sql.Register("claimant", claimant)
}

func TestDriverWithTheResetBugIsReported(t *testing.T) {
	reported := func(dsn, version string) bool {
		log := captureLog(t)
		claimedVersion = version
		db, err := sql.Open("claimant", dsn)
		must(t, err)
		defer db.Close()
		checked := strings.Contains(warningsOf(t, open(t, db)), "SQLite "+version+", whose WAL-reset bug")
		if logged := strings.Contains(log.String(), "WAL-reset bug"); logged != checked {
			t.Errorf("%s: logged is %t, and checked %t", version, logged, checked)
		}
		return checked
	}
	path := newPath(t)
	if reported(path, "3.51.2") {
		t.Error("the bug was reported of a database with a rollback journal")
	}
	for version, want := range map[string]bool{
		"3.37.0": true, "3.44.5": true, "3.44.6": false, "3.45.7": true, "3.50.6": true, "3.50.7": false,
		"3.51.2": true, "3.51.3": false, "3.51.10": false, "3.52.0": false, "3.53.1": false,
	} {
		if got := reported(path+wal, version); got != want {
			t.Errorf("%s: reported is %t", version, got)
		}
	}
}

func TestLogThatCannotBeEmptiedIsToldOnce(t *testing.T) {
	log := captureLog(t)
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		s := open(t, newPool(t, path, 0), Dedicated())
		reader, err := newPool(t, path, 0).Begin()
		must(t, err)
		wantAnswer(t, reader, "SELECT count(*) FROM errand_store", "1")
		write := func() {
			time.Sleep(walRest)
			must(t, s.Insert(t.Context(), newJobs(1)))
		}
		write()
		must(t, os.Truncate(path+"-wal", walAlarm+1)) // SQLite ignores what follows its last frame
		for range 5 {
			write()
		}
		if warnings := warningsOf(t, s); strings.Count(log.String(), "keeps failing") != 1 || !strings.Contains(warnings, "keeps failing") {
			t.Errorf("Check says %q, and the log:\n%s", warnings, log)
		}
		must(t, reader.Rollback())
		write()
		if warnings := warningsOf(t, s); warnings != "" || !strings.Contains(log.String(), "works again") {
			t.Errorf("once the reader is gone, Check says %q, and the log:\n%s", warnings, log)
		}
	})
}
