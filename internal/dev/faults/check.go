//go:build unix

package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/errand/errand"
)

// A rule is a promise that the checker holds a run to.
type rule string

const (
	nothingLost      rule = "every acknowledged job ends"
	storedOnce       rule = "no job is stored twice"
	allOrNone        rule = "a call stores all its jobs, or none if it is refused"
	repeatsExplained rule = "only a fault on its own server cuts a run short or repeats it"
	leaseHolds       rule = "a server keeps its jobs for a whole lease"
	outcomeStays     rule = "a recorded outcome never changes"
	outcomeIsCurrent rule = "the outcome is that of the last attempt"
	attemptsCounted  rule = "a failure spends one attempt, and nothing else does"
	startsOnce       rule = "an AtMostOnce job never starts twice"
	limitHolds       rule = "a Limit holds"
	rateHolds        rule = "a Rate holds"
	uniqueHolds      rule = "a Unique key has one unfinished job"
	orderHolds       rule = "jobs keep their order"
	notEarly         rule = "a delayed job does not start early"
	batchAddsUp      rule = "a batch ends after its members, and counts them"
	oncePerTick      rule = "a schedule fires once per tick"
	nothingLeft      rule = "nothing is left behind"
	noCrash          rule = "no process crashes or hangs"
	restartsInTime   rule = "a dead server's jobs start again within 15 s"
	ridesOutOutage   rule = "an outage cancels and repeats no plain job or script run"
)

// A job fails once it has lost its server this many times.
const maxLosses = 5

// verdict is what the checker made of a run.
type verdict struct {
	*history
	broken  map[rule][]string
	repeats map[faultSort]int
}

func (v *verdict) breaks(r rule, format string, args ...any) {
	v.broken[r] = append(v.broken[r], fmt.Sprintf(format, args...))
}

func check(h *history) *verdict {
	v := &verdict{history: h, broken: map[rule][]string{}, repeats: map[faultSort]int{}}
	slices.SortFunc(h.faults, func(a, b fault) int { return cmp.Compare(a.From, b.From) })
	for _, t := range h.troubles {
		v.breaks(t.Rule, "%s", t.Text)
	}
	type group struct {
		class
		key int
	}
	groups := map[group][]*jobHistory{}
	for _, s := range slices.Sorted(maps.Keys(h.jobs)) {
		j := h.jobs[s]
		if c := h.calls[s]; c != nil {
			v.checkCall(c)
		}
		if j.stored() {
			v.checkRuns(j)
			v.checkOutcome(j)
			v.checkWaits(j)
			groups[group{j.Class, j.Key}] = append(groups[group{j.Class, j.Key}], j)
		}
	}
	for g, jobs := range groups {
		switch g.class {
		case limited:
			v.checkOverlap(limitHolds, v.tenures(jobs), limitSlots)
		case sole:
			v.checkOverlap(limitHolds, v.tenures(jobs), 1)
		case ordered:
			v.checkOverlap(limitHolds, v.tenures(jobs), 1)
			v.checkOrder(jobs)
		case rated:
			v.checkRate(jobs)
		case unique:
			v.checkUnique(jobs)
		case recurring:
			v.checkTicks(jobs)
		}
	}
	return v
}

func (v *verdict) checkCall(c *call) {
	stored := 0
	for _, j := range c.jobs {
		if j.stored() {
			stored++
		}
	}
	if stored > 0 && (stored < len(c.jobs) || c.result == refused || !c.standIn.IsZero()) {
		v.breaks(allOrNone, "%d of %d were stored (refused: %t, duplicate: %t), of the call with %s",
			stored, len(c.jobs), c.result == refused, !c.standIn.IsZero(), c.jobs[0])
	}
}

