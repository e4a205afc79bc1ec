package storetest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/errand/errand/store"
)

// noise returns n bytes that do not compress.
func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(b)
	return b
}

func everyByte() []byte {
	b := make([]byte, 256)
	for i := range b {
		b[i] = byte(i)
	}
	return b
}

func testEmpty(r *rig) {
	r.insert()
	r.exchange(store.Exchange{})
	r.claim(want(mail, 10))
	r.accept(store.Change{})
	r.get()
	r.get("absent")
	r.lookUp([]store.ID{r.newID()}, false)
	r.list(JobsByLabel("absent", store.Filter{}), store.Page{Limit: 1})
}

func testInsertEveryField(r *rig) {
	var jobs []store.Job
	for state := store.Enqueued; state <= store.MaxState; state++ {
		j := r.newJob(mail, state)
		j.Priority, j.Claims = int32(state)-10, int(state)*1000
		j.Labels = []string{"shared", fmt.Sprint("own ", state)}
		j.Args, j.Meta = everyByte(), []byte{0}
		jobs = append(jobs, j)
	}
	earliest, latest := r.newJob(resize, waiting), r.newJob(resize, waiting)
	earliest.ID, earliest.Changed, earliest.Due = store.ID{15: 1}, 1, 1
	latest.ID, latest.Changed, latest.Due = store.ID([]byte(endOfKeys)), store.EndOfTime-1, store.EndOfTime-1
	earliest.Labels, latest.Labels = []string{"shared"}, []string{"shared"}
	r.insert(append(jobs, earliest, latest)...)

	r.lookUp([]store.ID{latest.ID, r.newID(), jobs[0].ID}, false)
	for _, order := range bothOrders {
		r.list(Jobs(store.Filter{Order: order, Until: store.EndOfTime}), store.Page{WithArgs: true, Limit: 1})
		r.list(Jobs(store.Filter{Order: order, Since: store.EndOfTime - 1}), store.Page{Limit: 5})
		r.list(Jobs(store.Filter{Order: order, Until: store.EndOfTime - 2}), store.Page{Limit: 50})
	}
	r.list(DueJobs(store.EndOfTime), store.Page{WithArgs: true, Limit: 1})
	r.list(DueJobs(store.EndOfTime-2), store.Page{Limit: 50})
	r.list(JobsByLabel("shared", store.Filter{}), store.Page{Limit: 4})
	r.list(JobsByLabel("shared", store.Filter{Order: store.Oldest}), store.Page{Limit: 4})
}

// Names must not be split, joined, folded, matched as patterns or read as numbers.
func testOddNames(r *rig) {
	names := []string{
		"a", "A", "a ", "ab", "b", "a:b", "b:a", "a,b", "a/b", "a|b", "%", "_", "*", "[a]", "{a}", `"`, "'", `\`,
		"NULL", "1", "01", "1.0", "é", "e\u0301", "日本語🙂", strings.Repeat("é", 100),
	}
	var jobs []store.Job
	for _, name := range names {
		for _, lane := range []store.Lane{{Queue: name, Kind: "a"}, {Queue: "a", Kind: name}} {
			j := r.newJob(lane, store.Enqueued)
			j.Labels = []string{name, strings.Repeat("x", 255)}
			jobs = append(jobs, j)
		}
	}
	r.insert(jobs...)
	r.tally()
	r.list(JobsByLabel(strings.Repeat("x", 255), store.Filter{}), store.Page{Limit: 20})
	for _, name := range names {
		r.list(Jobs(store.Filter{Queues: []string{name}}), store.Page{Limit: 50})
		r.list(Jobs(store.Filter{Kinds: []string{name}}), store.Page{Limit: 50})
		r.list(JobsByLabel(name, store.Filter{}), store.Page{Limit: 50})
	}
	claimed := r.claim(store.Want{Queue: "a", Kinds: names[1:], N: 100}, store.Want{Queue: `"`, Kinds: names, N: 100})
	r.exchange(store.Exchange{Put: allMoved(claimed, done)})
}

func testLargest(r *rig) {
	j := r.newJob(mail, store.Enqueued)
	j.Args, j.Meta = noise(1<<20), noise(4<<20)
	r.insert(j)
	r.exchange(store.Exchange{Put: allMoved(r.claim(want(mail, 1)), done)})

	key := string(noise(1024))
	r.accept(store.Change{DeleteRecords: r.set(store.Record{Key: key, Value: noise(8 << 20)})})
	r.set(store.Record{Key: key, Due: epoch}, store.Record{Key: key[:1023], Due: epoch})
}

func testThousands(r *rig) {
	const n = 3000
	jobs := r.insert(r.newJobs(n, mail, store.Enqueued)...)
	ids := idsOf(jobs)
	for len(ids) < 10_000 {
		ids = append(ids, r.newID())
	}
	r.lookUp(ids, false)

	claimed := r.claim(want(mail, n-1), want(mail, math.MaxInt16))
	r.exchange(store.Exchange{Put: allMoved(claimed, done)})
	r.list(Jobs(store.Filter{States: []store.State{done}, Order: store.Oldest}), store.Page{Limit: n})

	var records []store.Record
	for i := range n {
		records = append(records, store.Record{Key: fmt.Sprint("many/", i), Value: []byte{byte(i)}, Due: epoch + store.Time(i%7)})
	}
	labelled := r.newJobs(n/3, resize, waiting)
	for i := range labelled {
		labelled[i].Labels = []string{"all", fmt.Sprint("group ", i%3)}
	}
	r.accept(store.Change{PutJobs: labelled, PutRecords: records})
	r.list(JobsByLabel("all", store.Filter{}), store.Page{Limit: n})
	r.scan("many/", store.PrefixEnd("many/"), n)
	r.due(store.EndOfTime, n)
	r.accept(store.Change{DeleteJobs: r.current(slices.Concat(jobs[1:], labelled[1:])...), DeletePrefixes: []string{"many/"}})
}
