//go:build unix

package main

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/store"
)

// story is a made-up history, with a lease of 10 s. Times are in seconds, and a
// server's ID follows from its name.
type story struct{ *history }

func at(seconds float64) moment    { return moment(seconds * float64(time.Second)) }
func idOf(s serial) errand.ID      { return errand.ID{1, byte(s), byte(s >> 8)} }
func ownerOf(name string) store.ID { return store.ID{name[0]} }

func (s story) call(result callResult, jobs ...plan) {
	a := &answer{First: jobs[0].Serial, Result: result}
	for _, j := range jobs {
		if result == acknowledged {
			a.IDs = append(a.IDs, idOf(j.Serial))
		}
	}
	s.add("producer", entry{Offer: &offer{jobs}})
	s.add("producer", entry{Answer: a})
}

func (s story) run(job serial, server string, claim, attempt int, from, to float64, how ending) {
	s.add(server, entry{At: at(from), Start: &start{job, idOf(job), ownerOf(server), claim, attempt}})
	if how != neverReturned {
		s.add(server, entry{At: at(to), End: &end{job, claim, how}})
	}
}

func (s story) ends(when float64, o outcome) {
	o.Job = idOf(o.Serial)
	s.add("any", entry{At: at(when), Outcome: &o})
}

// succeeds is a first attempt on the server b, and its outcome.
func (s story) succeeds(job serial, claim int, from, to float64) {
	s.run(job, "b", claim, 1, from, to, succeeded)
	s.ends(to, outcome{Serial: job, State: errand.Succeeded, Claims: claim, Result: resultOf(claim)})
}

// inTurn enqueues n jobs like p, and runs the first from start for a second, and each other a step later.
func (s story) inTurn(n int, p plan, start, step float64) {
	for i := range n {
		p.Serial = serial(1 + i)
		s.call(acknowledged, p)
		s.succeeds(p.Serial, 1, start+step*float64(i), start+step*float64(i)+1)
	}
}

func (s story) fault(sort faultSort, process string, from, to float64) {
	s.add("harness", entry{Fault: &fault{Sort: sort, Process: process, From: at(from), To: at(to)}})
}

// judged has b take the server a for dead.
func (s story) judged(lastBeat, when float64) {
	s.add("a", entry{At: at(lastBeat), Heartbeat: &heartbeat{ownerOf("a")}})
	s.add("b", entry{At: at(when), Dismissal: &dismissal{ownerOf("a")}})
}

// repeated has a job run on a from 1 s to 12 s, and again on b at 100 s.
func (s story) repeated(c class, how ending) {
	s.call(acknowledged, plan{Serial: 1, Class: c})
	s.run(1, "a", 1, 1, 1, 12, how)
	s.succeeds(1, 2, 100, 101)
}

func lostTo(sort faultSort, process string, from, to float64) func(story) {
	return func(s story) {
		s.repeated(plain, succeeded)
		s.judged(5, 16)
		s.fault(sort, process, from, to)
	}
}

func interruptedBy(c class, sort faultSort, process string) func(story) {
	return func(s story) {
		s.repeated(c, interrupted)
		s.fault(sort, process, 5, 20)
	}
}

func family(batchEnds float64, o outcome, childStarts float64) func(story) {
	return func(s story) {
		s.call(acknowledged, plan{Serial: 1, Class: batch}, plan{Serial: 2, Class: member}, plan{Serial: 3, Class: member, After: 2})
		s.succeeds(2, 1, 1, 2)
		s.succeeds(3, 1, childStarts, 4)
		o.Serial = 1
		s.ends(batchEnds, o)
	}
}

func ticks(seconds ...serial) func(story) {
	return func(s story) {
		for _, second := range seconds {
			s.succeeds(second*1e6, 1, 1, 2)
		}
	}
}

