package lifecycle_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/store"
)

func without(jobs []store.Job, refused []store.ID) []store.Job {
	return slices.DeleteFunc(slices.Clone(jobs), func(j store.Job) bool { return slices.Contains(refused, j.ID) })
}

// name is the same in every run, which an ID is not.
func (m *model) name(id store.ID) string { return fmt.Sprint("#", slices.Index(m.order, id)) }

// observe takes in a write that has happened, and checks the rules.
func (m *model) observe(c store.Change) {
	before := map[store.ID]*job.Job{}
	c.PutJobs = slices.SortedFunc(slices.Values(c.PutJobs), func(a, b store.Job) int { return slices.Compare(a.ID[:], b.ID[:]) })
	for _, stored := range c.PutJobs {
		old := m.jobs[stored.ID]
		if old == nil {
			old, m.order = new(job.Job), append(m.order, stored.ID)
		}
		before[stored.ID], m.jobs[stored.ID] = old, job.Load(stored)
	}
	for _, stored := range c.DeleteJobs {
		j := m.jobs[stored.ID]
		if !stored.State.Ended() {
			m.t.Fatalf("%s was erased unfinished", m.name(j.ID))
		}
		j.State, j.Deleted = stored.State&^job.KeptBit, true
		m.t.Logf("  %s erased", m.name(j.ID))
	}
	for _, stored := range c.PutJobs {
		old, j := before[stored.ID], m.jobs[stored.ID]
		m.t.Log(m.describe(j))
		if old.State.Ended() && j.History.Total > old.History.Total && m.requeues == 0 {
			m.t.Fatalf("%s came back without a requeue", m.name(j.ID))
		}
		if released(j) && !released(old) && (old.State == 0 || old.State == job.Awaiting || old.State.Ended()) {
			m.checkParents(j, before)
		}
		if j.State == job.Running && j.Claims > old.Claims {
			m.checkStart(j)
		}
		if j.IsBatch && j.State.Ended() && j.History.Total > old.History.Total {
			m.checkBatchEnd(j)
		}
		m.cancelledBatch = m.cancelledBatch || j.IsBatch && (j.Cancelling != "" || j.State == job.Cancelled)
	}
	m.checkExclusion()
}

func (m *model) describe(j *job.Job) string {
	text := fmt.Sprintf("  %s %s %s in %s", m.name(j.ID), j.Kind, job.StateName(j.State), m.name(j.Batch))
	for _, p := range j.Parents {
		text += fmt.Sprintf(" after(%s, %d, %t)", m.name(p.ID), p.When, p.Met)
	}
	if j.IsBatch {
		text += fmt.Sprintf(" %+v", j.Members)
	}
	return fmt.Sprintf("%s unresolved=%t spreading=%t key=%q %s", text, j.Unresolved, j.Propagating, j.IdempotencyKey, j.LastReason())
}

// released reports whether a job's parents have let it go.
func released(j *job.Job) bool {
	return j.Members.Open || j.State == job.Scheduled || j.State == job.Throttled || j.State == job.Enqueued
}

func satisfies(state store.State, when job.Condition) bool {
	return state.Ended() && (when != job.OnSuccess || state == job.Succeeded) && (when != job.OnFailure || state == job.Failed)
}

// checkParents checks that each condition held just before this write or during it.
func (m *model) checkParents(j *job.Job, before map[store.ID]*job.Job) {
	if m.drafts[j.ID] == nil {
		return // a copy
	}
	for _, p := range m.drafts[j.ID].Parents {
		parent := m.jobs[p.ID]
		if parent != nil {
			parent = m.jobs[parent.Meant()]
		}
		if parent == nil {
			m.t.Fatalf("%s starts before its parent is stored", m.name(j.ID))
		}
		events := parent.Timeline()
		if old := before[parent.ID]; old != nil {
			events = events[max(0, len(events)-1-(parent.History.Total-old.History.Total)):]
		} else if !parent.Deleted {
			events = nil
		}
		if !satisfies(parent.State, p.When) && !slices.ContainsFunc(events, func(e job.Event) bool { return satisfies(e.State, p.When) }) {
			m.t.Fatalf("%s starts early: its parent %s is %s", m.name(j.ID), m.name(parent.ID), job.StateName(parent.State))
		}
	}
}

func (m *model) checkStart(j *job.Job) {
	for batch := m.jobs[j.Batch]; batch != nil && !batch.Deleted; batch = m.jobs[batch.Batch] {
		if !batch.Members.Open || batch.State.Ended() {
			m.t.Fatalf("%s starts while its batch %s is not under way", m.name(j.ID), m.name(batch.ID))
		}
	}
	if j.RateKey != "" {
		m.starts[j.RateKey] = append(m.starts[j.RateKey], j.Changed)
		starts := m.starts[j.RateKey]
		if first := len(starts) - 1 - j.RateN; first >= 0 && j.Changed.Sub(starts[first]) < modelWindow {
			m.t.Fatalf("%s exceeds the rate %q", m.name(j.ID), j.RateKey)
		}
	}
}

