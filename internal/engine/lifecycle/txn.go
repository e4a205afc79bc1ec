package lifecycle

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/errand/errand/store"
)

var errNeedsStore = errors.New("the rule needs the store")

// A txn is one try at a change: it remembers what rules read, collects what
// they write, and commits the writes guarded by the reads.
//
// A failed read sets err and yields nothing, so rules need no error handling of
// their own: whatever they then decide is thrown away. A txn without an engine
// is offline: it changes only the job in hand, and fails at any other access.
type txn struct {
	e      *Engine
	ctx    context.Context
	now    store.Time
	err    error
	repeat bool // an earlier try failed
	unsure bool // and may have been committed
	losing bool // several tries have conflicted
	noRoom bool // an earlier try found no room for its logs

	jobs       map[store.ID]*Job // an absent job has State 0
	added      []*Job            // in order, for stores that break ties by it
	records    map[string]*record
	kinds      map[string]*Kind // as peekKind has decoded them
	pending    pending
	registered []Server // once servers has read them
	prefixes   []string
	control    bool // servers should hear of this change
	logs       bool // it stores parts of logs
	staging    bool // it stores drafts that are not jobs yet

	// What settle has left to do.
	gates   map[string]*gate
	toPump  []*gate
	moved   []*Job // whose children or members must hear of a change
	batches []*Job // that may have ended
	spent   int    // items of follow-up work taken on so far
}

type record struct {
	store.Record
	exists, used, changed bool
}

// run applies rule and all that follows from it, and commits. The txn's jobs
// are reused afterwards, so a rule must keep no pointer to one.
func (tx *txn) run(rule func(*txn) error) (err error) {
	if tx.now, err = tx.e.Now(tx.ctx); err != nil {
		return err
	}
	tx.jobs, tx.records = map[store.ID]*Job{}, map[string]*record{}
	defer tx.recycle()
	if err = rule(tx); err == nil {
		tx.settle()
	}
	if tx.err != nil {
		return tx.err
	}
	if err != nil {
		return err
	}
	return tx.commit()
}

func (tx *txn) recycle() {
	for _, j := range tx.jobs {
		Recycle(j)
	}
}

func (tx *txn) fail(err error) {
	if tx.err == nil {
		tx.err = err
	}
}

// online reports whether the store can be used, and otherwise fails the txn.
func (tx *txn) online() bool {
	if tx.e == nil {
		tx.fail(errNeedsStore)
	}
	return tx.err == nil
}

// loadJobs reads jobs ahead of their use, in one round trip.
func (tx *txn) loadJobs(ids ...store.ID) {
	if len(ids) == 0 || !tx.online() {
		return
	}
	var missing []store.ID
	for _, id := range ids {
		if id != none && tx.jobs[id] == nil {
			tx.jobs[id] = spareJob()
			tx.jobs[id].ID = id
			missing = append(missing, id)
		}
	}
	for some := range slices.Chunk(missing, MaxParents) {
		found, _ := tx.query(Query{IDs: some})
		for _, stored := range found {
			tx.jobs[stored.ID].Load(stored)
		}
	}
}

// adopt takes in a job that was read elsewhere, unless the txn has its own.
func (tx *txn) adopt(stored store.Job) {
	if tx.jobs[stored.ID] == nil {
		tx.jobs[stored.ID] = Load(stored)
	}
}

// query asks the store, unguarded and blind to this txn's writes. A page may be short.
func (tx *txn) query(q Query) ([]store.Job, string) {
	if !tx.online() {
		return nil, ""
	}
	if len(q.IDs) > 0 {
		jobs, _, err := q.read(tx.ctx, tx.e.Store)
		tx.fail(err)
		return jobs, ""
	}
	jobs, cursor, err := tx.e.rules.Read(tx.ctx, tx.e.Store, q)
	tx.fail(err)
	return jobs, cursor
}

// peek returns a job, or nil, without guarding the commit by it.
func (tx *txn) peek(id store.ID) *Job {
	if id == none {
		return nil
	}
	if tx.jobs[id] == nil {
		tx.loadJobs(id)
	}
	if j := tx.jobs[id]; j != nil && j.State != 0 && !j.deleted {
		return j
	}
	return nil
}

// job returns a job, or nil.
func (tx *txn) job(id store.ID) *Job {
	j := tx.peek(id)
	if entry := tx.jobs[id]; entry != nil {
		entry.used = true
	}
	return j
}

// add takes in a new job.
func (tx *txn) add(j *Job) {
	j.changed, j.State, j.Created, j.Changed = true, Awaiting, tx.now, tx.now
	j.label()
	if tx.e != nil {
		tx.jobs[j.ID] = j
		tx.added = append(tx.added, j)
	}
}

// loadRecords reads records ahead of their use, in one round trip.
func (tx *txn) loadRecords(keys ...string) {
	if len(keys) == 0 || !tx.online() {
		return
	}
	var missing []string
	for _, key := range keys {
		if tx.records[key] == nil {
			tx.records[key] = &record{Record: store.Record{Key: key}}
			missing = append(missing, key)
		}
	}
	if len(missing) == 0 {
		return
	}
	found, err := tx.e.Store.Records(tx.ctx, missing)
	tx.fail(err)
	for _, r := range found {
		*tx.records[r.Key] = record{Record: r, exists: r.Version != 0}
	}
}

// adoptRecord takes in a record that was read elsewhere, unless the txn has its own.
func (tx *txn) adoptRecord(r store.Record) {
	if tx.records[r.Key] == nil {
		tx.records[r.Key] = &record{Record: r, exists: r.Version != 0}
	}
}

