package storetest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/errand/errand/store"
)

// No store knows what these states mean.
const (
	waiting store.State = 3
	done                = store.FirstEnded
)

// epoch has all sixteen digits of a real time, which text formats tend to round.
const epoch store.Time = 1_800_000_000_000_001

var (
	states   = []store.State{store.Enqueued, store.Running, waiting, store.FirstEnded - 1, done, store.MaxState}
	mail     = store.Lane{Queue: "default", Kind: "mail"}
	resize   = store.Lane{Queue: "default", Kind: "resize"}
	bulkMail = store.Lane{Queue: "bulk", Kind: "mail"}
	lanes    = []store.Lane{mail, resize, bulkMail}
	serverA  = store.ID{0xa, 15: 0xff}
	serverB  = store.ID{0xb}
	// endOfKeys is above every key that the suite stores.
	endOfKeys = strings.Repeat("\xff", 1024)
)

// reporter is what testing.T and rapid.T have in common.
type reporter interface {
	Helper()
	Fatalf(format string, args ...any)
}

// rig applies each operation to a store and to the model, and fails the test
// when they disagree. It is not for concurrent use.
type rig struct {
	reporter
	ctx   context.Context
	store store.Store
	model
	lastID   uint64
	versions map[string][]int64 // These are all the versions that each key has had.
}

func newRig(ctx context.Context, t reporter, s store.Store) *rig {
	return &rig{
		reporter: t, ctx: ctx, store: s,
		model:    model{map[store.ID]store.Job{}, map[string]store.Record{}},
		versions: map[string][]int64{},
	}
}

func (r *rig) must(what string, err error) {
	r.Helper()
	if err != nil {
		r.Fatalf("%s: %v", what, err)
	}
}

// newID returns ascending IDs that hold bytes which are not text.
func (r *rig) newID() store.ID {
	r.lastID++
	id := store.ID{0x01, 0x00, 0xff, '\'', '\\', '"', '\n'}
	binary.BigEndian.PutUint64(id[8:], r.lastID*61)
	return id
}

// newJob returns a job that is not stored yet, later in ID and time than the last.
func (r *rig) newJob(lane store.Lane, state store.State) store.Job {
	id := r.newID()
	return moved(store.Job{
		ID: id, Lane: lane, Changed: epoch + store.Time(r.lastID),
		Args: fmt.Appendf(nil, "args %d", r.lastID), Meta: fmt.Appendf(nil, "meta %d", r.lastID),
	}, state)
}

func (r *rig) newJobs(n int, lane store.Lane, state store.State) []store.Job {
	jobs := make([]store.Job, n)
	for i := range jobs {
		jobs[i] = r.newJob(lane, state)
	}
	return jobs
}

// moved returns j as a writer would put it into a state.
func moved(j store.Job, state store.State) store.Job {
	j.State, j.Owner, j.Due = state, store.ID{}, 0
	if j.Version != 0 {
		j.Args = nil
		j.Meta = fmt.Appendf(nil, "moved to %d at version %d", state, j.Version)
		j.Changed++
	}
	switch state {
	case store.Running:
		j.Owner = serverA
	case waiting, store.MaxState:
		j.Due = j.Changed + 1000
	}
	return j
}

func allMoved(jobs []store.Job, state store.State) []store.Job {
	return each(jobs, func(j store.Job) store.Job { return moved(j, state) })
}

