package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A group is one table of the report. Each has a file, whose init registers it.
type group struct {
	name      string
	order     int // of the tables
	title     string
	about     string // what its workloads do, for the report
	workloads []workload
	// scenarios, by name, stand in for the workloads' measures.
	scenarios map[string]scenario
}

// A workload is one row of a table.
type workload struct {
	name    string
	store   backend // empty if it needs none
	unit    unit
	errand  measure
	against reference // optional
	target  target
	point   point // zero unless it runs in child processes
}

// label tells a workload from the others of its store.
func (w workload) label() string {
	if w.point == (point{}) {
		return w.name
	}
	return fmt.Sprintf("%s (%s)", w.name, w.point)
}

// A measure makes one run and returns its figure.
type measure func(*trial) float64

// A reference is what errand's figure is compared with: measured in turn with
// errand's, or else stated.
type reference struct {
	name    string
	measure measure
	stated  float64
	peer    bool // another library, which -peers=false leaves out
}

// A target is met by reaching either its ratio or its bound. Zero means none.
type target struct {
	ratio, goal float64 // times better than the reference
	bound       float64 // on errand's own figure
	both        bool    // the ratio and the bound must both be reached
	inclusive   bool    // a figure equal to the bound reaches it
}

var groups []group

func register(g group) {
	groups = append(groups, g)
	slices.SortStableFunc(groups, func(a, b group) int { return cmp.Compare(a.order, b.order) })
}

// choose returns the groups with only the workloads that the flags select. A
// list of stores leaves out those that need none, unless they are named.
func choose(opts options) ([]group, error) {
	stores, only := opts.stores, opts.only
	for _, name := range stores {
		if !slices.Contains(allStores, backend(name)) {
			return nil, fmt.Errorf("no store is called %q; there are: %s", name, storeNames())
		}
	}
	var chosen []group
	known := map[string]bool{}
	for _, g := range groups {
		g.workloads = slices.DeleteFunc(slices.Clone(g.workloads), func(w workload) bool {
			known[g.name], known[w.name] = true, true
			named := slices.Contains(only, g.name) || slices.Contains(only, w.name)
			onStore := len(stores) == 0 || slices.Contains(stores, string(w.store)) || (w.store == "" && named)
			return !onStore || (len(only) > 0 && !named)
		})
		g.workloads = movedTo(opts.point, g.workloads)
		if len(g.workloads) > 0 {
			chosen = append(chosen, g)
		}
	}
	for _, name := range only {
		if !known[name] {
			return nil, fmt.Errorf("no group or workload is called %q; there are:%s", name, workloadNames())
		}
	}
	if len(chosen) == 0 {
		return nil, errors.New("none of those workloads runs on those stores")
	}
	return chosen, nil
}

// movedTo gives the workloads the numbers of p, and drops those that become repeats.
func movedTo(p point, workloads []workload) (moved []workload) {
	for _, w := range workloads {
		w.point = w.point.with(p)
		if !slices.ContainsFunc(moved, func(m workload) bool { return m.store == w.store && m.label() == w.label() }) {
			moved = append(moved, w)
		}
	}
	return moved
}

func workloadNames() string {
	var text strings.Builder
	for _, g := range groups {
		var names []string
		for _, w := range g.workloads {
			if !slices.Contains(names, w.name) {
				names = append(names, w.name)
			}
		}
		fmt.Fprintf(&text, "\n  %s: %s", g.name, strings.Join(names, ", "))
	}
	return text.String()
}
