package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"
)

const (
	// mostGrowth is what ten times the work may cost.
	mostGrowth = 12
	// noticeable is the time under which a step is not judged: it is mostly noise.
	noticeable = 20 * time.Millisecond
	// mostMemory is in MiB.
	mostMemory = 100
)

// A scenario takes a store with n jobs through several timed steps. It runs at
// each size, and each step is a row.
type scenario func(t *trial, n int)

// A step is one timed part of a scenario's run.
type step struct {
	name   string
	took   time.Duration
	memory float64 // the peak in MiB, if a server was at work
}

// A series is one step at each size.
type series struct {
	sizes []int
	steps []step
}

func (t *trial) step(name string, work func()) {
	t.steps = append(t.steps, step{name: name, took: t.timed(work)})
	fmt.Fprintf(t.runner.progress, "\n  %-32s %10s  (this process's CPU %.2f s)", name, showTime(t.wall), t.cpu.Seconds())
}

// serverStep is a step in which this process is only a server, so that its memory counts.
func (t *trial) serverStep(name string, work func()) {
	if t.store == inMemory {
		t.step(name, work)
		return
	}
	runtime.GC() // pools let go at the second collection
	debug.FreeOSMemory()
	t.must(os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)) // forgets the peak so far
	t.step(name, work)
	peak := t.peakMemory(os.Getpid())
	t.steps[len(t.steps)-1].memory = peak
	fmt.Fprintf(t.runner.progress, " %s", mebibytes.format(peak))
}

// grow runs a scenario at each size, and returns a result for each of its steps.
// The largest size is long enough to be steady, and runs once.
func (r *runner) grow(ctx context.Context, w workload, run scenario) (results []result) {
	for _, n := range r.sizes {
		times := r.runs
		if n == slices.Max(r.sizes) {
			times = 1
		}
		n = scaled(n, r.scale)
		var runs [][]step
		for i := range times {
			_, err := r.once(ctx, w, i, fmt.Sprint(n, " jobs"), func(t *trial) float64 {
				start := time.Now()
				run(t, n)
				runs = append(runs, t.steps)
				fmt.Fprint(r.progress, "\n  in all")
				return inMilliseconds(time.Since(start))
			}, &r.profiles)
			if err != nil {
				return []result{{workload: w, err: err}}
			}
		}
		for i, first := range runs[0] {
			if i == len(results) {
				results = append(results, result{workload: w})
			}
			slices.SortFunc(runs, func(a, b []step) int { return int(a[i].took - b[i].took) })
			s := &results[i].series
			s.sizes, s.steps = append(s.sizes, n), append(s.steps, runs[len(runs)/2][i])
			results[i].step = first.name
		}
	}
	return results
}

// growth is the most that ten times the work cost, between neighbouring sizes.
func (s series) growth() (worst float64) {
	for i := 1; i < len(s.steps); i++ {
		if s.steps[i].took >= noticeable {
			tenfolds := math.Log10(float64(s.sizes[i]) / float64(s.sizes[i-1]))
			worst = max(worst, math.Pow(s.steps[i].took.Seconds()/s.steps[i-1].took.Seconds(), 1/tenfolds))
		}
	}
	return worst
}

func (s series) memory() float64 { return s.steps[len(s.steps)-1].memory }

func (s series) verdict() verdict {
	if s.growth() > mostGrowth || s.memory() >= mostMemory {
		return missed
	}
	return met
}

func (r *runner) seriesHeader(w io.Writer) {
	fmt.Fprint(w, "| Store | Scenario | Step |")
	for _, n := range r.sizes {
		fmt.Fprintf(w, " %d |", scaled(n, r.scale))
	}
	fmt.Fprintf(w, " Cost of ten times the work | Peak memory | Result |\n|---|---|---|%s--:|--:|---|\n", strings.Repeat("--:|", len(r.sizes)))
}

func (r result) seriesCells(sizes int) []string {
	figures := make([]string, sizes+2)
	if r.err == nil {
		for i, s := range r.series.steps {
			figures[i] = showTime(s.took)
		}
		if growth := r.series.growth(); growth > 0 {
			figures[sizes] = fmt.Sprintf("%.1f", growth)
		}
		if memory := r.series.memory(); memory > 0 {
			figures[sizes+1] = mebibytes.format(memory)
		}
	}
	return slices.Concat([]string{string(r.store), r.name, r.step}, figures, []string{string(r.verdict())})
}

func showTime(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("%.1f ms", inMilliseconds(d))
	}
	return fmt.Sprintf("%.2f s", d.Seconds())
}
