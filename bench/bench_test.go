package main

import (
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"
)

func TestMain(m *testing.M) {
	runIfChild()
	m.Run()
}

// At this size the figures mean nothing, so only failures count. The Node peers are left out, since they must be installed.
func TestEveryWorkloadRuns(t *testing.T) {
	opts := options{runs: 1, scale: 0.002, peerScale: 1, peers: true, sizes: []int{10_000}, point: point{Servers: 2, Kinds: 3, Queues: 2}}
	chosen, err := choose(opts)
	if err != nil {
		t.Fatal(err)
	}
	r := newRunner(opts, t.Output())
	results := r.measureAll(t.Context(), slices.DeleteFunc(chosen, func(g group) bool { return g.name == "node" }))
	var report strings.Builder
	r.report(&report, results)
	for _, res := range results {
		t.Run(res.name+"/"+string(res.store), func(t *testing.T) {
			if _, ok := errors.AsType[missingProgramError](res.err); ok {
				t.Skip(res.err)
			}
			if res.err != nil {
				t.Fatal(res.err)
			}
			if !(res.ours >= 0) || math.IsInf(res.ours, 0) || (res.against.measure != nil && res.theirs <= 0) {
				t.Errorf("figures are %v and %v", res.ours, res.theirs)
			}
			if row := "| " + string(res.store) + " | " + res.label() + " | "; !strings.Contains(report.String(), row) {
				t.Errorf("the report has no row %q", row)
			}
		})
	}
}

func TestVerdict(t *testing.T) {
	either := target{ratio: 0.7, bound: 200}
	both := target{ratio: 0.7, bound: 200, both: true}
	for name, c := range map[string]struct {
		unit         unit
		target       target
		ours, theirs float64
		err          error
		want         verdict
	}{
		"faster":            {perSecond, times(2, 3), 200, 100, nil, met},
		"not fast enough":   {perSecond, times(2, 3), 199, 100, nil, missed},
		"sooner":            {milliseconds, times(2, 3), 1, 2, nil, met},
		"later":             {milliseconds, times(2, 3), 2, 1, nil, missed},
		"under the bound":   {milliseconds, target{bound: 20}, 19, 0, nil, met},
		"at the bound":      {milliseconds, target{bound: 20}, 20, 0, nil, missed},
		"only the bound":    {perSecond, either, 201, 1000, nil, met},
		"only the ratio":    {perSecond, either, 80, 100, nil, met},
		"neither":           {perSecond, either, 60, 100, nil, missed},
		"at most the bound": {milliseconds, target{bound: 20, inclusive: true}, 20, 0, nil, met},
		"both":              {perSecond, both, 201, 200, nil, met},
		"both, no ratio":    {perSecond, both, 201, 1000, nil, missed},
		"both, no bound":    {perSecond, both, 80, 100, nil, missed},
		"both, alone":       {perSecond, both, 201, 0, nil, unjudged},
		"without its peer":  {perSecond, times(2, 3), 200, 0, nil, unjudged},
		"no figure":         {milliseconds, target{bound: 20}, 0, 0, io.EOF, failed},
	} {
		res := result{workload: workload{unit: c.unit, target: c.target}, ours: c.ours, theirs: c.theirs, err: c.err}
		if got := res.verdict(); got != c.want {
			t.Errorf("%s: verdict is %q, want %q", name, got, c.want)
		}
		if err := shortfall([]result{res}); (err != nil) != (c.want == missed || c.want == failed) {
			t.Errorf("%s: shortfall is %v", name, err)
		}
	}
}

func TestStatistics(t *testing.T) {
	if odd, even := median([]float64{9, 1, 2}), median([]float64{9, 1, 2, 4}); odd != 2 || even != 3 {
		t.Errorf("medians are %v and %v, want 2 and 3", odd, even)
	}
	var waits []time.Duration
	for i := range 200 {
		waits = append(waits, time.Duration(200-i)*time.Second)
	}
	for p, want := range map[float64]float64{50: 100_000, 99: 198_000, 100: 200_000} {
		if got := percentile(waits, p); got != want {
			t.Errorf("p%v is %v, want %v", p, got, want)
		}
	}
}

