package lifecycle

import (
	"context"
	flags "flag"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/errand/errand/internal/dev/intercept"
	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/internal/dev/teststore"
	"github.com/errand/errand/store"
)

// TestModel puts random graphs through random events, on a store that conflicts
// and loses replies, and checks the rules after every write. For a longer search:
//
//	go test ./internal/engine/lifecycle -run Model/memory -rapid.seed=7 -rapid.checks=10000
//
// It changes the budgets of a txn, so it must not be parallel.
func TestModel(t *testing.T) {
	t.Cleanup(testserver.StopShared)
	defer func(p, w int) { page, maxWrite = p, w }(page, maxWrite)
	given := map[string]bool{}
	flags.Visit(func(f *flags.Flag) { given[f.Name] = true })
	for _, backend := range teststore.All {
		t.Run(backend.Name, func(t *testing.T) {
			defaults := map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true", "rapid.checks": "10"}
			if backend.Name == teststore.Memory.Name {
				defaults["rapid.checks"] = "80"
			}
			for name, value := range defaults {
				if !given[name] {
					if err := flags.Lookup(name).Value.Set(value); err != nil {
						t.Fatal(err)
					}
				}
			}
			s := teststore.Open(t, backend.NewURL(t))
			rapid.Check(t, func(rt *rapid.T) {
				page = rapid.SampledFrom([]int{3, 25, 1000}).Draw(rt, "page")
				maxWrite = max(2*page, scanCost+2)
				m := &model{
					t: rt, ctx: t.Context(), store: s, now: store.TimeOf(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)),
					jobs: map[store.ID]*Job{}, drafts: map[store.ID]*Job{}, starts: map[string][]store.Time{},
				}
				defer m.wipe()
				for range rapid.IntRange(10, 60).Draw(rt, "events") {
					m.event()
				}
				m.drain()
				m.checkRest()
				m.checkNothingIsLeft()
			})
		})
	}
}

// model is clients and servers, one step at a time, and what they have seen.
type model struct {
	t     *rapid.T
	ctx   context.Context
	store store.Store
	now   store.Time

	jobs     map[store.ID]*Job // as last written; an erased one is marked deleted
	order    []store.ID
	drafts   map[store.ID]*Job
	promised []store.ID   // by enqueues that succeeded
	refused  []store.ID   // by those that were refused
	calls    [][]store.ID // the jobs of each, apart from those that a key may keep out
	running  []store.Job  // claims whose handlers have not returned, also those of lost servers
	starts   map[string][]store.Time

	requeues, conflicts int
	cancelledBatch      bool
	calm, interfering   bool
}

// modelTick is the time between two steps, far more than any takes.
const modelTick = time.Minute

func (m *model) must(err error) {
	if err != nil {
		m.t.Fatal(err)
	}
}

// pick draws evenly, where rapid would favour the ends of a range.
func (m *model) pick(what string, n int) int {
	return int(rapid.Uint32().Draw(m.t, what) * 2654435761 >> 8 % uint32(n))
}

func (m *model) chance(what string, oneIn int) bool { return m.pick(what, oneIn) == oneIn-1 }

// process runs a call in a process of its own, and returns its error.
func (m *model) process(call func(context.Context, *Engine) error) error {
	m.now = m.now.Add(modelTick)
	ctx, cancel := context.WithCancel(m.ctx)
	defer cancel()
	u := &unreliable{m: m, now: m.now, crash: cancel}
	u.Store = intercept.JobReads(m.store, u.readJobs)
	if !m.calm && !m.interfering && m.chance("faulty", 2) {
		u.faults = 1 + m.pick("faults", 8)
	}
	err := call(ctx, New(u))
	u.land()
	if err != nil && !IsRefusal(err) && !u.crashed && !isConflict(err) && !gaveUp(err) {
		m.t.Fatalf("unexpected error: %v", err)
	}
	return err
}

