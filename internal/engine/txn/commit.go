package txn

import (
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/store"
)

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