// checkRuns accounts for each run after the first.
func (v *verdict) checkRuns(j *jobHistory) {
	if len(j.ids) > 1 {
		v.breaks(storedOnce, "%s", j)
	}
	if j.Class.startsOnce() && len(j.runs) > 1 {
		v.breaks(startsOnce, "%s", j)
	}
	if len(j.runs) > 0 && j.runs[0].attempt != 1 {
		v.breaks(attemptsCounted, "%s", j)
	}
	for i := 1; i < len(j.runs); i++ {
		switch r, next := j.runs[i-1], j.runs[i]; {
		case next.claim == r.claim:
			v.breaks(storedOnce, "one claim ran twice: %s", j)
		case next.attempt == r.attempt:
			if cause, wrong := v.explain(j, r, next.from); wrong != nil {
				v.breaks(wrong.Rule, "claim %d was repeated, but %s: %s", r.claim, wrong.Text, j)
			} else {
				v.repeats[cause]++
			}
		case next.attempt != r.attempt+1 || next.attempt > maxAttempts || r.ending != failed || next.from < r.to:
			v.breaks(attemptsCounted, "%s", j)
		}
	}
}

func (v *verdict) checkOutcome(j *jobHistory) {
	o, last := j.outcome(), j.lastRun()
	var right bool
	switch parent := v.jobs[j.After]; {
	case len(j.outcomes) == 0:
		v.breaks(nothingLost, "%s", j)
		return
	case len(j.outcomes) > 1:
		v.breaks(outcomeStays, "%s", j)
		return
	case j.Class == batch:
		v.checkBatch(j)
		return
	case parent != nil && parent.outcome().State != errand.Succeeded:
		right = o.State == errand.Skipped && len(j.runs) == 0
	case o.State == errand.Succeeded:
		right = last.ending == succeeded && last.claim == o.Claims && o.Result == resultOf(last.claim)
	case o.State != errand.Failed || last.claim > o.Claims:
	case last.ending == failed && last.attempt == maxAttempts && last.claim == o.Claims:
		right = true
	case j.Class.startsOnce() || o.Losses == maxLosses && o.Claims >= maxLosses:
		v.checkLostForGood(j)
		return
	}
	if !right {
		v.breaks(outcomeIsCurrent, "%s", j)
	}
}

// checkLostForGood accounts for a job that failed although its handler did not.
func (v *verdict) checkLostForGood(j *jobHistory) {
	if last := j.lastRun(); last.claim == j.outcome().Claims {
		if _, wrong := v.explain(j, last, j.ended); wrong != nil {
			v.breaks(wrong.Rule, "it failed, but %s: %s", wrong.Text, j)
		}
		return
	}
	// No ledger says who had a claim that never reached a handler.
	life := span{j.lastRun().from, j.ended}
	if j.call != nil {
		life.from = max(life.from, j.call.offered)
	}
	for _, dismissals := range v.dismissals {
		if slices.ContainsFunc(dismissals, func(d sighting) bool { return life.meets(span{d.at, d.at + 3*v.Lease}) }) {
			return
		}
	}
	v.breaks(repeatsExplained, "it failed as lost, but no server was: %s", j)
}

func (v *verdict) checkBatch(b *jobHistory) {
	want, count := errand.Succeeded, 0
	for _, m := range b.call.jobs[1:] {
		switch m.outcome().State {
		case errand.Succeeded:
			count++
			if m.lastRun().to > b.ended {
				v.breaks(batchAddsUp, "%s\nended before %s", b, m)
			}
		case errand.Failed:
			want = errand.Failed
		}
	}
	if o := b.outcome(); o.State != want || o.Succeeded != count {
		v.breaks(batchAddsUp, "it counts %d successes of %d, and should have %s: %s", o.Succeeded, count, want, b)
	}
}

// checkWaits makes sure that a job waited for its parent and its time.
func (v *verdict) checkWaits(j *jobHistory) {
	if len(j.runs) == 0 {
		return
	}
	began := j.runs[0].from
	if parent := v.jobs[j.After]; parent != nil && began < parent.lastRun().to {
		v.breaks(orderHolds, "%s\nstarted before its parent, %s", j, parent)
	}
	if j.Class != delayed {
		return
	}
	// The job's producer computes when it is due, and any server may find it due, so all their clocks matter.
	wait := span{j.call.offered, began}
	if early := j.Delay - wait.length(); early > 0 && early > v.clockError(wait, func(f fault) bool { return f.Skew > 0 || f.Process == j.call.process }) {
		v.breaks(notEarly, "by %s: %s", early, j)
	}
}
