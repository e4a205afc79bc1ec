package txn

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/store"
)

var errNeedsStore = errors.New("the rule needs the store")

// A Tx is one try at a change. It remembers what rules read, collects what they
// write, and commits the writes guarded by the reads.
//
// A failed read sets Err and yields nothing, so rules need no error handling of
// their own: whatever they then decide is thrown away. A Tx without a DB is offline.
// It changes only the job in hand, and fails at any other access.
type Tx struct {
	DB  *DB
	Ctx context.Context
	Now store.Time
	Err error

	Repeat bool // An earlier try failed.
	Unsure bool // An earlier try may have been committed.
	Losing bool // Several tries have conflicted.
	NoRoom bool // An earlier try found no room for its logs.

	// Rules set these.
	Control bool // Servers should hear of this change.
	HasLogs bool // It stores parts of logs, which a further try can do without.
	Bulky   bool // It stores other records that a full store should refuse.

	// Jobs has those that were read or added. An absent job has State 0.
	Jobs map[store.ID]*job.Job
	// Added has the new jobs in order, since some stores break ties by it.
	Added    []*job.Job
	records  map[string]*Record
	prefixes []string

	conflicted bool // An earlier try met a conflict.
	busy       map[string]bool
	notes      map[string][]store.Record // These are the first of each class.
	noteID     string
}

// Forget drops all that tx has read, so that a long walk holds only a page.
func (tx *Tx) Forget() { tx.Jobs, tx.records = map[store.ID]*job.Job{}, map[string]*Record{} }

// Fail keeps tx from being committed, unless err is nil. The first error stays.
func (tx *Tx) Fail(err error) {
	if tx.Err == nil {
		tx.Err = err
	}
}

// Online reports whether the store can be used, and otherwise fails tx.
func (tx *Tx) Online() bool {
	if tx.DB == nil {
		tx.Fail(errNeedsStore)
	}
	return tx.Err == nil
}

// FailIfImporting refuses the use of a store that holds only part of an export.
func (tx *Tx) FailIfImporting() {
	if tx.Record(keyspace.Importing).Exists {
		tx.Fail(refusal.State("an import into this store has not finished; wait for it, or run errand import again with the same export"))
	}
}

// CheckImported returns the refusal of FailIfImporting, if any.
func (db *DB) CheckImported(ctx context.Context) error {
	tx := db.Read(ctx)
	tx.FailIfImporting()
	return tx.Err
}

// LoadJobs reads jobs ahead of their use, in one round trip.
func (tx *Tx) LoadJobs(ids ...store.ID) {
	if len(ids) == 0 || !tx.Online() {
		return
	}
	var missing []store.ID
	for _, id := range ids {
		if id != job.None && tx.Jobs[id] == nil {
			tx.Jobs[id] = &job.Job{Job: store.Job{ID: id}}
			missing = append(missing, id)
		}
	}
	for some := range slices.Chunk(missing, job.MaxParents) {
		for _, stored := range tx.Fetch(false, some...) {
			tx.Jobs[stored.ID].Load(stored)
		}
	}
}

// Adopt takes in jobs that were read elsewhere, apart from those that tx has.
func (tx *Tx) Adopt(jobs ...store.Job) {
	for _, stored := range jobs {
		if tx.Jobs[stored.ID] == nil {
			tx.Jobs[stored.ID] = job.Load(stored)
		}
	}
}

// Fetch returns jobs as the store has them now. Like List, it guards nothing and does
// not see the writes of tx.
func (tx *Tx) Fetch(withArgs bool, ids ...store.ID) []store.Job {
	if len(ids) == 0 || !tx.Online() {
		return nil
	}
	jobs, err := tx.DB.Store.JobsByID(tx.Ctx, ids, withArgs, 0)
	tx.Fail(err)
	return jobs
}

// List returns a page of a listing, which may be short, and the cursor of the next.
func (tx *Tx) List(l Listing, cursor string, limit int) ([]store.Job, string) {
	if !tx.Online() {
		return nil, ""
	}
	jobs, cursor, err := tx.DB.pager.Read(tx.Ctx, tx.DB.Store, l, store.Page{Cursor: cursor, Limit: limit})
	tx.Fail(err)
	return jobs, cursor
}