func TestGrowth(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		steps  []step
		growth float64
		want   verdict
	}{
		"linear":              {[]step{{took: 10 * ms}, {took: 1000 * ms}, {took: 10_000 * ms}}, 10, met},
		"worse at the end":    {[]step{{took: 10 * ms}, {took: 1000 * ms}, {took: 13_000 * ms}}, 13, missed},
		"worse at the start":  {[]step{{took: 10 * ms}, {took: 4000 * ms}, {took: 8000 * ms}}, 20, missed},
		"too quick to judge":  {[]step{{took: ms}, {took: ms}, {took: 19 * ms}}, 0, met},
		"too much for memory": {[]step{{took: ms}, {took: ms}, {took: ms, memory: 100}}, 0, missed},
	} {
		s := series{sizes: []int{1000, 100_000, 1_000_000}, steps: c.steps}
		if math.Abs(s.growth()-c.growth) > 1e-9 || s.verdict() != c.want {
			t.Errorf("%s: growth %v is %q, want %v and %q", name, s.growth(), s.verdict(), c.growth, c.want)
		}
	}
}

func TestChart(t *testing.T) {
	path, river := filepath.Join(t.TempDir(), "chart.svg"), reference{name: "River", peer: true}
	err := writeChart(path, []result{
		{workload: workload{name: "bulk", store: onSQLite, unit: perSecond, against: river}, ours: 2000, theirs: 1000},
		{workload: workload{name: "pickup", store: onSQLite, unit: milliseconds, against: river}, ours: 1, theirs: 5000},
	})
	svg, _ := os.ReadFile(path)
	for _, want := range []string{`width="470.0"`, `width="235.0"`, "errand 2,000/s", "River 1,000/s"} {
		if err != nil || !strings.Contains(string(svg), want) || strings.Contains(string(svg), "pickup") {
			t.Fatalf("want %s and no latency, got %v and:\n%s", want, err, svg)
		}
	}
}

func TestBadFlags(t *testing.T) {
	for flags, want := range map[string]string{
		"-store mysql":                 `no store is called "mysql"`,
		"-only bulk,drain":             `no group or workload is called "drain"`,
		"-store sqlite -only snapshot": "none of those workloads",
		"-runs 0":                      "must be above 0",
		"-servers -1":                  "must not be negative",
		"bulk":                         `unexpected argument "bulk"`,
	} {
		err := run(t.Context(), strings.Fields(flags), io.Discard, io.Discard)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", flags, err, want)
		}
	}
}

func TestProfilesWithoutPeers(t *testing.T) {
	t.Run("in this process", func(t *testing.T) { testProfiles(t, "-only bulk -peers=false") })
	t.Run("in a child", func(t *testing.T) { testProfiles(t, "-only mixed -servers 2 -kinds 3 -queues 1 -alone") })
}

func testProfiles(t *testing.T, row string) {
	cpu, mem := filepath.Join(t.TempDir(), "cpu"), filepath.Join(t.TempDir(), "mem")
	flags := append(strings.Fields("-store sqlite -runs 2 -scale 0.01 "+row), "-cpuprofile", cpu, "-memprofile", mem)
	var progress strings.Builder
	if err := run(t.Context(), flags, io.Discard, &progress); err != nil {
		t.Fatal(err)
	}
	if runs := strings.Count(progress.String(), "\n"); runs != 2 {
		t.Errorf("want errand's two runs alone, got:\n%s", &progress)
	}
	for _, path := range []string{cpu, mem} {
		data, err := os.ReadFile(path)
		if err == nil {
			_, err = profile.ParseData(data)
		}
		if err != nil {
			t.Error(err)
		}
	}
}
