//go:build unix

package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const (
	// clockLife is how long a process may rely on one reading of the store's clock.
	// clockLag is how far a slow reply may leave that reading behind.
	clockLife, clockLag = 5 * time.Second, 250 * time.Millisecond
	// lastWrites is how long a stopping server tries to record its outcomes.
	lastWrites = 5 * time.Second
	// recordWithin is how long a server in touch with its store may hold on to an outcome.
	recordWithin = 30 * time.Second

	// starved is the cause given in a crowded run when no fault explains a silence.
	starved faultSort = "a starved process"
)

type span struct{ from, to moment }

func (s span) within(bounds span) span { return span{max(s.from, bounds.from), min(s.to, bounds.to)} }
func (s span) length() time.Duration   { return s.to - s.from }
func (s span) meets(other span) bool   { return s.within(other).length() >= 0 }

// silence returns when f can keep a server's heartbeats from the store. A call
// that gets no answer takes a quarter of the lease, and beats are a tenth apart.
func (h *history) silence(f fault) span {
	switch f.Sort {
	case kill:
		return span{f.From, forever}
	case deploy:
		// An orderly stop loses nothing, unless another fault keeps its last writes away.
		if slices.ContainsFunc(h.faults, func(other fault) bool {
			return other.Sort != deploy && (other.Process == "" || other.Process == f.Process) &&
				h.silence(other).meets(span{f.From - lastWrites, f.To})
		}) && f.To-f.From >= lastWrites {
			return span{f.From, forever}
		}
		return span{forever, 0}
	case skew, lostReplies:
		return span{forever, 0}
	case stall, lateRequests, partition:
		return span{f.From, f.To + h.Lease/2}
	case cut, droppedReplies:
		return span{f.From, f.To + h.Lease/10}
	}
	return span{f.From, f.To + h.Lease/4}
}

// silenced returns for how much of a window the faults on the given processes
// kept heartbeats away, and the longest of those faults. The empty name means the store.
func (h *history) silenced(window span, processes ...string) (total time.Duration, chief faultSort) {
	var spans []span
	var longest time.Duration
	for _, f := range h.faults {
		if !slices.Contains(processes, f.Process) {
			continue
		}
		if s := h.silence(f).within(window); s.length() > 0 {
			spans = append(spans, s)
			if s.length() > longest {
				longest, chief = s.length(), f.Sort
			}
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	for _, s := range spans {
		total += max(0, s.within(window).length())
		window.from = max(window.from, s.to)
	}
	return total, chief
}

// dismissed returns when other servers set out to take r's server's jobs, earliest first.
func (h *history) dismissed(r run) (times []moment) {
	for _, d := range h.dismissals[r.owner] {
		// A dismissal that was followed by a heartbeat did not take effect.
		if d.process != r.process && d.at >= h.lastBeats[r.owner] {
			times = append(times, d.at)
		}
	}
	slices.Sort(times)
	return times
}

// explain returns the fault that made r lose its job before a given time. If there is none, it says what is wrong.
func (h *history) explain(j *jobHistory, r run, before moment) (cause faultSort, wrong *trouble) {
	// A server gives a job back only once its handler has returned.
	if cause := h.interruption(j, r); cause != "" && r.to <= before {
		return cause, nil
	}
	lastBeat := h.lastBeats[r.owner]
	wrong = &trouble{repeatsExplained, "no fault interrupted it, and its server was not judged dead"}
	for _, at := range h.dismissed(r) {
		window := span{lastBeat, at}
		own, cause := h.silenced(window, r.process)
		all, _ := h.silenced(window, r.process, "")
		switch {
		case at > before:
		case window.length() < h.Lease:
			wrong = &trouble{leaseHolds, fmt.Sprintf("its server was judged dead at %s, after a heartbeat at %s", show(at), show(lastBeat))}
		case r.to+recordWithin < lastBeat:
			wrong.Text = fmt.Sprintf("its server was in touch until %s and did not record it", show(lastBeat))
		case own >= h.Lease/2 && all >= h.Lease*6/10:
			return cause, nil
		case h.Crowded:
			return starved, nil
		default:
			wrong.Text = fmt.Sprintf("its server was silent from %s to %s, and its own faults account for %s of that", show(lastBeat), show(at), show(own))
		}
	}
	return "", wrong
}

// interruption returns the fault for which r's own server gave its job back, if any.
func (h *history) interruption(j *jobHistory, r run) faultSort {
	at := span{r.to, r.to}
	switch r.ending {
	case interrupted:
	case failed:
		at.to += h.Lease // An error counts as an interruption if the context ends just after it.
	default:
		return ""
	}
	if slices.ContainsFunc(h.faults, func(f fault) bool {
		return f.Sort == deploy && f.Process == r.process && at.meets(span{f.From, f.To})
	}) {
		return deploy
	}
	if j.Class != limited && j.Class != ordered {
		return ""
	}
	// The holder of a slot stops when it cannot renew its lease, whether the fault is its own or the store's.
	if total, cause := h.silenced(span{at.from - h.Lease, at.to}, r.process, ""); total >= h.Lease*3/10 {
		return cause
	}
	if h.Crowded {
		return starved
	}
	return ""
}

// alone returns the part of r during which no other attempt may have its slot. That
// part ends when its process is killed, or is judged dead while frozen. A sole run
// keeps its slot for longer than any fault lasts, so only a kill ends it early.
func (h *history) alone(j *jobHistory, r run) span {
	s := span{r.from, r.to}
	var dismissed []moment
	if j.Class != sole {
		dismissed = h.dismissed(r)
	}
	if r.to < forever && len(dismissed) == 0 {
		return s
	}
	for _, f := range h.faults {
		switch {
		case f.Process != r.process:
		case f.Sort == kill:
			s.to = min(s.to, f.To)
		case f.Sort == freeze && len(dismissed) > 0 && h.silence(f).meets(span{h.lastBeats[r.owner], dismissed[0]}):
			s.to = min(s.to, dismissed[0])
		}
	}
	if h.Crowded && len(dismissed) > 0 {
		s.to = min(s.to, dismissed[0])
	}
	return s
}

// clockError returns how much too short a wait within s may be, given the skews at the time.
func (h *history) clockError(s span, matters func(fault) bool) time.Duration {
	var ahead, behind time.Duration
	for _, f := range h.faults {
		// A process that cannot reach the store goes on with its last reading.
		if f.Sort == skew && matters(f) && s.meets(span{f.From, h.nextReading(f)}) {
			ahead, behind = max(ahead, f.Skew), max(behind, -f.Skew)
		}
	}
	if h.Crowded {
		return ahead + behind + h.Lease
	}
	return ahead + behind + clockLag
}

// nextReading returns the latest moment at which a process reads the true time again after a skew.
func (h *history) nextReading(f fault) moment {
	by := f.To + clockLife + h.Lease/4
	for _, other := range h.faults {
		if (other.Process == "" || other.Process == f.Process) && other.Sort != kill && other.Sort != deploy && h.silence(other).meets(span{f.To, by}) {
			by = max(by, h.silence(other).to+clockLife+h.Lease/4)
		}
	}
	return by
}
