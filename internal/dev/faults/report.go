//go:build unix

package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/errand/errand"
)

// examples is how many breaches of each rule a report shows.
const examples = 3

// tally counts things by name.
type tally[K ~string] map[K]int

func (t tally[K]) String() string {
	total := 0
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(t)) {
		total, parts = total+t[name], append(parts, fmt.Sprintf("%s %d", name, t[name]))
	}
	if total == 0 {
		return "0"
	}
	return fmt.Sprintf("%d (%s)", total, strings.Join(parts, ", "))
}

func (v *verdict) report(w io.Writer) {
	faults, jobs, calls, outcomes := tally[faultSort]{}, tally[string]{}, tally[string]{}, tally[errand.State]{}
	for _, f := range v.faults {
		if f.Sort != frozenWriter {
			faults[f.Sort]++
		}
	}
	for _, c := range v.calls {
		calls[[...]string{"unanswered", "acknowledged", "refused"}[c.result]]++
	}
	for _, j := range v.jobs {
		if j.stored() {
			jobs[j.Class.String()]++
		}
		if len(j.outcomes) > 0 {
			outcomes[j.outcome().State]++
		}
	}
	fmt.Fprintf(w, "faults: %s\ncalls: %s\njobs: %s\noutcomes: %s\nrepeated runs, by cause: %s\n",
		faults, calls, jobs, outcomes, tally[faultSort](v.repeats))
	for _, r := range slices.Sorted(maps.Keys(v.broken)) {
		breaches := v.broken[r]
		fmt.Fprintf(w, "\nBROKEN %d times: %s\n", len(breaches), r)
		for _, text := range breaches[:min(examples, len(breaches))] {
			fmt.Fprintln(w, text)
		}
	}
	if len(v.broken) == 0 {
		fmt.Fprintln(w, "no promise was broken")
	}
}

// timeline lists the faults, so that a reader can match a breach to its cause.
func (v *verdict) timeline(w io.Writer) {
	for _, f := range v.faults {
		fmt.Fprintf(w, "%s to %s: %s %s\n", show(f.From), show(f.To), f.Sort, f.Process)
	}
}