func each[T, U any](items []T, convert func(T) U) []U {
	converted := make([]U, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func idsOf(jobs []store.Job) []store.ID {
	return each(jobs, func(j store.Job) store.ID { return j.ID })
}

func keysOf(records []store.Record) []string {
	return each(records, func(r store.Record) string { return r.Key })
}

func want(lane store.Lane, n int) store.Want {
	return store.Want{Queue: lane.Queue, Kinds: []string{lane.Kind}, N: n}
}

// current returns the jobs as they are now.
func (r *rig) current(jobs ...store.Job) []store.Job {
	return each(jobs, func(j store.Job) store.Job { return r.jobs[j.ID] })
}

// insert returns the jobs as stored.
func (r *rig) insert(jobs ...store.Job) []store.Job {
	r.Helper()
	r.must("Insert", r.store.Insert(r.ctx, jobs))
	for _, j := range jobs {
		r.put(j)
	}
	return r.current(jobs...)
}

func (r *rig) exchange(x store.Exchange) (refused []store.ID, claimed []store.Job) {
	r.Helper()
	refused, claimed, err := r.store.Exchange(r.ctx, x)
	r.must("Exchange", err)

	var stale []store.ID
	for _, j := range x.Put {
		if r.stale(j) {
			stale = append(stale, j.ID)
		} else {
			r.put(j)
		}
	}
	sameSet(r, "refused IDs", refused, stale)

	rest := claimed
	for _, w := range x.Want {
		ready := r.claimable(w)
		for i, next := range first(ready, w.N) {
			if len(rest) == 0 {
				r.Fatalf("%+v got %d jobs of the %d that were ready", w, i, len(ready))
			}
			at := slices.IndexFunc(ready, func(j store.Job) bool { return j.ID == rest[0].ID })
			if at < 0 || inClaimOrder(ready[at], next) != 0 || r.stale(ready[at]) {
				r.Fatalf("claim %d of %+v is\n%s\nbut the next in order was\n%s", i, w, show(rest[0]), show(next))
			}
			r.sameJobs("claimed job", rest[:1], []store.Job{r.model.claim(ready[at], x)})
			rest = rest[1:]
		}
	}
	r.sameJobs("claimed beyond what was wanted", rest, nil)
	return refused, claimed
}

func (r *rig) claim(wants ...store.Want) []store.Job {
	r.Helper()
	_, claimed := r.exchange(store.Exchange{Want: wants, Owner: serverA, Now: epoch + 1_000_000})
	return claimed
}

// commit reports whether c was applied.
func (r *rig) commit(c store.Change) bool {
	r.Helper()
	err := r.store.Commit(r.ctx, c)
	if !r.model.commit(c) {
		if !errors.Is(err, store.ErrConflict) {
			r.Fatalf("Commit with a stale guard returned %v; want ErrConflict", err)
		}
		return false
	}
	r.must("Commit", err)
	r.learnVersions(c.PutRecords)
	return true
}

// learnVersions reads back records that were just put, and gives the model the
// versions that the store picked.
func (r *rig) learnVersions(put []store.Record) {
	r.Helper()
	if len(put) == 0 {
		return
	}
	stored, err := r.store.Records(r.ctx, keysOf(put))
	r.must("Records", err)
	for _, got := range stored {
		if got.Version <= 0 || slices.Contains(r.versions[got.Key], got.Version) {
			r.Fatalf("record %q was put and has version %d, after %v", got.Key, got.Version, r.versions[got.Key])
		}
		r.versions[got.Key] = append(r.versions[got.Key], got.Version)
		record := r.record(got.Key)
		record.Version = got.Version
		r.records[got.Key] = record
	}
	r.sameRecords("records just put", stored, each(keysOf(put), r.record))
}

func (r *rig) accept(c store.Change) {
	r.Helper()
	if !r.commit(c) {
		r.Fatalf("the change has a stale guard")
	}
}

func (r *rig) conflict(c store.Change) {
	r.Helper()
	if r.commit(c) {
		r.Fatalf("the change has no stale guard")
	}
}

// set writes records over whatever is there, and returns them as stored.
func (r *rig) set(records ...store.Record) []store.Record {
	r.Helper()
	r.accept(store.Change{PutRecords: each(records, func(record store.Record) store.Record {
		record.Version = r.records[record.Key].Version
		return record
	})})
	return each(keysOf(records), r.record)
}

// pages follows l to its last page, and calls between after each of the others.
func (r *rig) pages(l Listing, p store.Page, between func(page []store.Job)) []store.Job {
	r.Helper()
	var all []store.Job
	for range 10_000 {
		page, cursor, err := l.Read(r.ctx, r.store, p)
		r.must(l.Name, err)
		if len(page) > p.Limit {
			r.Fatalf("%s returned %d jobs for %+v", l.Name, len(page), p)
		}
		all = append(all, page...)
		if cursor == "" {
			return all
		}
		between(page)
		p.Cursor = cursor
	}
	r.Fatalf("the pages of %s do not end", l.Name)
	return nil
}

// list checks every page of l.
func (r *rig) list(l Listing, p store.Page) []store.Job {
	r.Helper()
	jobs := r.pages(l, p, func([]store.Job) {})
	what := fmt.Sprintf("%.300s in pages of %d", l.Name, p.Limit)
	r.sameJobs(what, slices.SortedFunc(slices.Values(jobs), byID), r.find(l.matches, p.WithArgs))
	for i := 1; i < len(jobs); i++ {
		if l.compare(jobs[i-1], jobs[i]) > 0 {
			r.Fatalf("%s is out of order at %d:\n%s\n%s", what, i, show(jobs[i-1]), show(jobs[i]))
		}
	}
	return jobs
}

// lookUp checks JobsByID.
func (r *rig) lookUp(ids []store.ID, withArgs bool) {
	r.Helper()
	jobs, err := r.store.JobsByID(r.ctx, ids, withArgs, 0)
	r.must("JobsByID", err)
	slices.SortFunc(jobs, byID)
	r.sameJobs("JobsByID", jobs, r.find(func(j store.Job) bool { return slices.Contains(ids, j.ID) }, withArgs))
}

func (r *rig) get(keys ...string) {
	r.Helper()
	got, err := r.store.Records(r.ctx, keys)
	r.must("Records", err)
	r.sameRecords("Records", got, each(keys, r.record))
}

func (r *rig) scan(from, to string, limit int) {
	r.Helper()
	got, err := r.store.Scan(r.ctx, from, to, limit)
	r.must("Scan", err)
	within := keep(r.allRecords(), func(record store.Record) bool { return from <= record.Key && record.Key < to })
	r.sameRecords(fmt.Sprintf("Scan(%.20q, %.20q, %d)", from, to, limit), got, first(within, limit))
}

func (r *rig) due(until store.Time, limit int) {
	r.Helper()
	got, err := r.store.DueRecords(r.ctx, until, limit)
	r.must("DueRecords", err)
	what := fmt.Sprintf("DueRecords(%d, %d)", until, limit)
	keys := slices.Compact(slices.Sorted(slices.Values(keysOf(got))))
	r.sameRecords(what, slices.SortedFunc(slices.Values(got), byKey), each(keys, r.record))

	dueOf := func(record store.Record) store.Time { return record.Due }
	times := keep(each(r.allRecords(), dueOf), func(due store.Time) bool { return 0 < due && due <= until })
	slices.Sort(times)
	if !slices.Equal(each(got, dueOf), first(times, limit)) {
		r.Fatalf("%s returned the times %v; want %v", what, each(got, dueOf), first(times, limit))
	}
}

// tally checks Counts and Lanes.
func (r *rig) tally() {
	r.Helper()
	counts, err := r.store.Counts(r.ctx)
	r.must("Counts", err)
	sameSet(r, "Counts", counts, r.counts())

	got, err := r.store.Lanes(r.ctx)
	r.must("Lanes", err)
	enqueued := keep(r.counts(), func(c store.Count) bool { return c.State == store.Enqueued })
	sameSet(r, "Lanes", got, each(enqueued, func(c store.Count) store.Lane { return c.Lane }))
}

// verify compares all that the store holds with the model.
func (r *rig) verify() {
	r.Helper()
	r.tally()
	r.lookUp(idsOf(r.allJobs()), true)
	r.list(Jobs(store.Filter{}), store.Page{Limit: 1000})
	r.list(DueJobs(store.EndOfTime), store.Page{Limit: 1000})
	r.list(RunningJobs(serverA), store.Page{Limit: 1000})
	r.scan("", endOfKeys, len(r.records)+1)
	r.due(store.EndOfTime, len(r.records)+1)
}

// sameJobs lets a store return labels in any order, and none as nil or empty.
func (r *rig) sameJobs(what string, got, want []store.Job) {
	r.Helper()
	same(r, what, got, want, show, func(a, b store.Job) bool {
		a.Labels, b.Labels = slices.Sorted(slices.Values(a.Labels)), slices.Sorted(slices.Values(b.Labels))
		return reflect.DeepEqual(a, b)
	})
}

// sameRecords lets a store return an empty value as nil.
func (r *rig) sameRecords(what string, got, want []store.Record) {
	r.Helper()
	describe := func(a store.Record) string {
		return fmt.Sprintf("{%.60q version %d, due %d, %d bytes %.60q}", a.Key, a.Version, a.Due, len(a.Value), a.Value)
	}
	same(r, what, got, want, describe, func(a, b store.Record) bool {
		return a.Key == b.Key && a.Version == b.Version && a.Due == b.Due && bytes.Equal(a.Value, b.Value)
	})
}

func sameSet[T comparable](t reporter, what string, got, want []T) {
	t.Helper()
	describe := func(v T) string { return fmt.Sprintf("%#v", v) }
	sorted := func(items []T) []string { return slices.Sorted(slices.Values(each(items, describe))) }
	same(t, what, sorted(got), sorted(want), strings.Clone, func(a, b string) bool { return a == b })
}

func same[T any](t reporter, what string, got, want []T, describe func(T) string, equal func(a, b T) bool) {
	t.Helper()
	for i := range max(len(got), len(want)) {
		if i < len(got) && i < len(want) && equal(got[i], want[i]) {
			continue
		}
		at := func(items []T) string {
			return cmp.Or(strings.Join(each(first(items[i:], 1), describe), ""), "nothing")
		}
		t.Fatalf("%s: got %d, want %d; at %d\n got %s\nwant %s", what, len(got), len(want), i, at(got), at(want))
	}
}

func show(j store.Job) string {
	return fmt.Sprintf("{%x in %q, priority %d, labels %q, version %d, state %d, was %d, owner %x, claims %d, "+
		"changed %d, due %d, args (nil: %t) %d bytes %.40q, meta %d bytes %.40q}",
		j.ID, j.Lane, j.Priority, j.Labels, j.Version, j.State, j.Was, j.Owner, j.Claims,
		j.Changed, j.Due, j.Args == nil, len(j.Args), j.Args, len(j.Meta), j.Meta)
}
