package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/errand/errand/internal/dev/testserver"
)

// trialTimeout turns a run that hangs into a failure of its row.
const trialTimeout = 5 * time.Minute

// A runner takes measurements one at a time, and holds what they share.
type runner struct {
	options
	progress io.Writer
	profiles profiles
	servers  scope
	postgres *testserver.Postgres
	settings map[backend]string // as each store reported them
	binary   string
	nodeDir  string // where the Node peers are installed
}

func newRunner(opts options, progress io.Writer) *runner {
	return &runner{
		options:  opts,
		progress: progress,
		profiles: profiles{cpuPath: opts.cpuProfile, memPath: opts.memProfile},
		settings: map[backend]string{},
	}
}

func (r *runner) measureAll(ctx context.Context, chosen []group) (results []result) {
	defer func() {
		if err := r.servers.close(); err != nil {
			fmt.Fprintln(r.progress, err)
		}
	}()
	for i, g := range chosen {
		for _, w := range g.workloads {
			if ctx.Err() != nil {
				return results
			}
			for _, res := range r.rows(ctx, w, g.scenarios[w.name]) {
				res.group = &chosen[i]
				results = append(results, res)
			}
		}
	}
	return results
}

func (r *runner) rows(ctx context.Context, w workload, s scenario) []result {
	if s != nil {
		return r.grow(ctx, w, s)
	}
	res := result{workload: w}
	res.ours, res.theirs, res.err = r.alternate(ctx, w)
	return []result{res}
}

// alternate runs errand and its reference in turn, and returns their medians.
func (r *runner) alternate(ctx context.Context, w workload) (ours, theirs float64, err error) {
	var ourRuns, theirRuns []float64
	for i := range r.runs {
		figure, err := r.once(ctx, w, i, "errand", w.errand, &r.profiles)
		if err != nil {
			return 0, 0, err
		}
		ourRuns = append(ourRuns, figure)

		figure = w.against.stated
		if w.against.measure != nil && !r.alone && (r.peers || !w.against.peer) {
			if figure, err = r.once(ctx, w, i, w.against.name, w.against.measure, &profiles{}); err != nil {
				return 0, 0, err
			}
		}
		theirRuns = append(theirRuns, figure)
	}
	return median(ourRuns), median(theirRuns), nil
}

func (r *runner) once(ctx context.Context, w workload, i int, who string, m measure, p *profiles) (float64, error) {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	t := &trial{ctx: ctx, abort: abort, runner: r, store: w.store, point: w.point, mix: newMix(w.point, r.seed), profiles: p}
	fmt.Fprintf(r.progress, "%-8s %-12s %d/%d %-12s ", w.store, w.label(), i+1, r.runs, who)
	figure, err := t.run(m)
	if err != nil {
		fmt.Fprintln(r.progress, err)
		return 0, fmt.Errorf("%s: %w", who, err)
	}
	fmt.Fprintf(r.progress, "%12s  (%.2f s, this process's CPU %.2f s)\n", w.unit.format(figure), t.wall.Seconds(), t.cpu.Seconds())
	return figure, nil
}

func median(figures []float64) float64 {
	slices.Sort(figures)
	return (figures[(len(figures)-1)/2] + figures[len(figures)/2]) / 2
}

// percentile returns the smallest sample that p percent of them do not exceed,
// in milliseconds.
func percentile(samples []time.Duration, p float64) float64 {
	slices.Sort(samples)
	return inMilliseconds(samples[int(math.Ceil(p*float64(len(samples))/100))-1])
}

func inMilliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
