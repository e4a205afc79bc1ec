package main

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
)

type unit struct {
	format        func(float64) string
	lowerIsBetter bool
}

var (
	perSecond     = unit{func(f float64) string { return humanize.Comma(int64(math.Round(f))) + "/s" }, false}
	milliseconds  = unit{func(f float64) string { return fmt.Sprintf("%.3f ms", f) }, true}
	percentOfCore = unit{func(f float64) string { return fmt.Sprintf("%.2f%%", f) }, true}
)

// timesBetter is above 1 if a is better than b.
func (u unit) timesBetter(a, b float64) float64 {
	if u.lowerIsBetter {
		return b / a
	}
	return a / b
}

// A result holds a workload's medians. With no reference, theirs is 0.
type result struct {
	workload
	group        *group
	ours, theirs float64
	err          error

	// A scenario has these instead.
	step   string
	series series
}

type verdict string

const (
	unjudged verdict = ""
	met      verdict = "met"
	missed   verdict = "MISSED"
	failed   verdict = "FAILED"
)

func (r result) ratio() float64 { return r.unit.timesBetter(r.ours, r.theirs) }

func (r result) verdict() verdict {
	byRatio, byBound := r.target.ratio > 0 && r.theirs > 0, r.target.bound > 0
	ratioReached := byRatio && r.ratio() >= r.target.ratio
	boundReached := byBound && (r.unit.timesBetter(r.ours, r.target.bound) > 1 || r.target.inclusive && r.ours == r.target.bound)
	switch {
	case r.err != nil:
		return failed
	case r.step != "":
		return r.series.verdict()
	case r.target.both && boundReached && !byRatio:
		return unjudged
	case ratioReached && boundReached, !r.target.both && (ratioReached || boundReached):
		return met
	case byRatio, byBound:
		return missed
	}
	return unjudged
}

// shortfall names each workload that failed or missed its target.
func shortfall(results []result) (err error) {
	for _, r := range results {
		name := strings.TrimSpace(r.label() + " " + r.step)
		if r.store != "" {
			name += " on " + string(r.store)
		}
		switch r.verdict() {
		case failed:
			err = errors.Join(err, fmt.Errorf("%s failed: %w", name, r.err))
		case missed:
			err = errors.Join(err, fmt.Errorf("%s missed its target", name))
		}
	}
	return err
}
