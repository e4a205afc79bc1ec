package upkeep

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyPersistentFailureIsToldAndOnce(t *testing.T) {
	var log strings.Builder
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	synctest.Test(t, func(t *testing.T) {
		task, failure := New("shop", "sweeping"), errors.New("no broom")
		want := func(lines int, warning string) {
			t.Helper()
			if got := strings.Join(Warnings(task), "\n"); got != warning || strings.Count(log.String(), "\n") != lines {
				t.Fatalf("got %q and this log, want %q and %d lines:\n%s", got, warning, lines, &log)
			}
		}
		for _, err := range []error{failure, failure, nil, failure, failure} {
			task.Tried(err)
		}
		want(0, "")
		for range 10 {
			task.Tried(failure)
		}
		want(1, "sweeping keeps failing: no broom")
		time.Sleep(staleAfter)
		want(1, "")
		task.Tried(failure)
		task.Tried(nil)
		want(2, "")
	})
}
