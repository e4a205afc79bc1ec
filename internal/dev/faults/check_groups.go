//go:build unix

package main

import (
	"cmp"
	"slices"

	"github.com/errand/errand"
)

// The checks of this file each take the jobs that share a key, in order of serial.

// A tenure is a time during which a job held a slot or a Unique key.
type tenure struct {
	span
	job *jobHistory
}

// tenures returns the times during which the jobs ran, earliest first.
func (v *verdict) tenures(jobs []*jobHistory) (all []tenure) {
	for _, j := range jobs {
		for _, r := range j.runs {
			if s := v.alone(j, r); s.length() >= 0 {
				all = append(all, tenure{s, j})
			}
		}
	}
	slices.SortFunc(all, byStart)
	return all
}

func byStart(a, b tenure) int { return cmp.Compare(a.from, b.from) }

// checkOverlap makes sure that at most so many tenures overlap. They must be in order of their starts.
func (v *verdict) checkOverlap(r rule, tenures []tenure, most int) {
	var open []tenure
	for _, t := range tenures {
		open = slices.DeleteFunc(open, func(earlier tenure) bool { return earlier.to <= t.from })
		open = append(open, t)
		if len(open) > most {
			v.breaks(r, "%d at once at %s, among them %s\nand %s", len(open), show(t.from), open[0].job, t.job)
		}
	}
}

func (v *verdict) checkRate(jobs []*jobHistory) {
	starts := v.tenures(jobs)
	for i := rateStarts; i < len(starts); i++ {
		window := span{starts[i-rateStarts].from, starts[i].from}
		if short := rateWindow - window.length(); short > 0 && short > v.clockError(window, func(fault) bool { return true }) {
			v.breaks(rateHolds, "%d starts from %s to %s", rateStarts+1, show(window.from), show(window.to))
		}
	}
}

func (v *verdict) checkOrder(jobs []*jobHistory) {
	var previous *jobHistory
	for _, j := range jobs {
		// A call with no answer may have been stored after later ones.
		if j.call.result != acknowledged || j.outcome().State != errand.Succeeded || len(j.runs) == 0 {
			continue
		}
		if previous != nil && j.runs[0].from < previous.lastRun().to {
			v.breaks(orderHolds, "%s\novertook %s", j, previous)
		}
		previous = j
	}
}

// checkUnique makes sure that a key has one unfinished job at a time. A job is surely
// unfinished from its acknowledgement or first start until its successful run returns.
func (v *verdict) checkUnique(jobs []*jobHistory) {
	var unfinished []tenure
	holders := map[errand.ID]*jobHistory{}
	for _, j := range jobs {
		holders[j.ids[0]] = j
		if len(j.runs) == 0 || j.outcome().State != errand.Succeeded {
			continue
		}
		t := tenure{span{j.runs[0].from, j.lastRun().to}, j}
		if j.call.result == acknowledged {
			t.from = min(t.from, j.call.answered)
		}
		unfinished = append(unfinished, t)
	}
	slices.SortFunc(unfinished, byStart)
	v.checkOverlap(uniqueHolds, unfinished, 1)
	for _, c := range v.calls {
		switch holder := holders[c.standIn]; {
		case c.standIn.IsZero() || c.jobs[0].Key != jobs[0].Key:
		case holder == nil:
			v.breaks(uniqueHolds, "job %s, which never had the key, stood in for %s", c.standIn, c.jobs[0])
		case holder.ended < c.offered:
			v.breaks(nothingLost, "%s\nwas dropped for one that had ended, %s", c.jobs[0], holder)
		}
	}
}

func (v *verdict) checkTicks(jobs []*jobHistory) {
	for i, j := range jobs {
		if len(j.ids) > 1 {
			v.breaks(oncePerTick, "%s", j)
		}
		if i > 0 && int64(j.Serial-jobs[i-1].Serial) != tickEvery.Microseconds() {
			v.breaks(oncePerTick, "%s\nfollowed %s", j, jobs[i-1])
		}
	}
}
