package storetest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/errand/errand/store"
)

func (r *rig) sameIDs(what string, got, want []store.Job) {
	r.Helper()
	same(r, what, got, want, show, func(a, b store.Job) bool { return a.ID == b.ID })
}

func testClaimOrder(r *rig) {
	var jobs []store.Job
	for _, priority := range []int32{0, math.MinInt32, 1, math.MaxInt32, -1, math.MaxInt32 - 1, math.MinInt32 + 1, 256} {
		for _, changed := range []store.Time{epoch + 1, store.EndOfTime - 1, epoch, 1, epoch} {
			j := r.newJob(mail, store.Enqueued)
			j.Priority, j.Changed = priority, changed
			jobs = append(jobs, j)
		}
	}
	r.insert(jobs...)
	r.list(Jobs(store.Filter{}), store.Page{Limit: 3})
	r.list(Jobs(store.Filter{Order: store.Oldest}), store.Page{Limit: 3})

	slices.SortStableFunc(jobs, inClaimOrder)
	claimed := slices.Concat(r.claim(want(mail, 1)), r.claim(want(mail, 7)), r.claim(want(mail, 100)))
	r.sameIDs("order of claims", claimed, jobs)

	// These jobs belong ahead of all those claimed so far.
	for _, priority := range []int32{math.MinInt32, math.MaxInt32} {
		late := r.newJob(mail, store.Enqueued)
		late.Priority, late.Changed = priority, 1
		r.sameIDs("late arrival", r.claim(want(mail, 1)), nil)
		r.insert(late)
		r.sameIDs("late arrival", r.claim(want(mail, 1)), []store.Job{late})
	}
}

func testClaimAcrossKinds(r *rig) {
	w := store.Want{Queue: "default", N: 45}
	for i := range 300 {
		w.Kinds = append(w.Kinds, fmt.Sprint("kind ", i))
	}
	var jobs []store.Job
	for i := range 200 {
		kind := w.Kinds[i*7%40]
		if i%3 != 0 {
			kind = w.Kinds[299] // One kind holds most of the jobs.
		}
		j := r.newJob(store.Lane{Queue: w.Queue, Kind: kind}, store.Enqueued)
		j.Priority, j.Changed = int32(i%2), epoch+store.Time(i%5)
		jobs = append(jobs, j)
	}
	r.insert(jobs...)
	var claimed []store.Job
	for range 5 {
		claimed = append(claimed, r.claim(w)...)
	}
	slices.SortStableFunc(jobs, inClaimOrder)
	r.sameIDs("order of claims", claimed, jobs)
}

// A store may look at only the kinds that it expects to come next.
func testClaimFewAmongManyKinds(r *rig) {
	random, w := rand.New(rand.NewPCG(1, 2)), store.Want{Queue: "default", N: 2}
	for i := range 60 {
		w.Kinds = append(w.Kinds, fmt.Sprint("kind ", i))
	}
	var waiting []store.Job
	for round := 0; round == 0 || len(waiting) > 0; round++ {
		if round%20 == 0 && round < 60 {
			jobs := make([]store.Job, 70)
			for i := range jobs {
				jobs[i] = r.newJob(store.Lane{Queue: w.Queue, Kind: w.Kinds[random.IntN(len(w.Kinds))]}, store.Enqueued)
				jobs[i].Priority, jobs[i].Changed = random.Int32N(int32(1+round/20)), epoch+store.Time(random.IntN(1+round/10))
			}
			r.insert(jobs...)
			waiting = append(waiting, jobs...)
			slices.SortStableFunc(waiting, inClaimOrder)
		}
		r.sameIDs(fmt.Sprint("claim ", round), r.claim(w), waiting[:w.N])
		waiting = waiting[w.N:]
	}
}

func testClaimOnlyWanted(r *rig) {
	var wanted []store.Job
	for _, lane := range lanes {
		for _, state := range states {
			j := r.insert(r.newJob(lane, state))
			if lane == mail && state == store.Enqueued {
				wanted = j
			}
		}
	}
	r.sameIDs("claims of nothing", r.claim(
		want(mail, 0),
		store.Want{Queue: mail.Queue, N: 5},
		store.Want{Queue: "other", Kinds: []string{mail.Kind}, N: 5},
		store.Want{Queue: bulkMail.Queue, Kinds: []string{resize.Kind}, N: 5},
	), nil)
	r.sameIDs("claims", r.claim(store.Want{Queue: mail.Queue, Kinds: []string{"other", mail.Kind, mail.Kind}, N: 5}), wanted)
}