func TestChecks(t *testing.T) {
	one, wholeBatch := plan{Serial: 1}, outcome{State: errand.Succeeded, Succeeded: 2}
	unexplained := []rule{repeatsExplained}
	for name, test := range map[string]struct {
		tell func(story)
		want []rule
	}{
		"a job that ran":     {func(s story) { s.inTurn(1, one, 1, 0) }, nil},
		"a lost job":         {func(s story) { s.call(acknowledged, one) }, []rule{nothingLost}},
		"an unanswered call": {func(s story) { s.call(unanswered, one) }, nil},
		"a refused job that ran": {func(s story) {
			s.call(refused, one)
			s.succeeds(1, 1, 1, 2)
		}, []rule{allOrNone}},
		"half a call": {func(s story) {
			s.call(unanswered, one, plan{Serial: 2})
			s.succeeds(1, 1, 1, 2)
		}, []rule{allOrNone}},
		"a second ID": {func(s story) {
			s.inTurn(1, plan{Class: idempotent}, 1, 0)
			s.add("producer", entry{Answer: &answer{First: 1, Result: acknowledged, IDs: []errand.ID{{2}}}})
		}, []rule{storedOnce}},
		"one ID stored again": {func(s story) {
			s.inTurn(1, one, 1, 0)
			s.succeeds(1, 1, 5, 6)
		}, []rule{storedOnce}},

		"a repeat after a kill":              {lostTo(kill, "a", 5.5, 5.5), nil},
		"a repeat after a freeze":            {lostTo(freeze, "a", 5.5, 20), nil},
		"a repeat after a partition":         {lostTo(partition, "a", 5.5, 20), nil},
		"a repeat with no fault":             {func(s story) { s.repeated(plain, succeeded) }, unexplained},
		"a repeat after another's kill":      {lostTo(kill, "c", 5.5, 5.5), unexplained},
		"a repeat before the kill":           {lostTo(kill, "a", 17, 17), unexplained},
		"a repeat after an earlier freeze":   {lostTo(freeze, "a", -20, 1), unexplained},
		"a repeat after a short freeze":      {lostTo(freeze, "a", 5.5, 7), unexplained},
		"a repeat after a stall":             {lostTo(stall, "a", 5.5, 5.5), unexplained},
		"a repeat after a skew":              {lostTo(skew, "a", 1, 20), unexplained},
		"a repeat after an undisturbed stop": {lostTo(deploy, "a", 5, 15), unexplained},
		"a repeat after an outage":           {lostTo(storeKill, "", 5.5, 15), unexplained},
		"a repeat of a run that was long over": {func(s story) {
			s.repeated(plain, succeeded)
			s.judged(50, 61)
			s.fault(kill, "a", 50, 50)
		}, unexplained},
		"a short lease": {func(s story) {
			s.repeated(plain, neverReturned)
			s.judged(5, 14)
			s.fault(kill, "a", 5, 5)
		}, []rule{leaseHolds}},
		"a job interrupted by a deploy":                {interruptedBy(plain, deploy, "a"), nil},
		"a job interrupted by another's deploy":        {interruptedBy(plain, deploy, "c"), unexplained},
		"a limited job interrupted by an outage":       {interruptedBy(limited, storeKill, ""), nil},
		"a limited job interrupted by another's fault": {interruptedBy(limited, partition, "c"), unexplained},
		"a plain job interrupted by an outage":         {interruptedBy(plain, storeKill, ""), unexplained},
		"a second start of an AtMostOnce job":          {interruptedBy(atMostOnce, deploy, "a"), []rule{startsOnce}},
		"a job taken from a stopping server": {func(s story) {
			s.call(acknowledged, one)
			s.run(1, "a", 1, 1, 1, 12, interrupted)
			s.succeeds(1, 2, 6, 7)
			s.fault(deploy, "a", 5, 20)
		}, unexplained},
		"one loss counted as five": {func(s story) {
			s.call(acknowledged, one)
			s.run(1, "a", 1, 1, 1, 0, neverReturned)
			s.judged(5, 16)
			s.fault(kill, "a", 5, 5)
			s.ends(17, outcome{Serial: 1, State: errand.Failed, Claims: 1, Losses: maxLosses})
		}, []rule{outcomeIsCurrent}},
		"an AtMostOnce job that failed for nothing": {func(s story) {
			s.call(acknowledged, plan{Serial: 1, Class: atMostOnce})
			s.run(1, "a", 1, 1, 1, 2, succeeded)
			s.ends(3, outcome{Serial: 1, State: errand.Failed, Claims: 1})
		}, unexplained},
		"an AtMostOnce job that failed unstarted": {func(s story) {
			s.call(acknowledged, plan{Serial: 1, Class: atMostOnce})
			s.ends(3, outcome{Serial: 1, State: errand.Failed, Claims: 1})
		}, unexplained},

		"a changed outcome": {func(s story) {
			s.inTurn(1, one, 1, 0)
			s.ends(9, outcome{Serial: 1, State: errand.Failed, Claims: 1})
		}, []rule{outcomeStays}},
		"a success with no run": {func(s story) {
			s.call(acknowledged, one)
			s.ends(9, outcome{Serial: 1, State: errand.Succeeded})
		}, []rule{outcomeIsCurrent}},
		"a stale attempt's outcome": {func(s story) {
			s.call(acknowledged, one)
			s.run(1, "a", 1, 1, 1, 30, succeeded)
			s.judged(5, 16)
			s.fault(freeze, "a", 5, 29)
			s.run(1, "b", 2, 1, 17, 40, succeeded)
			s.ends(30, outcome{Serial: 1, State: errand.Succeeded, Claims: 1, Result: resultOf(1)})
		}, []rule{outcomeIsCurrent}},
		"a failure with retries left": {func(s story) {
			s.call(acknowledged, one)
			s.run(1, "a", 1, 1, 1, 2, failed)
			s.ends(2, outcome{Serial: 1, State: errand.Failed, Claims: 1})
		}, []rule{outcomeIsCurrent}},
		"a loss that spent an attempt": {func(s story) {
			s.call(acknowledged, one)
			s.run(1, "a", 1, 1, 1, 0, neverReturned)
			s.run(1, "b", 2, 2, 20, 21, succeeded)
			s.ends(21, outcome{Serial: 1, State: errand.Succeeded, Claims: 2, Result: resultOf(2)})
		}, []rule{attemptsCounted}},

		"a full limit":      {func(s story) { s.inTurn(limitSlots, plan{Class: limited}, 1, 0) }, nil},
		"an exceeded limit": {func(s story) { s.inTurn(limitSlots+1, plan{Class: limited}, 1, 0.1) }, []rule{limitHolds}},
		"a full rate":       {func(s story) { s.inTurn(2*rateStarts, plan{Class: rated}, 1, 0.1) }, nil},
		"an exceeded rate":  {func(s story) { s.inTurn(rateStarts+1, plan{Class: rated}, 1, 0.05) }, []rule{rateHolds}},
		"jobs in order":     {func(s story) { s.inTurn(3, plan{Class: ordered}, 1, 2) }, nil},
		"jobs out of order": {func(s story) { s.inTurn(2, plan{Class: ordered}, 9, -2) }, []rule{orderHolds}},
		"two with one key":  {func(s story) { s.inTurn(2, plan{Class: unique}, 1, 2) }, []rule{uniqueHolds}},
		"a job on time":     {func(s story) { s.inTurn(1, plan{Class: delayed, Delay: at(5)}, 5, 0) }, nil},
		"an early job":      {func(s story) { s.inTurn(1, plan{Class: delayed, Delay: at(5)}, 4, 0) }, []rule{notEarly}},
		"a stand-in that had ended": {func(s story) {
			s.inTurn(1, plan{Class: unique}, 1, 0)
			s.add("producer", entry{At: at(3), Offer: &offer{[]plan{{Serial: 2, Class: unique}}}})
			s.add("producer", entry{Answer: &answer{First: 2, Result: acknowledged, IDs: []errand.ID{idOf(1)}, Duplicate: true}})
		}, []rule{nothingLost}},
		"a stand-in that is no job": {func(s story) {
			s.inTurn(1, plan{Class: unique}, 1, 0)
			s.add("producer", entry{Offer: &offer{[]plan{{Serial: 2, Class: unique}}}})
			s.add("producer", entry{Answer: &answer{First: 2, Result: acknowledged, IDs: []errand.ID{{2}}, Duplicate: true}})
		}, []rule{uniqueHolds}},

		"a batch":                   {family(4, wholeBatch, 3), nil},
		"a child before its parent": {family(4, wholeBatch, 1.5), []rule{orderHolds}},
		"a batch that ends early":   {family(3, wholeBatch, 3), []rule{batchAddsUp}},
		"a batch that miscounts":    {family(4, outcome{State: errand.Succeeded, Succeeded: 3}, 3), []rule{batchAddsUp}},
		"ticks":                     {ticks(1, 2, 3), nil},
		"a missing tick":            {ticks(1, 3), []rule{oncePerTick}},
		"a tick that fired twice": {func(s story) {
			ticks(1, 2)(s)
			s.jobs[1e6].seenAs(errand.ID{2})
		}, []rule{oncePerTick, storedOnce}},
	} {
		t.Run(name, func(t *testing.T) {
			s := story{newHistory(settings{Lease: 10 * time.Second})}
			test.tell(s)
			wantBroken(t, check(s.history), test.want...)
		})
	}
}

func TestLedgerCutShortKeepsItsWholeEntries(t *testing.T) {
	dir := t.TempDir()
	l, err := createLedger(dir, "a", time.Now())
	must(t, err)
	l.add(entry{End: &end{Serial: 1}}, entry{End: &end{Serial: 2}})
	info, err := l.file.Stat()
	must(t, err)
	must(t, l.file.Close())
	must(t, os.Truncate(filepath.Join(dir, info.Name()), info.Size()-1))

	var read []serial
	must(t, readLedgers(dir, func(_ string, e entry) { read = append(read, e.End.Serial) }))
	if len(read) != 1 || read[0] != 1 {
		t.Errorf("read %v", read)
	}
}
