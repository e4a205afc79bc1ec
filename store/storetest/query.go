package storetest

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/errand/errand/store"
)

var byChanged = []store.Order{store.Newest, store.Oldest}

// insertMixed stores jobs of every lane and state, with times that are among
// the first few after epoch and unrelated to their IDs.
func (r *rig) insertMixed(n, times int) []store.Job {
	r.Helper()
	random := rand.New(rand.NewPCG(1, 2))
	jobs := make([]store.Job, n)
	for i := range jobs {
		j := r.newJob(lanes[random.IntN(len(lanes))], states[random.IntN(len(states))])
		j.Priority, j.Changed = random.Int32N(3)-1, epoch+store.Time(random.IntN(times))
		j.Labels = []string{"all", fmt.Sprint("group ", random.IntN(2))}
		if j.Due != 0 {
			j.Due = epoch + store.Time(random.IntN(times))
		}
		if j.State == store.Running && i%2 == 0 {
			j.Owner = serverB
		}
		jobs[i] = j
	}
	return r.insert(jobs...)
}

func testFilters(r *rig) {
	r.insertMixed(120, 20)
	spans := [][2]store.Time{{}, {epoch + 5, 0}, {0, epoch + 5}, {epoch + 5, epoch + 12}, {epoch + 7, epoch + 7}, {epoch + 8, epoch + 7}}
	for _, q := range []store.Query{
		{},
		{WithArgs: true},
		{States: []store.State{store.Enqueued}},
		{States: []store.State{done, store.Enqueued, waiting, done}},
		{States: []store.State{20}},
		{Queues: []string{"bulk"}},
		{Queues: []string{"bulk", "absent", "default", "bulk"}},
		{Kinds: []string{"mail", "mail"}},
		{Queues: []string{"bulk"}, Kinds: []string{"resize"}},
		{States: []store.State{store.MaxState, store.Running}, Queues: []string{"default"}, Kinds: []string{"resize", "absent"}},
		{States: []store.State{store.Running}, Owner: serverB, WithArgs: true},
		{States: []store.State{store.Running}, Owner: serverA, Kinds: []string{"mail"}},
		{States: []store.State{store.Running}, Owner: serverA, Label: "group 0"},
		{States: []store.State{store.Running}, Owner: store.ID{1}},
		{Label: "group 1", WithArgs: true},
		{Label: "group"},
		{Label: "all", States: []store.State{store.Enqueued, done}, Queues: []string{"default"}, Kinds: []string{"mail"}},
	} {
		for _, q.Order = range byChanged {
			for _, span := range spans {
				q.Since, q.Until, q.Limit = span[0], span[1], 25
				r.list(q)
			}
		}
	}
	for _, span := range spans {
		r.list(store.Query{Order: store.Soonest, Since: span[0], Until: span[1], WithArgs: true, Limit: 7})
	}
}

func testHeads(r *rig) {
	earliest := func(jobs []store.Job) map[store.Lane]store.Time {
		times := map[store.Lane]store.Time{}
		for _, j := range jobs {
			if at, ok := times[j.Lane]; !ok || j.Changed < at {
				times[j.Lane] = j.Changed
			}
		}
		return times
	}
	for _, n := range []int{0, 3, 300} {
		r.insertMixed(n, 1000)
		heads, cursor, err := r.store.Jobs(r.ctx, store.Query{Heads: true})
		r.must("Jobs", err)
		got, want := earliest(heads), earliest(r.query(store.Query{States: []store.State{store.Enqueued}}))
		if !maps.Equal(got, want) || cursor != "" || len(heads) > 3*len(want) {
			r.Fatalf("%d heads with the times %v and the cursor %q; want the times %v", len(heads), got, cursor, want)
		}
	}
}

