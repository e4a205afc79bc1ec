package storetest

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/errand/errand/store"
)

var bothOrders = []store.Order{store.Newest, store.Oldest}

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
	for i, f := range []store.Filter{
		{},
		{States: []store.State{store.Enqueued}},
		{States: []store.State{store.Running}},
		{States: []store.State{done, store.Enqueued, waiting, done}},
		{States: []store.State{20}},
		{Queues: []string{"bulk"}},
		{Queues: []string{"bulk", "absent", "default", "bulk"}},
		{Kinds: []string{"mail", "mail"}},
		{Queues: []string{"bulk"}, Kinds: []string{"resize"}},
		{States: []store.State{store.MaxState, store.Running}, Queues: []string{"default"}, Kinds: []string{"resize", "absent"}},
		{States: []store.State{store.Enqueued, done}, Queues: []string{"default"}, Kinds: []string{"mail"}},
	} {
		for _, f.Order = range bothOrders {
			for j, span := range spans {
				f.Since, f.Until = span[0], span[1]
				page := store.Page{Limit: 25, WithArgs: (i+j)%2 == 0}
				for _, l := range []Listing{Jobs(f), JobsByLabel("all", f), JobsByLabel("group 1", f), JobsByLabel("group", f)} {
					r.list(l, page)
				}
			}
		}
	}
	for _, owner := range []store.ID{serverA, serverB, {1}, {}} {
		r.list(RunningJobs(owner), store.Page{WithArgs: true, Limit: 7})
	}
	for _, until := range []store.Time{0, epoch - 1, epoch + 5, epoch + 12, store.EndOfTime} {
		r.list(DueJobs(until), store.Page{WithArgs: true, Limit: 7})
	}
}

func testHeads(r *rig) {
	for _, n := range []int{0, 3, 300} {
		r.insertMixed(n, 1000)
		var want []store.Head
		for _, lane := range lanes {
			ready := r.claimable(store.Want{Queue: lane.Queue, Kinds: []string{lane.Kind}})
			if len(ready) > 0 {
				want = append(want, store.Head{Lane: lane, Since: slices.Min(each(ready, func(j store.Job) store.Time { return j.Changed }))})
			}
		}
		heads, err := r.store.Heads(r.ctx)
		r.must("Heads", err)
		sameSet(r, "Heads", heads, want)
	}
}

func testTies(r *rig) {
	r.insertMixed(60, 2)
	for _, limit := range []int{1, 7, 59, 60, 61} {
		r.list(DueJobs(store.EndOfTime), store.Page{Limit: limit})
		r.list(RunningJobs(serverA), store.Page{Limit: limit})
		for _, order := range bothOrders {
			r.list(Jobs(store.Filter{Order: order}), store.Page{Limit: limit})
			r.list(Jobs(store.Filter{Order: order, States: []store.State{store.Enqueued}}), store.Page{Limit: limit})
			r.list(JobsByLabel("group 0", store.Filter{Order: order}), store.Page{Limit: limit})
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
	for _, order := range bothOrders {
		r.list(JobsByLabel("all", store.Filter{Order: order, Kinds: []string{resize.Kind}}), store.Page{Limit: 2})
	}
	r.list(RunningJobs(serverB), store.Page{Limit: 2})
}

func testPagingUnderChange(r *rig) {
	for _, l := range []Listing{Jobs(store.Filter{}), Jobs(store.Filter{Order: store.Oldest}), DueJobs(store.EndOfTime), JobsByLabel("all", store.Filter{})} {
		r.accept(store.Change{DeleteJobs: r.allJobs()})
		r.insertMixed(60, 3)
		before, round := r.find(l.matches, false), 0
		seen := r.pages(l, store.Page{Limit: 4}, func(page []store.Job) {
			round++
			if len(page) == 0 || round > 10 {
				return
			}
			// The job that the cursor points at goes, another moves, and one is added.
			r.accept(store.Change{DeleteJobs: r.current(page[len(page)-1])})
			other := r.allJobs()[round*3]
			added := r.newJob(store.Lane{Queue: "added", Kind: fmt.Sprint(round)}, waiting)
			added.Changed, added.Due = epoch+1, epoch+1
			r.accept(store.Change{PutJobs: []store.Job{moved(other, states[round%len(states)]), added}})
		})
		for _, j := range keep(before, func(j store.Job) bool { return !r.stale(j) }) {
			if n := len(keep(seen, func(s store.Job) bool { return s.ID == j.ID })); n != 1 {
				r.Fatalf("%s: a job that did not change is on %d pages: %s", l.Name, n, show(j))
			}
		}
	}
}

func testLabelPagesHoldStill(r *rig) {
	jobs := r.insertMixed(20, 20)
	for _, order := range []store.Order{store.Oldest, store.Newest} {
		round := 0
		seen := r.pages(JobsByLabel("all", store.Filter{Order: order}), store.Page{Limit: 3}, func([]store.Job) {
			round++
			r.accept(store.Change{PutJobs: allMoved(r.current(jobs...), states[round%len(states)])})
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
	r.insert(jobs...)
	for maxBytes, want := range map[int]error{5 * size: store.ErrTooLarge, 11 * size: nil} {
		expect := func(what string, found []store.Job, err error) {
			if !errors.Is(err, want) || err == nil && len(found) != len(jobs) {
				r.Fatalf("%s within %d bytes gave %d jobs and the error %v, want %v", what, maxBytes, len(found), err, want)
			}
		}
		for _, l := range []Listing{Jobs(store.Filter{}), JobsByLabel("large", store.Filter{}), DueJobs(epoch)} {
			found, _, err := l.Read(r.ctx, r.store, store.Page{Limit: len(jobs), WithArgs: true, MaxBytes: maxBytes})
			expect(l.Name, found, err)
		}
		found, err := r.store.JobsByID(r.ctx, idsOf(jobs), true, maxBytes)
		expect("JobsByID", found, err)
	}
}