// record returns a record, which may not exist.
func (tx *txn) record(key string) *record {
	tx.loadRecords(key)
	r := tx.records[key]
	if r == nil {
		return &record{}
	}
	r.used = true
	return r
}

// newRecord is record for a key that cannot exist yet; it saves the read.
func (tx *txn) newRecord(key string) *record {
	if tx.online() {
		tx.adoptRecord(store.Record{Key: key})
	}
	return tx.record(key)
}

func (r *record) put(value []byte, due store.Time) {
	r.Value, r.Due, r.exists, r.changed = value, due, true, true
}

func (r *record) delete() {
	r.changed = r.changed || r.exists
	r.Value, r.exists = nil, false
}

// readJSON decodes the record at key, or returns the zero value and false.
func readJSON[T any](tx *txn, key string) (v T, exists bool) {
	r := tx.record(key)
	if r.exists {
		v, _ = decodeJSON[T](tx, r.Record)
	}
	return v, r.exists
}

func decodeJSON[T any](tx *txn, r store.Record) (v T, ok bool) {
	if err := json.Unmarshal(r.Value, &v); err != nil {
		tx.fail(fmt.Errorf("record %q: %w: %w", r.Key, errDamaged, err))
		return v, false
	}
	return v, true
}

func writeJSON[T any](tx *txn, key string, v T, due store.Time) {
	value, err := json.Marshal(v)
	tx.fail(err)
	tx.record(key).put(value, due)
}

// scan returns the first stored records under prefix whose keys follow after.
// It is unguarded and blind to this txn's writes.
func (tx *txn) scan(prefix, after string, limit int) []store.Record {
	if !tx.online() {
		return nil
	}
	found, err := tx.e.Store.Scan(tx.ctx, max(prefix, after+"\x00"), store.PrefixEnd(prefix), limit)
	tx.fail(err)
	return found
}

// scanAll is scan without a limit.
func (tx *txn) scanAll(prefix string) []store.Record {
	var all []store.Record
	for after := ""; ; after = all[len(all)-1].Key {
		found := tx.scan(prefix, after, page)
		all = append(all, found...)
		if len(found) < page {
			return all
		}
	}
}

// deletePrefix deletes the records under prefix. Only a txn that has used such
// records needs forget, which costs a pass over all that it holds.
func (tx *txn) deletePrefix(prefix string, forget bool) {
	if !tx.online() {
		return
	}
	tx.prefixes = append(tx.prefixes, prefix)
	if forget {
		maps.DeleteFunc(tx.records, func(key string, _ *record) bool { return strings.HasPrefix(key, prefix) })
	}
}

func (tx *txn) commit() error {
	c := store.Change{
		PutJobs: make([]store.Job, 0, len(tx.jobs)), PutRecords: make([]store.Record, 0, len(tx.records)),
		DeletePrefixes: tx.prefixes, Bulky: tx.logs || tx.staging,
	}
	for _, j := range tx.added {
		c.PutJobs = append(c.PutJobs, j.stored())
	}
	for _, j := range tx.jobs {
		switch {
		case j.Version == 0 && j.changed:
		case j.deleted:
			c.DeleteJobs = append(c.DeleteJobs, j.Job)
		case j.changed:
			c.PutJobs = append(c.PutJobs, j.stored())
		case j.used:
			c.CheckJobs = append(c.CheckJobs, j.Job)
		}
	}
	for _, r := range tx.records {
		switch {
		case r.changed && r.exists:
			c.PutRecords = append(c.PutRecords, r.Record)
		case r.changed && r.Version != 0:
			c.DeleteRecords = append(c.DeleteRecords, r.Record)
		case r.used:
			c.CheckRecords = append(c.CheckRecords, store.Record{Key: r.Key, Version: r.Version})
		}
	}
	// A decision to do nothing is guarded too, if it rests on several reads.
	writes := len(c.PutJobs) + len(c.DeleteJobs) + len(c.PutRecords) + len(c.DeleteRecords) + len(c.DeletePrefixes)
	if writes == 0 && len(c.CheckJobs)+len(c.CheckRecords) < 2 {
		return nil
	}
	if err := tx.e.Store.Commit(tx.ctx, c); err != nil {
		return err
	}
	tx.e.recent.remember(tx)
	tx.announce(c)
	return nil
}

func (tx *txn) announce(c store.Change) {
	s := tx.e.Store
	tx.e.Announce(c.PutJobs)
	var first store.Time
	for _, r := range c.PutRecords {
		first = earliest(first, r.Due)
	}
	if first != 0 {
		s.Notify(store.Hint{Topic: store.RecordDue, At: first})
	}
	if len(c.DeleteJobs) > 0 {
		s.Notify(store.Hint{Topic: store.Ended})
	}
	if tx.control {
		s.Notify(store.Hint{Topic: store.Control})
	}
}

// Announce tells watchers about jobs that have been written.
func (e *Engine) Announce(jobs []store.Job) {
	var (
		told  store.Lane
		first store.Time
		ended bool
	)
	for i := range jobs {
		j := &jobs[i]
		if j.State == Enqueued && j.Lane != told {
			told = j.Lane
			e.Store.Notify(store.Hint{Topic: store.Work, Lane: told})
		}
		first = earliest(first, j.Due)
		ended = ended || j.State.Ended()
	}
	if first != 0 {
		e.Store.Notify(store.Hint{Topic: store.JobDue, At: first})
	}
	if ended {
		e.Store.Notify(store.Hint{Topic: store.Ended})
	}
}

// earliest returns the earlier of two times, of which zero is never.
func earliest(a, b store.Time) store.Time {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}
