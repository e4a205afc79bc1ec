package lifecycle_test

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
	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/search"
	"github.com/errand/errand/internal/engine/timers"
	"github.com/errand/errand/internal/engine/txn"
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
	defer func(p, w int) { txn.Page, txn.MaxWrite = p, w }(txn.Page, txn.MaxWrite)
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
				txn.Page = rapid.SampledFrom([]int{3, 25, 1000}).Draw(rt, "page")
				txn.MaxWrite = max(2*txn.Page, 12)
				m := &model{
					t: rt, ctx: t.Context(), store: s, now: store.TimeOf(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)),
					jobs: map[store.ID]*job.Job{}, drafts: map[store.ID]*job.Job{}, starts: map[string][]store.Time{},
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

	jobs     map[store.ID]*job.Job // as last written; an erased one is marked deleted
	order    []store.ID
	drafts   map[store.ID]*job.Job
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
func (m *model) process(call func(context.Context, *lifecycle.Engine) error) error {
	m.now = m.now.Add(modelTick)
	ctx, cancel := context.WithCancel(m.ctx)
	defer cancel()
	u := &unreliable{m: m, now: m.now, crash: cancel}
	u.Store = intercept.JobReads(m.store, u.readJobs)
	if !m.calm && !m.interfering && m.chance("faulty", 2) {
		u.faults = 1 + m.pick("faults", 8)
	}
	err := call(ctx, lifecycle.New(u))
	u.land()
	if err != nil && !refusal.Is(err) && !u.crashed && !txn.IsConflict(err) && !gaveUp(err) {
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
func (m *model) live(match func(*job.Job) bool) (jobs []*job.Job) {
	for _, id := range m.order {
		if j := m.jobs[id]; !j.Deleted && match(j) {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

func anyJob(*job.Job) bool       { return true }
func unfinished(j *job.Job) bool { return !j.State.Ended() }

func (m *model) some(what string, match func(*job.Job) bool) *job.Job {
	if jobs := m.live(match); len(jobs) > 0 {
		return jobs[m.pick(what, len(jobs))]
	}
	return nil
}

func (m *model) claim() {
	_ = m.process(func(ctx context.Context, e *lifecycle.Engine) error {
		want := []store.Want{{Queue: job.DefaultQueue, Kinds: []string{"job"}, N: 8}}
		_, claimed, err := e.Store.Exchange(ctx, store.Exchange{Want: want, Owner: job.NewID()})
		m.running = append(m.running, claimed...)
		return err
	})
}

// finish ends some attempts the way that a server does: plainly where it can.
func (m *model) finish() {
	var outcomes []*lifecycle.Outcome
	m.running = slices.DeleteFunc(m.running, func(claimed store.Job) bool {
		o := &lifecycle.Outcome{Report: lifecycle.Report{Claimed: claimed}, Wait: 5 * modelTick}
		if !m.calm {
			if m.chance("goes on", 4) {
				return false
			}
			verdicts := []lifecycle.Verdict{lifecycle.Success, lifecycle.Success, lifecycle.Success, lifecycle.Failure, lifecycle.Fatal, lifecycle.Fatal, lifecycle.Snoozed, lifecycle.Interrupted}
			o.Verdict = verdicts[m.pick("verdict", len(verdicts))]
		}
		outcomes = append(outcomes, o)
		return true
	})
	for len(outcomes) > 0 {
		_ = m.process(func(ctx context.Context, e *lifecycle.Engine) (err error) {
			// The model could not tell which of two puts of one job an exchange has refused.
			var firsts, others []*lifecycle.Outcome
			for _, o := range outcomes {
				if slices.ContainsFunc(firsts, func(f *lifecycle.Outcome) bool { return f.Claimed.ID == o.Claimed.ID }) {
					others = append(others, o)
				} else {
					firsts = append(firsts, o)
				}
			}
			plain, related := lifecycle.SortOutcomes(firsts, m.now)
			_, again, _ := e.Exchange(ctx, plain, job.None, nil)
			outcomes, err = e.Conclude(ctx, slices.Concat(again, related, others))
			return err
		})
	}
}

func (m *model) checkpoint() {
	var reports []*lifecycle.Report
	for _, claimed := range m.running {
		reports = append(reports, &lifecycle.Report{Claimed: claimed})
	}
	_ = m.process(func(ctx context.Context, e *lifecycle.Engine) error {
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
	_ = m.process(func(ctx context.Context, e *lifecycle.Engine) error {
		return e.Rescue(ctx, orphans, lifecycle.Lost, "lost", 0)
	})
}

// fireOnce reports whether nothing more is due.
func (m *model) fireOnce() (quiet bool) {
	_ = m.process(func(ctx context.Context, e *lifecycle.Engine) error {
		later := func(next store.Time) bool { return next == 0 || next > m.now.Add(modelTick) }
		records, err := new(timers.Records).Fire(ctx, e, 0)
		if err != nil {
			return err
		}
		jobs, err := e.FireJobs(ctx, 0)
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
	_ = m.process(func(ctx context.Context, e *lifecycle.Engine) error {
		return e.Sweep(ctx, cluster.Retention{Age: 10 * modelTick, Count: 1000, LogBytes: 1 << 20}, 0)
	})
}

// reschedule stands for the action that has a call of its own.
const reschedule lifecycle.Action = 99

func (m *model) act() {
	m.actOn(m.some("job", anyJob), []lifecycle.Action{lifecycle.Cancel, lifecycle.Cancel, lifecycle.Requeue, lifecycle.RunNow, lifecycle.Delete, lifecycle.GiveUp, reschedule}[m.pick("action", 7)])
}

func (m *model) requeue() {
	m.actOn(m.some("job", func(j *job.Job) bool { return j.State == job.Failed || j.State == job.Cancelled }), []lifecycle.Action{lifecycle.Requeue, lifecycle.Requeue, lifecycle.GiveUp}[m.pick("mend", 3)])
}

func (m *model) actOn(j *job.Job, action lifecycle.Action) {
	if j == nil {
		return
	}
	m.t.Logf("action %d on %s", action, m.name(j.ID))
	if action == lifecycle.Requeue {
		m.requeues++
	}
	if action == lifecycle.GiveUp {
		m.requeues += len(m.order) // it reopens each batch around each member
	}
	before, requeues := len(m.live(copyOf(j))), m.requeues
	var result store.ID
	err := m.process(func(ctx context.Context, e *lifecycle.Engine) (err error) {
		if action == reschedule {
			return e.Reschedule(ctx, j.ID, 0, txn.Actor{})
		}
		result, err = e.Act(ctx, action, j.ID, txn.Actor{})
		return err
	})
	if action != lifecycle.Requeue || requeues != m.requeues {
		return
	}
	after := m.jobs[j.ID]
	if copies := len(m.live(copyOf(j))) - before; copies > 1 || err == nil && m.jobs[result] == nil {
		m.t.Fatalf("a requeue made %d copies and returned %s", copies, m.name(result))
	}
	if refusal.Is(err) && j.State == job.Failed && !j.IsBatch && !after.State.Ended() {
		m.t.Fatalf("a requeue that happened was refused: %v", err)
	}
}

func copyOf(original *job.Job) func(*job.Job) bool {
	return func(j *job.Job) bool { return j.CopyOf == original.ID }
}

func (m *model) actWhere() {
	action, states := lifecycle.Cancel, []store.State{job.Throttled, job.Scheduled}
	switch m.pick("action", 3) {
	case 1:
		action, states = lifecycle.Requeue, []store.State{job.Failed, job.Cancelled}
		m.requeues += 1 + len(m.order)
	case 2:
		action, states = lifecycle.Delete, []store.State{job.Failed, job.Retrying}
	}
	_ = m.process(func(ctx context.Context, e *lifecycle.Engine) error {
		_, err := search.ActWhere(ctx, e, action, search.Query{Filter: store.Filter{States: states}, Page: store.Page{Limit: 5}}, txn.Actor{})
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
		left := m.live(func(j *job.Job) bool { return unfinished(j) || j.Propagating || j.Erasing })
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

func (m *model) staging() bool { return len(m.records(keyspace.Stage)) > 0 }

// wipe empties the store for the next case, also after a failure.
func (m *model) wipe() {
	jobs, err := m.store.JobsByID(m.ctx, append(m.order, job.NewID()), false, 0)
	m.must(err)
	m.must(m.store.Commit(m.ctx, store.Change{DeleteJobs: jobs, DeleteRecords: m.records("")}))
}