// gaveUp reports whether a staged call was so slow that a server cleared it.
func gaveUp(err error) bool {
	return strings.Contains(err.Error(), "given up") || strings.Contains(err.Error(), "no job was stored")
}

func (m *model) event() {
	events := []func(){
		m.enqueue, m.enqueue, m.enqueue, m.claim, m.claim, m.claim, m.finish, m.finish, m.finish,
		m.fire, m.fire, m.act, m.act, m.requeue, m.actWhere, m.checkpoint, m.loseServer, m.sweep,
	}
	events[m.pick("event", len(events))]()
}

func (m *model) interfere() {
	m.interfering = true
	defer func() { m.interfering = false }()
	for range 1 + m.pick("meanwhile", 3) {
		m.event()
	}
}

// live returns the stored jobs that match, oldest first.
func (m *model) live(match func(*Job) bool) (jobs []*Job) {
	for _, id := range m.order {
		if j := m.jobs[id]; !j.deleted && match(j) {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

func anyJob(*Job) bool       { return true }
func unfinished(j *Job) bool { return !j.State.Ended() }

func (m *model) some(what string, match func(*Job) bool) *Job {
	if jobs := m.live(match); len(jobs) > 0 {
		return jobs[m.pick(what, len(jobs))]
	}
	return nil
}

func (m *model) claim() {
	_ = m.process(func(ctx context.Context, e *Engine) error {
		want := []store.Want{{Queue: DefaultQueue, Kinds: []string{"job"}, N: 8}}
		_, claimed, err := e.Store.Exchange(ctx, store.Exchange{Want: want, Owner: NewID()})
		m.running = append(m.running, claimed...)
		return err
	})
}

// finish ends some attempts the way that a server does: plainly where it can.
func (m *model) finish() {
	var outcomes []*Outcome
	m.running = slices.DeleteFunc(m.running, func(claimed store.Job) bool {
		o := &Outcome{Report: Report{Claimed: claimed}, Wait: 5 * modelTick}
		if !m.calm {
			if m.chance("goes on", 4) {
				return false
			}
			verdicts := []Verdict{Success, Success, Success, Failure, Fatal, Fatal, Snoozed, Interrupted}
			o.Verdict = verdicts[m.pick("verdict", len(verdicts))]
		}
		outcomes = append(outcomes, o)
		return true
	})
	for len(outcomes) > 0 {
		_ = m.process(func(ctx context.Context, e *Engine) (err error) {
			outcomes = slices.DeleteFunc(outcomes, func(o *Outcome) bool {
				put, plain := PlainOutcome(o, m.now, new(Job))
				if !plain {
					return false
				}
				refused, _, err := e.Store.Exchange(ctx, store.Exchange{Put: []store.Job{put}})
				return err == nil && len(refused) == 0
			})
			outcomes, err = e.Conclude(ctx, outcomes)
			return err
		})
	}
}

func (m *model) checkpoint() {
	var reports []*Report
	for _, claimed := range m.running {
		reports = append(reports, &Report{Claimed: claimed})
	}
	_ = m.process(func(ctx context.Context, e *Engine) error {
		if _, err := e.Checkpoint(ctx, reports); err != nil || len(reports) == 0 {
			return err
		}
		return e.SaveStep(ctx, reports[0].Claimed, "step", []byte("1"))
	})
}

// loseServer rescues one server's jobs. It was only frozen, and reports them later.
func (m *model) loseServer() {
	if len(m.running) == 0 {
		return
	}
	owner := m.running[m.pick("server", len(m.running))].Owner
	orphans := slices.DeleteFunc(slices.Clone(m.running), func(j store.Job) bool { return j.Owner != owner })
	_ = m.process(func(ctx context.Context, e *Engine) error { return e.Rescue(ctx, orphans, Lost, "lost", 0) })
}

// fireOnce reports whether nothing more is due.
func (m *model) fireOnce() (quiet bool) {
	_ = m.process(func(ctx context.Context, e *Engine) error {
		later := func(next store.Time) bool { return next == 0 || next > m.now.Add(modelTick) }
		records, err := e.FireRecords(ctx)
		if err != nil {
			return err
		}
		jobs, err := e.FireJobs(ctx)
		quiet = later(records) && later(jobs)
		return err
	})
	return quiet
}

func (m *model) fire() {
	for range 3 {
		if m.fireOnce() {
			return
		}
	}
}

func (m *model) sweep() {
	_ = m.process(func(ctx context.Context, e *Engine) error {
		return e.Sweep(ctx, Retention{Age: 10 * modelTick, Count: 1000, LogBytes: 1 << 20})
	})
}

func (m *model) act() {
	m.actOn(m.some("job", anyJob), []Action{Cancel, Cancel, Requeue, RunNow, Delete, GiveUp, reschedule}[m.pick("action", 7)])
}

func (m *model) requeue() {
	m.actOn(m.some("job", func(j *Job) bool { return j.State == Failed || j.State == Cancelled }), []Action{Requeue, Requeue, GiveUp}[m.pick("mend", 3)])
}

func (m *model) actOn(j *Job, action Action) {
	if j == nil {
		return
	}
	m.t.Logf("action %d on %s", action, m.name(j.ID))
	if action == Requeue {
		m.requeues++
	}
	if action == GiveUp {
		m.requeues += len(m.order) // it reopens each batch around each member
	}
	before, requeues := len(m.live(copyOf(j))), m.requeues
	var result store.ID
	err := m.process(func(ctx context.Context, e *Engine) (err error) {
		result, err = e.Act(ctx, action, j.ID, Actor{})
		return err
	})
	if action != Requeue || requeues != m.requeues {
		return
	}
	after := m.jobs[j.ID]
	if copies := len(m.live(copyOf(j))) - before; copies > 1 || err == nil && m.jobs[result] == nil {
		m.t.Fatalf("a requeue made %d copies and returned %s", copies, m.name(result))
	}
	if IsRefusal(err) && j.State == Failed && !j.IsBatch && !after.State.Ended() {
		m.t.Fatalf("a requeue that happened was refused: %v", err)
	}
}

func copyOf(original *Job) func(*Job) bool {
	return func(j *Job) bool { return j.CopyOf == original.ID }
}

func (m *model) actWhere() {
	action, states := Cancel, []store.State{Throttled, Scheduled}
	switch m.pick("action", 3) {
	case 1:
		action, states = Requeue, []store.State{Failed, Cancelled}
		m.requeues += 1 + len(m.order)
	case 2:
		action, states = Delete, []store.State{Failed, Retrying}
	}
	_ = m.process(func(ctx context.Context, e *Engine) error {
		_, err := e.ActWhere(ctx, action, Search{Query: Query{States: states, Limit: 5}}, Actor{})
		return err
	})
}

// drain lets all that is left succeed, with no more faults.
func (m *model) drain() {
	m.calm = true
	for round := 0; ; round++ {
		quiet := m.fireOnce()
		m.claim()
		m.finish()
		left := m.live(func(j *Job) bool { return unfinished(j) || j.Spreading || j.Erasing })
		if quiet && len(left) == 0 && !m.staging() {
			return
		}
		m.now = m.now.Add(10 * modelTick)
		if round == 500 {
			for _, j := range left {
				m.t.Log("left:", m.describe(j))
			}
			m.t.Fatalf("%d jobs never end", len(left))
		}
	}
}

func (m *model) records(prefix string) []store.Record {
	found, err := m.store.Scan(m.ctx, prefix, prefix+"\xff", 10_000)
	m.must(err)
	return found
}

func (m *model) staging() bool { return len(m.records(stagePrefix)) > 0 }

// wipe empties the store for the next case, also after a failure.
func (m *model) wipe() {
	jobs, err := m.store.JobsByID(m.ctx, append(m.order, NewID()), false, 0)
	m.must(err)
	m.must(m.store.Commit(m.ctx, store.Change{DeleteJobs: jobs, DeleteRecords: m.records("")}))
}
