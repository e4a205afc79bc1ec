package config

import (
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/errand/errand/host"
)

// logged returns what use wrote to a log file in a folder that did not exist.
func logged(t *testing.T, settings Logging, use func(*slog.Logger)) (text, dir string) {
	t.Helper()
	dir = filepath.Join(t.TempDir(), "logs")
	settings.Output, settings.File.Path = OutputNone, filepath.Join(dir, "app.log")
	logger, closeLog, err := settings.Open()
	if err != nil {
		t.Fatal(err)
	}
	use(logger)
	if err := closeLog(); err != nil {
		t.Fatal(err)
	}
	data, err := os.ReadFile(settings.File.Path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data), dir
}

func TestLevelsByService(t *testing.T) {
	levels := Levels{"Default": Level(slog.LevelWarn), "user_sync": Level(slog.LevelDebug), "web": Level(slog.LevelError), "web/admin": Level(slog.LevelInfo)}
	text, _ := logged(t, Logging{LogLevel: levels}, func(log *slog.Logger) {
		log.Info("hidden")
		log.Warn("shown")
		for service, level := range map[string]slog.Level{
			"User-Sync": slog.LevelDebug, "web": slog.LevelError, "web/api": slog.LevelError, "web/admin.users": slog.LevelInfo, "webhooks": slog.LevelWarn,
		} {
			log := log.With(host.ServiceKey, service).WithGroup("g").With(host.ServiceKey, "web")
			log.Log(t.Context(), level-1, "hidden")
			log.Log(t.Context(), level, "shown")
		}
	})
	if strings.Contains(text, "hidden") || strings.Count(text, "shown") != 6 {
		t.Errorf("log:\n%s", text)
	}
}

func TestFileCanBeJSONOnItsOwn(t *testing.T) {
	text, _ := logged(t, Logging{File: LogFile{Format: FormatJSON}}, func(log *slog.Logger) {
		log.Debug("hidden")
		log.Info("two\nlines", "n", 1)
	})
	var record struct {
		Msg string
		N   int
	}
	if err := json.Unmarshal([]byte(text), &record); err != nil || record.Msg != "two\nlines" || record.N != 1 {
		t.Errorf("log %q: %v", text, err)
	}
}

func TestFileRotatesAndLosesNothing(t *testing.T) {
	const records = 25
	text, dir := logged(t, Logging{Format: FormatJSON, File: LogFile{MaxSizeMB: 1}}, func(log *slog.Logger) {
		for range records {
			log.Info(strings.Repeat("x", 50_000))
		}
	})
	rotated, _ := filepath.Glob(filepath.Join(dir, "app-*.log"))
	if len(rotated) != 1 {
		t.Fatalf("rotated files: %v", rotated)
	}
	old, err := os.ReadFile(rotated[0])
	if got := strings.Count(string(old)+text, "\n"); err != nil || got != records {
		t.Errorf("%d records kept: %v", got, err)
	}
}

func TestBadLogFileFailsAtOnce(t *testing.T) {
	dir := t.TempDir()
	plain := filepath.Join(dir, "plain")
	if err := os.WriteFile(plain, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{dir, filepath.Join(plain, "app.log")} {
		if _, _, err := (Logging{File: LogFile{Path: path}}).Open(); err == nil || !strings.Contains(err.Error(), "cannot open the log file") {
			t.Errorf("Open of %s = %v", path, err)
		}
	}
}

func TestCloseReportsALostRecord(t *testing.T) {
	log, closeLog, err := Logging{Output: OutputNone, Format: FormatJSON, File: LogFile{Path: filepath.Join(t.TempDir(), "a.log"), MaxSizeMB: 1}}.Open()
	if err != nil {
		t.Fatal(err)
	}
	log.Info(strings.Repeat("x", 1<<20))
	if err := closeLog(); err == nil || !strings.Contains(err.Error(), "records are missing") {
		t.Errorf("closeLog = %v", err)
	}
}

func TestConsoleKeepsTextAsText(t *testing.T) {
	ownColours := regexp.MustCompile("\x1b\\[[0-9;]*m")
	for _, colour := range []bool{false, true} {
		for _, text := range []string{"a\nERR forged end", "\x1b[2J end", `\x1b[2J end`, "\xff end", "\u009b2J\r end", "\u202e end"} {
			var out strings.Builder
			log := slog.New(FormatConsole.handler(&out, colour))
			log.With("with", text).WithGroup("g").Info(text, "string", text, "error", errors.New(text), "list", []string{text}, text, 1)
			line := strings.TrimSuffix(ownColours.ReplaceAllString(out.String(), ""), "\n")
			if !isPrintable(line) || strings.Count(line, "end") != 6 {
				t.Errorf("%q, colour %v, was written as %q", text, colour, line)
			}
		}
	}
}
