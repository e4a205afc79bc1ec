package cli

import (
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand/script"
)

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
}
