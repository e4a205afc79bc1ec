//go:build unix

package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/store"
)

const forever = moment(math.MaxInt64 / 2)

// history is all the ledgers of a run, arranged for checking.
type history struct {
	settings
	jobs       map[serial]*jobHistory
	calls      map[serial]*call // The key is the serial of a call's first job.
	faults     []fault
	lastBeats  map[store.ID]moment
	dismissals map[store.ID][]sighting
	troubles   []trouble
}

type sighting struct {
	process string
	at      moment
}

type call struct {
	jobs              []*jobHistory
	process           string
	offered, answered moment
	result            callResult
	refusals          int
	standIn           errand.ID // If the call stored nothing, this job held the Unique key.
}

type jobHistory struct {
	plan
	call *call       // A recurring job has no call.
	ids  []errand.ID // These are all the IDs under which it was seen.
	runs []run       // They are in order of their claims.
	// outcomes holds every distinct outcome that was seen. More than one breaks a promise.
	outcomes []outcome
	ended    moment // This is when an outcome was first seen.
}

type run struct {
	process        string
	owner          store.ID
	claim, attempt int
	from, to       moment
	ending         ending
}

func newHistory(s settings) *history {
	return &history{
		settings: s, jobs: map[serial]*jobHistory{}, calls: map[serial]*call{},
		lastBeats: map[store.ID]moment{}, dismissals: map[store.ID][]sighting{},
	}
}

func (h *history) job(s serial) *jobHistory {
	if h.jobs[s] == nil {
		h.jobs[s] = &jobHistory{plan: plan{Serial: s, Class: recurring}, ended: forever}
	}
	return h.jobs[s]
}

func (j *jobHistory) seenAs(id errand.ID) {
	if !slices.Contains(j.ids, id) {
		j.ids = append(j.ids, id)
	}
}

func (h *history) add(process string, e entry) {
	switch {
	case e.Offer != nil:
		c := &call{process: process, offered: e.At, answered: forever}
		for _, p := range e.Offer.Jobs {
			j := h.job(p.Serial)
			j.plan, j.call, c.jobs = p, c, append(c.jobs, j)
		}
		h.calls[c.jobs[0].Serial] = c
	case e.Answer != nil:
		h.calls[e.Answer.First].hear(e.At, e.Answer)
	case e.Start != nil:
		s, j := e.Start, h.job(e.Start.Serial)
		j.seenAs(s.Job)
		j.runs = append(j.runs, run{process: process, owner: s.Owner, claim: s.Claim, attempt: s.Attempt, from: e.At, to: forever})
		slices.SortFunc(j.runs, func(a, b run) int { return cmp.Or(cmp.Compare(a.claim, b.claim), cmp.Compare(a.from, b.from)) })
	case e.End != nil:
		runs := h.job(e.End.Serial).runs
		r := &runs[slices.IndexFunc(runs, func(r run) bool { return r.process == process && r.claim == e.End.Claim && r.to == forever })]
		r.to, r.ending = e.At, e.End.Ending
	case e.Outcome != nil:
		j := h.job(e.Outcome.Serial)
		j.seenAs(e.Outcome.Job)
		j.ended = min(j.ended, e.At)
		if !slices.Contains(j.outcomes, *e.Outcome) {
			j.outcomes = append(j.outcomes, *e.Outcome)
		}
	case e.Heartbeat != nil:
		h.lastBeats[e.Heartbeat.Server] = max(h.lastBeats[e.Heartbeat.Server], e.At)
	case e.Dismissal != nil:
		h.dismissals[e.Dismissal.Server] = append(h.dismissals[e.Dismissal.Server], sighting{process, e.At})
	case e.Fault != nil:
		h.faults = append(h.faults, *e.Fault)
	case e.Trouble != nil:
		h.troubles = append(h.troubles, *e.Trouble)
	}
}

// hear records an answer to the call. A call that is repeated counts as refused only if each try was.
func (c *call) hear(at moment, a *answer) {
	if a.Result == refused {
		c.refusals++
	}
	c.answered = min(c.answered, at)
	if a.Result == acknowledged || c.refusals == c.jobs[0].tries() {
		c.result = a.Result
	}
	for i, id := range a.IDs {
		if a.Duplicate {
			c.standIn = id
		} else {
			c.jobs[i].seenAs(id)
		}
	}
}

// stored reports whether the job was acknowledged, ran or ended.
func (j *jobHistory) stored() bool { return len(j.ids) > 0 }

// outcome returns the job's outcome, which is zero if it has none.
func (j *jobHistory) outcome() outcome {
	if len(j.outcomes) == 0 {
		return outcome{}
	}
	return j.outcomes[0]
}

// lastRun returns the run of the latest claim, which is zero if there is none.
func (j *jobHistory) lastRun() run {
	if len(j.runs) == 0 {
		return run{}
	}
	return j.runs[len(j.runs)-1]
}

func (j *jobHistory) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s job %s %v", j.Class, j.Serial, j.ids)
	if j.call != nil {
		fmt.Fprintf(&text, "\n\toffered by %s at %s", j.call.process, show(j.call.offered))
	}
	for _, r := range j.runs {
		how := [...]string{"never returned", "succeeded", "failed", "was interrupted"}[r.ending]
		fmt.Fprintf(&text, "\n\tclaim %d, attempt %d, on %s from %s to %s: %s", r.claim, r.attempt, r.process, show(r.from), show(r.to), how)
	}
	for _, o := range j.outcomes {
		fmt.Fprintf(&text, "\n\t%s after %d claims and %d losses, with the result %q", o.State, o.Claims, o.Losses, o.Result)
	}
	return text.String()
}

func show(m moment) string {
	if m >= forever {
		return "never"
	}
	return fmt.Sprintf("%.3f s", m.Seconds())
}
