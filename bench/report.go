package main

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
)

var reportedModules = []string{
	"github.com/riverqueue/river", "github.com/hibiken/asynq",
	"modernc.org/sqlite", "github.com/jackc/pgx/v5", "github.com/redis/go-redis/v9",
}

func (r *runner) report(w io.Writer, results []result) {
	r.reportConditions(w)
	var last *group
	for _, res := range results {
		if res.group != last {
			last = res.group
			fmt.Fprintf(w, "\n## %s\n\n%s\n\n", last.title, last.about)
			if last.scenarios != nil {
				r.seriesHeader(w)
			} else {
				fmt.Fprintln(w, "| Store | Workload | errand | Against | Its figure | Ratio | Required | Goal | Result |")
				fmt.Fprintln(w, "|---|---|--:|---|--:|--:|--:|--:|---|")
			}
		}
		cells := res.cells()
		if last.scenarios != nil {
			cells = res.seriesCells(len(r.sizes))
		}
		fmt.Fprintf(w, "| %s |\n", strings.Join(cells, " | "))
	}
}

func (r *runner) reportConditions(w io.Writer) {
	fmt.Fprintf(w, "# Benchmark\n\n- %s, %d cores, %s/%s; client and store on one machine.\n",
		processor(), runtime.GOMAXPROCS(0), runtime.GOOS, runtime.GOARCH)
	fmt.Fprintf(w, "- %s.\n", strings.Join(versions(), ", "))
	for _, store := range allStores {
		if settings := r.settings[store]; settings != "" {
			fmt.Fprintf(w, "- %s.\n", settings)
		}
	}
	fmt.Fprintln(w, "- errand has its default settings, apart from the number of workers.")
	fmt.Fprintf(w, "- Each figure is the median of %d, each run on a fresh store and in turn with what it is compared with. "+
		"A ratio above 1 is in errand's favour.\n", r.runs)
	if r.scale != 1 {
		fmt.Fprintf(w, "- **Job counts and durations are %g times those stated.**\n", r.scale)
	}
	if !r.peers || r.alone {
		fmt.Fprintln(w, "- **The peers did not run, so the targets that depend on them were not judged.**")
	} else if r.peerScale != 1 {
		fmt.Fprintf(w, "- **The peers drained %g times as many jobs as errand, so their start and end weigh differently.**\n", r.peerScale)
	}
}

func (r result) cells() []string {
	var ours, against, theirs, ratio, goal string
	if r.err == nil {
		ours = r.unit.format(r.ours)
	}
	if r.theirs > 0 {
		against, theirs, ratio = r.against.name, r.unit.format(r.theirs), fmt.Sprintf("%.2f", r.ratio())
	}
	var required []string
	if r.target.ratio > 0 {
		required = append(required, fmt.Sprintf("%.3g", r.target.ratio))
	}
	if r.target.bound > 0 {
		above, below := "over ", "under "
		if r.target.inclusive {
			above, below = "at least ", "at most "
		}
		side := above
		if r.unit.lowerIsBetter {
			side = below
		}
		required = append(required, side+r.unit.format(r.target.bound))
	}
	if r.target.goal > 0 {
		goal = fmt.Sprint(r.target.goal)
	}
	conjunction := ", or "
	if r.target.both {
		conjunction = ", and "
	}
	return []string{string(r.store), r.label(), ours, against, theirs, ratio, strings.Join(required, conjunction), goal, string(r.verdict())}
}

func processor() string {
	info, _ := os.ReadFile("/proc/cpuinfo") // only Linux has it
	if match := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); match != nil {
		return string(match[1])
	}
	return "Unknown processor"
}

func versions() []string {
	list := []string{runtime.Version()}
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if slices.Contains(reportedModules, module.Path) {
				list = append(list, module.Path+" "+module.Version)
			}
		}
	}
	return list
}
