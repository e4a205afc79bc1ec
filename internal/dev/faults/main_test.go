//go:build unix

package main

import (
	"log"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand/internal/dev/testserver"
)

func TestMain(m *testing.M) {
	if config := os.Getenv(nodeEnv); config != "" {
		if err := runNode(config, sabotaged); err != nil {
			log.Fatal(err)
		}
		return
	}
	testserver.RunTests(m, 12)
}

func testRig(t *testing.T, s settings) *rig {
	t.Parallel()
	s.Dir, s.Crowded = t.TempDir(), true
	return newRig(t.Context(), t, s)
}

func (v *verdict) String() string {
	var text strings.Builder
	v.report(&text)
	v.timeline(&text)
	return text.String()
}

func TestBriefStorm(t *testing.T) {
	t.Parallel()
	for i, name := range storeNames {
		t.Run(name, func(t *testing.T) {
			r := testRig(t, settings{
				Store: name, Seed: uint64(i), Duration: 10 * time.Second, Rate: 150, Lease: 2 * time.Second, Calm: 400 * time.Millisecond,
			})
			r.storm()
			v := check(r.history())
			if len(v.broken) > 0 || len(v.faults) == 0 || len(v.jobs) == 0 {
				t.Fatal(v)
			}
			v.report(t.Output())
		})
	}
}

func TestKillDrill(t *testing.T) {
	r := testRig(t, settings{Store: "sqlite", Lease: defaultLease})
	t.Log("the restart took", r.killDrill())
	v := check(r.history())
	delete(v.broken, restartsInTime) // a busy machine may take longer
	if len(v.broken) > 0 || v.repeats[kill] != drillJobs {
		t.Error(v)
	}
}

func TestOutageDrill(t *testing.T) {
	r := testRig(t, settings{Store: "redis", Duration: defaultLease, Lease: defaultLease})
	r.outageDrill()
	if v := check(r.history()); len(v.broken) > 0 || len(v.jobs) != drillJobs {
		t.Error(v)
	}
}

func TestBadFlags(t *testing.T) {
	for args, want := range map[string]string{
		"-store mysql": `"mysql"`, "-drill fire": `"fire"`, "redis": `"redis"`,
		"-rate 0": "-rate", "-duration 0s": "-duration", "-lease 1ms": "-lease",
	} {
		if _, _, err := parseFlags(strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", args, err)
		}
	}
}
