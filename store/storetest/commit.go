package storetest

import (
	"slices"

	"github.com/errand/errand/store"
)

func jobChanges(j store.Job) []store.Change {
	jobs := []store.Job{j}
	return []store.Change{{CheckJobs: jobs}, {DeleteJobs: jobs}, {PutJobs: jobs}}
}

func recordChanges(record store.Record) []store.Change {
	records := []store.Record{record}
	return []store.Change{{CheckRecords: records}, {DeleteRecords: records}, {PutRecords: records}}
}

func testJobGuards(r *rig) {
	for _, state := range states {
		old := r.insert(r.newJob(mail, state))[0]
		r.accept(store.Change{PutJobs: []store.Job{moved(old, state)}})
		now := r.jobs[old.ID]
		ahead, absent := now, r.newJob(mail, state)
		ahead.Version++
		absent.Version, absent.Was = 1, state
		// These claim that the ID is new.
		enqueued, ended := r.newJob(mail, store.Enqueued), r.newJob(mail, done)
		enqueued.ID, ended.ID = now.ID, now.ID

		for _, stale := range []store.Job{old, ahead, absent, enqueued, ended} {
			for _, c := range jobChanges(stale) {
				r.conflict(c)
			}
		}
		r.conflict(store.Change{CheckJobs: []store.Job{{ID: now.ID}}})
		r.accept(store.Change{CheckJobs: []store.Job{now, {ID: absent.ID}}})
		for _, c := range jobChanges(r.newJob(resize, state)) {
			r.accept(c)
		}
	}
}

func testRecordGuards(r *rig) {
	old := r.set(store.Record{Key: "key", Value: []byte("old")})[0]
	now := r.set(store.Record{Key: "key", Value: []byte("new")})[0]
	for _, stale := range []store.Record{old, {Key: "key"}, {Key: "absent", Version: now.Version}} {
		for _, c := range recordChanges(stale) {
			r.conflict(c)
		}
	}
	r.accept(store.Change{CheckRecords: []store.Record{{Key: "key", Version: now.Version}}})
	for _, c := range recordChanges(store.Record{Key: "absent"}) {
		r.get("key", "absent")
		r.accept(c)
	}
	r.accept(store.Change{DeleteRecords: []store.Record{{Key: "key", Version: now.Version}}})
}

func testAllOrNone(r *rig) {
	jobs := r.insert(r.newJob(mail, store.Enqueued), r.newJob(mail, done), r.newJob(resize, waiting))
	records := r.set(store.Record{Key: "put"}, store.Record{Key: "delete", Due: epoch}, store.Record{Key: "check"}, store.Record{Key: "prefix/1"})
	created := r.newJob(bulkMail, store.Enqueued)
	created.Labels = []string{"created"}
	change := func() store.Change {
		return store.Change{
			PutJobs:        []store.Job{created, moved(jobs[0], done)},
			DeleteJobs:     slices.Clone(jobs[1:2]),
			CheckJobs:      slices.Clone(jobs[2:3]),
			PutRecords:     []store.Record{{Key: "created", Due: epoch}, {Key: "put", Version: records[0].Version, Value: []byte("new")}},
			DeleteRecords:  slices.Clone(records[1:2]),
			CheckRecords:   slices.Clone(records[2:3]),
			DeletePrefixes: []string{"prefix/"},
		}
	}
	for spoilt := range 6 {
		c := change()
		*[]*int64{
			&c.PutJobs[1].Version, &c.DeleteJobs[0].Version, &c.CheckJobs[0].Version,
			&c.PutRecords[1].Version, &c.DeleteRecords[0].Version, &c.CheckRecords[0].Version,
		}[spoilt]++
		r.conflict(c)
		r.verify()
		r.list(JobsByLabel("created", store.Filter{}), store.Page{Limit: 1})
	}
	r.accept(change())
}

func testDeleteJobs(r *rig) {
	var jobs []store.Job
	for _, state := range states {
		j := r.newJob(mail, state)
		j.Priority, j.Labels = 7, []string{"one", "two"}
		jobs = append(jobs, j)
	}
	stored := r.insert(jobs...)
	r.accept(store.Change{DeleteJobs: r.list(Jobs(store.Filter{}), store.Page{Limit: 100})})
	r.verify()
	r.lookUp(idsOf(jobs), false)
	r.list(JobsByLabel("one", store.Filter{}), store.Page{Limit: 100})
	r.claim(want(mail, 100))
	r.conflict(store.Change{DeleteJobs: stored})

	// Nothing of the old jobs clings to new ones with their IDs.
	for i := range jobs {
		jobs[i].Lane, jobs[i].Labels, jobs[i].Args = resize, []string{"two"}, []byte("second life")
	}
	r.accept(store.Change{PutJobs: jobs})
	r.list(JobsByLabel("one", store.Filter{}), store.Page{Limit: 100})
	r.list(JobsByLabel("two", store.Filter{}), store.Page{Limit: 100})
}

func testDeletePrefixes(r *rig) {
	fill := func() {
		keys := []string{"a", "a.", "a/", "a/\x00", "a/1", "a/2", "a/\xff\xff", "a0", "A/1", "a%", "a_", "a*", "b\x00", "b\x00c", "b\x01", "\xff\xfe", "\xff\xff"}
		r.set(each(keys, func(key string) store.Record { return store.Record{Key: key, Value: []byte(key), Due: epoch} })...)
	}
	for _, prefixes := range [][]string{{"a/"}, {"a%", "a_", "a*"}, {"b\x00", "\xff\xfe"}, {"a/1", "a", "a/"}, {"absent"}} {
		fill()
		r.accept(store.Change{DeletePrefixes: prefixes})
		r.verify()
	}

	// Guards are checked before the prefix goes, and puts are applied after.
	r.conflict(store.Change{DeletePrefixes: []string{"a/"}, PutRecords: []store.Record{{Key: "a/1"}}})
	r.accept(store.Change{
		DeletePrefixes: []string{"a/"},
		PutRecords:     []store.Record{r.record("a/1"), {Key: "a/new"}},
		CheckRecords:   []store.Record{r.record("a/2")},
		DeleteRecords:  []store.Record{r.record("a/")},
	})
}