func (m *model) checkBatchEnd(batch *job.Job) {
	var want job.Members
	gone := 0
	counts := map[store.State]*int{job.Succeeded: &want.Succeeded, job.Failed: &want.Failed, job.Cancelled: &want.Cancelled, job.Skipped: &want.Skipped}
	for _, j := range m.jobs {
		if j.Batch != batch.ID {
			continue
		}
		want.Total++
		if unfinished(j) {
			m.t.Fatalf("%s ends before its member %s", m.name(batch.ID), m.name(j.ID))
		}
		*counts[j.State]++
		if (j.Deleted || j.Erasing) && (j.State == job.Failed || j.State == job.Cancelled) {
			gone++
		}
	}
	// A batch that was given up on counts the members that were gone by then as skipped.
	if got := batch.Members; got.Skipped > want.Skipped && got.Skipped <= want.Skipped+gone && got.Unfinished() == 0 &&
		slices.ContainsFunc(batch.Timeline(), func(e job.Event) bool { return strings.HasPrefix(e.Reason, "given up") }) {
		want.Failed, want.Cancelled, want.Skipped = got.Failed, got.Cancelled, got.Skipped
	}
	want.Open, want.GaveUp = batch.Members.Open, batch.Members.GaveUp
	if batch.Members != want {
		m.t.Fatalf("%s counts %+v, want %+v", m.name(batch.ID), batch.Members, want)
	}
	state := job.Succeeded
	switch reason := batch.LastReason(); {
	case batch.State == job.Cancelled && !strings.Contains(reason, "members"):
		state = job.Cancelled // as a whole
	case !want.Open:
		state = job.Skipped
	case want.Failed > 0:
		state = job.Failed
	case want.Cancelled > 0:
		state = job.Cancelled
	case want.Total > 0 && want.Skipped == want.Total && !want.GaveUp:
		state = job.Skipped
	}
	changes := slices.CompactFunc(batch.Timeline(), func(a, b job.Event) bool { return a.State == b.State })
	ends := slices.DeleteFunc(changes, func(e job.Event) bool { return !e.State.Ended() })
	if batch.State != state || len(ends) > 1+m.requeues {
		m.t.Fatalf("%s ends as %s, want %s; it has %d ends after %d requeues",
			m.name(batch.ID), job.StateName(batch.State), job.StateName(state), len(ends), m.requeues)
	}
}

// checkExclusion checks limits and keys across all jobs.
func (m *model) checkExclusion() {
	counts := map[string]int{}
	count := func(what, key string, most int) {
		counts[what+key]++
		if key != "" && counts[what+key] > most {
			m.t.Fatalf("more than %d jobs hold the %s %q", most, what, key)
		}
	}
	for _, j := range m.live(func(j *job.Job) bool { return unfinished(j) && !j.Unresolved }) {
		count("unique key", j.UniqueKey, 1)
		count("debounce key", j.DebounceKey, 2)
		if j.State == job.Running || j.State == job.Enqueued {
			count("limit", j.LimitKey, j.LimitN)
			count("turn of the debounce key", j.DebounceKey, 1)
		}
	}
}

// checkRest checks what must hold once every job has ended.
func (m *model) checkRest() {
	for _, id := range m.promised {
		if m.jobs[id] == nil {
			m.t.Fatal("an enqueue returned the ID of a job that was never stored")
		}
	}
	for _, call := range m.calls {
		if missing := slices.DeleteFunc(slices.Clone(call), func(id store.ID) bool { return m.jobs[id] != nil }); len(missing)%len(call) != 0 {
			m.t.Fatalf("a call of %d jobs stored all but %d", len(call), len(missing))
		}
	}
	for _, id := range m.refused {
		if m.jobs[id] != nil {
			m.t.Fatalf("a refused enqueue stored %s", m.name(id))
		}
	}
	for _, j := range m.live(anyJob) {
		// A requeue brings back what was skipped, unless a key or a cancel is in the way.
		by := m.jobs[j.SkippedBy]
		if j.State != job.Skipped || by == nil || by.Deleted || j.UniqueKey+j.DebounceKey != "" || j.Batch != job.None && m.cancelledBatch {
			continue
		}
		if !slices.ContainsFunc(j.Parents, func(p job.Parent) bool {
			return p.ID == by.ID && (p.Declared() && !satisfies(by.State, p.When) || p.When == job.OnOpen && !by.Members.Open)
		}) {
			m.t.Fatalf("%s stays skipped, though %s no longer rules it out", m.name(j.ID), m.name(by.ID))
		}
	}
}

func (m *model) checkNothingIsLeft() {
	m.now = m.now.Add(2 * lifecycle.IdempotencyLife)
	m.drain()
	for _, r := range m.records("") {
		if !strings.HasPrefix(r.Key, "job/") && r.Key != keyspace.Clock {
			m.t.Fatalf("the record %q is left when all jobs have ended", r.Key)
		}
	}
	for _, j := range m.live(func(j *job.Job) bool { return j.State == job.Failed }) {
		m.actOn(j, lifecycle.Delete)
	}
	for round := 0; len(m.live(anyJob)) > 0; round++ {
		m.now = m.now.Add(25 * time.Hour)
		if round == 200 {
			m.t.Fatalf("%s is kept for ever", m.name(m.live(anyJob)[0].ID))
		}
		m.sweep()
		m.fire()
	}
	m.sweep() // which folds the size of logs
	for _, r := range m.records("") {
		if r.Key != keyspace.Clock {
			m.t.Fatalf("the record %q is left when all jobs are gone", r.Key)
		}
	}
}