func testTies(r *rig) {
	r.insertMixed(60, 2)
	for _, limit := range []int{1, 7, 59, 60, 61} {
		r.list(store.Query{Order: store.Soonest, Limit: limit})
		for _, order := range byChanged {
			r.list(store.Query{Order: order, Limit: limit})
			r.list(store.Query{Order: order, States: []store.State{store.Enqueued}, Limit: limit})
			r.list(store.Query{Order: order, States: []store.State{store.Running}, Owner: serverA, Limit: limit})
			r.list(store.Query{Order: order, Label: "group 0", Limit: limit})
		}
	}
}

// A store that bounds its work must still find the matches behind long runs of
// other jobs.
func testSparseMatches(r *rig) {
	jobs := r.newJobs(2500, mail, store.Running)
	for i := range jobs {
		jobs[i].Labels = []string{"all"}
		if i%1200 == 50 {
			jobs[i].Lane, jobs[i].Owner = resize, serverB
		}
	}
	r.insert(jobs...)
	for _, order := range byChanged {
		r.list(store.Query{Order: order, Label: "all", Kinds: []string{resize.Kind}, Limit: 2})
		r.list(store.Query{Order: order, States: []store.State{store.Running}, Owner: serverB, Limit: 2})
	}
}

func testPagingUnderChange(r *rig) {
	for _, q := range []store.Query{{Order: store.Newest}, {Order: store.Oldest}, {Order: store.Soonest}, {Label: "all"}} {
		r.accept(store.Change{DeleteJobs: r.allJobs()})
		r.insertMixed(60, 3)
		q.Limit = 4
		before, turn := r.query(q), 0
		seen := r.pages(q, func(page []store.Job) {
			turn++
			if len(page) == 0 || turn > 10 {
				return
			}
			// The job that the cursor points at goes, another moves, and one is added.
			r.accept(store.Change{DeleteJobs: r.current(page[len(page)-1])})
			other := r.allJobs()[turn*3]
			added := r.newJob(store.Lane{Queue: "added", Kind: fmt.Sprint(turn)}, waiting)
			added.Changed, added.Due = epoch+1, epoch+1
			r.accept(store.Change{PutJobs: []store.Job{moved(other, states[turn%len(states)]), added}})
		})
		for _, j := range keep(before, func(j store.Job) bool { return !r.stale(j) }) {
			if n := len(keep(seen, func(s store.Job) bool { return s.ID == j.ID })); n != 1 {
				r.Fatalf("%+v: a job that did not change is on %d pages: %s", q, n, show(j))
			}
		}
	}
}

func testLabelPagesHoldStill(r *rig) {
	jobs := r.insertMixed(20, 20)
	for _, order := range []store.Order{store.Oldest, store.Newest} {
		turn := 0
		seen := r.pages(store.Query{Label: "all", Order: order, Limit: 3}, func([]store.Job) {
			turn++
			r.accept(store.Change{PutJobs: allMoved(r.current(jobs...), states[turn%len(states)])})
		})
		r.sameIDs("pages of a label", seen, jobs)
		slices.Reverse(jobs)
	}
}

func testMaxBytes(r *rig) {
	const size = 100 << 10
	jobs := make([]store.Job, 10)
	for i := range jobs {
		jobs[i] = r.newJob(lanes[0], waiting)
		jobs[i].Labels, jobs[i].Args, jobs[i].Due = []string{"large"}, bytes.Repeat([]byte("x"), size), epoch
	}
	var ids []store.ID
	for _, j := range r.insert(jobs...) {
		ids = append(ids, j.ID)
	}
	for _, q := range []store.Query{{}, {Label: "large"}, {Order: store.Soonest}, {IDs: ids}} {
		q.Limit, q.WithArgs = len(jobs), true
		for maxBytes, want := range map[int]error{5 * size: store.ErrTooLarge, 11 * size: nil} {
			q.MaxBytes = maxBytes
			if found, _, err := r.store.Jobs(r.ctx, q); !errors.Is(err, want) || err == nil && len(found) != len(jobs) {
				r.Fatalf("%+v gave %d jobs and the error %v, want %v", q, len(found), err, want)
			}
		}
	}
}
