package storetest

import (
	"flag"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/errand/errand/store"
)

func init() {
	// These are only defaults. The command line is parsed later, and can ask for other
	// seeds or a longer search.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "40", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}

// The choices are few, so that operations often meet.
var (
	anyState    = rapid.SampledFrom(append([]store.State{store.Enqueued}, states...))
	anyQueue    = rapid.SampledFrom([]string{mail.Queue, bulkMail.Queue})
	anyKind     = rapid.SampledFrom([]string{mail.Kind, resize.Kind, "third"})
	anyLabel    = rapid.SampledFrom([]string{"x", "y", "xy"})
	anyOwner    = rapid.SampledFrom([]store.ID{serverA, serverB})
	anyPriority = rapid.SampledFrom([]int32{0, 0, 1, -1, math.MaxInt32, math.MinInt32})
	anyKey      = rapid.SampledFrom([]string{"a", "a\x00", "a/1", "a/2", "a/\xff", "b", "b/1", "\xff"})
	anyPrefix   = rapid.SampledFrom([]string{"a", "a/", "b/", "c"})
	anyTime     = rapid.Map(rapid.IntRange(0, 6), func(n int) store.Time { return epoch + store.Time(n) })
	anyTimeOr0  = rapid.OneOf(rapid.Just(store.Time(0)), anyTime)
	anyBytes    = rapid.SliceOfN(rapid.Byte(), 1, 4)
	anyLimit    = rapid.IntRange(1, 8)
	seldom      = rapid.SampledFrom([]bool{false, false, false, false, false, false, false, true})
)

func testRandomOperations(t *testing.T, s store.Store) {
	// Opening a store can be slow, so the runs share one and empty it.
	r := newRig(t.Context(), t, s)
	rapid.Check(t, func(t *rapid.T) {
		r.reporter = t
		r.empty()
		w := &walk{rig: r, earlier: map[store.ID]store.Job{}}
		t.Repeat(map[string]func(*rapid.T){
			"insert": w.insertSome, "exchange": w.exchangeSome, "commit": w.commitSome,
			"list": w.listSome, "read": w.readSome,
		})
		r.verify()
	})
}

// empty deletes what the store holds. After a failure, the model may hold
// something else.
func (r *rig) empty() {
	jobs := r.pages(Jobs(store.Filter{}), store.Page{Limit: 1000}, func([]store.Job) {})
	records, err := r.store.Scan(r.ctx, "", endOfKeys, 1000)
	r.must("Scan", err)
	r.must("Commit", r.store.Commit(r.ctx, store.Change{DeleteJobs: jobs, DeleteRecords: records}))
	clear(r.jobs)
	clear(r.records)
}

// walk is one run of random operations.
type walk struct {
	*rig
	inserted []store.ID
	earlier  map[store.ID]store.Job // This has each job as it was first stored.
}

func drawMoved(t *rapid.T, j store.Job) store.Job {
	j = moved(j, anyState.Draw(t, "state"))
	j.Changed, j.Meta = anyTime.Draw(t, "changed"), anyBytes.Draw(t, "meta")
	if j.State == store.Running {
		j.Owner = anyOwner.Draw(t, "owner")
	} else if j.State != store.Enqueued {
		j.Due = anyTimeOr0.Draw(t, "due")
	}
	if seldom.Draw(t, "new args") {
		j.Args = anyBytes.Draw(t, "args")
	}
	return j
}

func (w *walk) drawNew(t *rapid.T, most int) []store.Job {
	jobs := make([]store.Job, rapid.IntRange(0, most).Draw(t, "new jobs"))
	for i := range jobs {
		j := w.newJob(store.Lane{Queue: anyQueue.Draw(t, "queue"), Kind: anyKind.Draw(t, "kind")}, store.Enqueued)
		j.Priority = anyPriority.Draw(t, "priority")
		j.Labels = rapid.SliceOfNDistinct(anyLabel, 0, 2, rapid.ID).Draw(t, "labels")
		jobs[i] = drawMoved(t, j)
	}
	return jobs
}

func (w *walk) remember(jobs []store.Job) {
	for _, j := range w.current(jobs...) {
		w.inserted = append(w.inserted, j.ID)
		w.earlier[j.ID] = j
	}
}

// drawRead returns distinct jobs as a writer read them, now or long ago.
func (w *walk) drawRead(t *rapid.T) []store.Job {
	if len(w.inserted) == 0 {
		return nil
	}
	picks := rapid.SliceOfNDistinct(rapid.IntRange(0, len(w.inserted)-1), 0, min(4, len(w.inserted)), rapid.ID)
	return each(picks.Draw(t, "jobs"), func(i int) store.Job {
		j, exists := w.jobs[w.inserted[i]]
		if seldom.Draw(t, "stale") || !exists {
			return w.earlier[w.inserted[i]]
		}
		return j
	})
}

func (w *walk) insertSome(t *rapid.T) {
	w.remember(w.insert(w.drawNew(t, 10)...))
}

func (w *walk) exchangeSome(t *rapid.T) {
	x := store.Exchange{Owner: anyOwner.Draw(t, "owner"), Now: anyTime.Draw(t, "now")}
	x.Put = each(w.drawRead(t), func(j store.Job) store.Job { return drawMoved(t, j) })
	for range rapid.IntRange(0, 2).Draw(t, "wants") {
		kinds := rapid.SliceOfNDistinct(anyKind, 1, 3, rapid.ID).Draw(t, "kinds")
		x.Want = append(x.Want, store.Want{Queue: anyQueue.Draw(t, "queue"), Kinds: kinds, N: anyLimit.Draw(t, "n")})
	}
	w.exchange(x)
	w.tally()
}

func (w *walk) commitSome(t *rapid.T) {
	const put, remove = 0, 1
	use := rapid.IntRange(0, 2)
	created := w.drawNew(t, 2)
	c := store.Change{PutJobs: slices.Clone(created)}
	for _, j := range w.drawRead(t) {
		switch use.Draw(t, "use") {
		case put:
			c.PutJobs = append(c.PutJobs, drawMoved(t, j))
		case remove:
			c.DeleteJobs = append(c.DeleteJobs, j)
		default:
			c.CheckJobs = append(c.CheckJobs, j)
		}
	}
	for _, key := range rapid.SliceOfNDistinct(anyKey, 0, 4, rapid.ID).Draw(t, "keys") {
		record := w.record(key)
		if seldom.Draw(t, "thought absent") {
			record.Version = 0
		}
		switch use.Draw(t, "use") {
		case put:
			record.Value, record.Due = anyBytes.Draw(t, "value")[1:], anyTimeOr0.Draw(t, "due")
			c.PutRecords = append(c.PutRecords, record)
		case remove:
			c.DeleteRecords = append(c.DeleteRecords, record)
		default:
			c.CheckRecords = append(c.CheckRecords, record)
		}
	}
	if seldom.Draw(t, "delete a prefix") {
		c.DeletePrefixes = []string{anyPrefix.Draw(t, "prefix")}
	}
	if w.commit(c) {
		w.remember(created)
	}
	w.tally()
}

func (w *walk) listSome(t *rapid.T) {
	f := store.Filter{
		States: rapid.SliceOfN(anyState, 0, 3).Draw(t, "states"),
		Queues: rapid.SliceOfN(anyQueue, 0, 1).Draw(t, "queues"),
		Kinds:  rapid.SliceOfN(anyKind, 0, 2).Draw(t, "kinds"),
		Since:  anyTimeOr0.Draw(t, "since"), Until: anyTimeOr0.Draw(t, "until"),
		Order: rapid.SampledFrom(bothOrders).Draw(t, "order"),
	}
	listings := []Listing{
		Jobs(f), JobsByLabel(anyLabel.Draw(t, "label"), f), RunningJobs(anyOwner.Draw(t, "owner")), DueJobs(anyTime.Draw(t, "due")),
	}
	page := store.Page{WithArgs: rapid.Bool().Draw(t, "with args"), Limit: anyLimit.Draw(t, "limit")}
	w.list(listings[rapid.IntRange(0, len(listings)-1).Draw(t, "listing")], page)
}

func (w *walk) readSome(t *rapid.T) {
	w.get(rapid.SliceOfN(anyKey, 1, 3).Draw(t, "keys")...)
	w.scan(anyKey.Draw(t, "from"), anyKey.Draw(t, "to"), anyLimit.Draw(t, "limit"))
	w.due(anyTime.Draw(t, "until"), anyLimit.Draw(t, "limit"))
}
