package serve

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/errand/errand/cmd/errand/internal/httpjob"
)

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

func TestHTTPJobsMayHaveWindowsZones(t *testing.T) {
	const zone = "Romance Standard Time"
	job := httpJobSettings{Schedule: "@daily", Zone: zone}
	job.Settings = httpjob.Settings{URL: "http://127.0.0.1/"}
	d, err := (&Settings{HTTPJobs: map[string]httpJobSettings{"ping": job}}).declarations()
	if err != nil || d.schedules[0].Zone != "Europe/Paris" {
		t.Errorf("got %+v, %v", d.schedules, err)
	}
}