func testManyWants(r *rig) {
	mails := r.insert(r.newJobs(5, mail, store.Enqueued)...)
	resizes := r.insert(r.newJobs(2, resize, store.Enqueued)...)
	bulk := r.insert(r.newJobs(3, bulkMail, store.Enqueued)...)
	both := store.Want{Queue: mail.Queue, Kinds: []string{resize.Kind, mail.Kind}, N: 4}
	claimed := r.claim(want(bulkMail, 2), want(mail, 2), both, want(bulkMail, 9), want(mail, 9))
	r.sameIDs("claims", claimed, slices.Concat(bulk[:2], mails, resizes[:1], bulk[2:]))
}

func testClaimSeesPuts(r *rig) {
	jobs := r.insert(r.newJob(mail, store.Enqueued), r.newJob(mail, store.Running), r.newJob(mail, done), r.newJob(resize, waiting))
	puts := append(allMoved(jobs[1:], store.Enqueued), moved(jobs[0], waiting))
	puts[0].Args = []byte("new args")
	_, claimed := r.exchange(store.Exchange{Put: puts, Want: []store.Want{want(mail, 9), want(resize, 9)}, Owner: serverB, Now: epoch + 99})
	r.sameIDs("claims", claimed, jobs[1:])

	// The same job is claimed again and again, as when an attempt fails at once.
	for range 3 {
		_, claimed = r.exchange(store.Exchange{
			Put: allMoved(claimed[:1], store.Enqueued), Want: []store.Want{want(mail, 1)}, Owner: serverA, Now: epoch + 100,
		})
	}
	if claimed[0].Claims != 4 {
		r.Fatalf("a job that was claimed 4 times is %s", show(claimed[0]))
	}
	r.list(RunningJobs(serverB), store.Page{Limit: 1})
}

func testPutRefusals(r *rig) {
	for _, state := range states {
		jobs := r.insert(r.newJobs(6, mail, state)...)
		r.accept(store.Change{PutJobs: []store.Job{moved(jobs[1], state), moved(jobs[2], done)}, DeleteJobs: jobs[3:4]})
		jobs[4].Version++
		never := r.newJob(mail, state)
		never.Version, never.Was = 1, state

		puts := allMoved(append(jobs, never), store.Enqueued)
		puts[1].Args = []byte("refused args")
		refused, _ := r.exchange(store.Exchange{Put: puts})
		sameSet(r, "refused IDs", refused, idsOf(append(puts[1:5:5], never)))
		r.tally()
	}
	// A claim makes what was read before it stale.
	read := r.insert(r.newJob(resize, store.Enqueued))
	r.claim(want(resize, 1))
	refused, _ := r.exchange(store.Exchange{Put: allMoved(read, done)})
	sameSet(r, "refused IDs", refused, idsOf(read))
}

// writers are the two ways to put jobs that exist.
var writers = []func(*rig, []store.Job){
	func(r *rig, jobs []store.Job) { r.Helper(); r.exchange(store.Exchange{Put: jobs}) },
	func(r *rig, jobs []store.Job) { r.Helper(); r.accept(store.Change{PutJobs: jobs}) },
}

// Jobs go from every state to every state and back, which includes coming back
// from the ended ones.
func testEveryMove(r *rig) {
	for _, write := range writers {
		var jobs []store.Job
		for _, from := range states {
			jobs = append(jobs, r.newJobs(len(states), mail, from)...)
		}
		for i := range jobs {
			jobs[i].Priority, jobs[i].Claims, jobs[i].Labels = int32(i%3-1), i, []string{"moving"}
		}
		there := r.insert(jobs...)
		for i, j := range there {
			there[i] = moved(j, states[i%len(states)])
			there[i].Claims++
		}
		write(r, there)
		r.verify()
		for _, state := range states {
			r.list(JobsByLabel("moving", store.Filter{States: []store.State{state}}), store.Page{Limit: 100})
		}

		back := r.current(jobs...)
		for i, j := range back {
			back[i] = moved(j, jobs[i].State)
		}
		write(r, back)
		r.verify()
		r.claim(want(mail, 100))
	}
}

func testPutArgs(r *rig) {
	for _, write := range writers {
		jobs := r.insert(r.newJob(mail, store.Enqueued), r.newJob(mail, store.Enqueued))
		for i, state := range []store.State{store.Enqueued, waiting, done, done, store.Enqueued, store.Running} {
			puts := allMoved(r.current(jobs...), state)
			puts[0].Args = noise([]int{1, 70_000, 60}[i%3])
			write(r, puts)
			r.lookUp(idsOf(jobs), true)
		}
	}
}