// ListAll yields all the jobs of a listing.
func (tx *Tx) ListAll(l Listing) iter.Seq[store.Job] {
	return func(yield func(store.Job) bool) {
		for cursor, more := "", true; more; more = cursor != "" {
			var jobs []store.Job
			jobs, cursor = tx.List(l, cursor, Page)
			for _, j := range jobs {
				if !yield(j) {
					return
				}
			}
		}
	}
}

// Peek returns a job, or nil, without guarding the commit by it.
func (tx *Tx) Peek(id store.ID) *job.Job {
	if id == job.None {
		return nil
	}
	if tx.Jobs[id] == nil {
		tx.LoadJobs(id)
	}
	if j := tx.Jobs[id]; j != nil && j.State != 0 && !j.Deleted {
		return j
	}
	return nil
}

// Job returns a job, or nil, and guards the commit by it.
func (tx *Tx) Job(id store.ID) *job.Job {
	j := tx.Peek(id)
	if entry := tx.Jobs[id]; entry != nil {
		entry.Guarded = true
	}
	return j
}

// Add takes in a new job.
func (tx *Tx) Add(j *job.Job) {
	j.Dirty, j.State, j.Created, j.Changed = true, job.Awaiting, tx.Now, tx.Now
	j.AddLabels()
	if tx.DB != nil {
		tx.Jobs[j.ID] = j
		tx.Added = append(tx.Added, j)
	}
}

func (tx *Tx) commit() error {
	c := store.Change{
		PutJobs: make([]store.Job, 0, len(tx.Jobs)), PutRecords: make([]store.Record, 0, len(tx.records)),
		DeletePrefixes: tx.prefixes, Bulky: tx.HasLogs || tx.Bulky,
	}
	for _, j := range tx.Added {
		c.PutJobs = append(c.PutJobs, j.Stored())
	}
	for _, j := range tx.Jobs {
		switch {
		case j.Version == 0 && j.Dirty:
		case j.Deleted:
			c.DeleteJobs = append(c.DeleteJobs, j.Job)
		case j.Dirty:
			c.PutJobs = append(c.PutJobs, j.Stored())
		case j.Guarded:
			c.CheckJobs = append(c.CheckJobs, j.Job)
		}
	}
	var firstDue store.Time
	for _, r := range tx.records {
		switch {
		case r.dirty && r.Exists:
			c.PutRecords, firstDue = append(c.PutRecords, r.Record), Earliest(firstDue, r.Due)
		case r.dirty && r.Version != 0:
			c.DeleteRecords = append(c.DeleteRecords, r.Record)
		case r.guarded:
			c.CheckRecords = append(c.CheckRecords, store.Record{Key: r.Key, Version: r.Version})
		}
	}
	// A decision to do nothing is guarded too, if it rests on several reads.
	writes := len(c.PutJobs) + len(c.DeleteJobs) + len(c.PutRecords) + len(c.DeleteRecords) + len(c.DeletePrefixes)
	if writes == 0 && len(c.CheckJobs)+len(c.CheckRecords) < 2 {
		return nil
	}
	s := tx.DB.Store
	if err := s.Commit(tx.Ctx, c); err != nil {
		return err
	}
	tx.DB.Announce(c.PutJobs)
	if firstDue != 0 {
		s.Notify(store.Hint{Topic: store.RecordDue, At: firstDue})
	}
	if len(c.DeleteJobs) > 0 {
		s.Notify(store.Hint{Topic: store.Ended})
	}
	if tx.Control {
		s.Notify(store.Hint{Topic: store.Control})
	}
	return nil
}

// Announce sends the hints about jobs that have been written.
func (db *DB) Announce(jobs []store.Job) {
	var (
		told     store.Lane
		firstDue store.Time
		ended    bool
	)
	for i := range jobs {
		j := &jobs[i]
		if j.State == job.Enqueued && j.Lane != told {
			told = j.Lane
			db.Store.Notify(store.Hint{Topic: store.Work, Lane: told})
		}
		firstDue = Earliest(firstDue, j.Due)
		ended = ended || j.State.Ended()
	}
	if firstDue != 0 {
		db.Store.Notify(store.Hint{Topic: store.JobDue, At: firstDue})
	}
	if ended {
		db.Store.Notify(store.Hint{Topic: store.Ended})
	}
}

// Earliest returns the earlier of two times, of which zero is never.
func Earliest(a, b store.Time) store.Time {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}
