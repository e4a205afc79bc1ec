package pgstore_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/pgstore"
	"github.com/errand/errand/store/storetest"
)

// entriesRead counts the rows and index entries of a schema that a backend has
// read and not yet reported.
const entriesRead = `SELECT sum(pg_stat_get_xact_tuples_returned(oid))::int FROM pg_class WHERE relnamespace = $1::text::regnamespace`

// everything makes one small call of each kind.
func everything(t *testing.T, s store.Store) map[string]func() {
	ctx := t.Context()
	calls := map[string]func(){
		"exchange": func() {
			_, _, err := s.Exchange(ctx, exchange(finished(claim(t, s, 2, "kind-0")), 2, kinds(3)...))
			must(t, err)
		},
		"commit": func() {
			job, key := newJob(mail), fmt.Sprint("a", lastID.Add(1))
			job.Labels = []string{"rare"}
			must(t, s.Commit(ctx, store.Change{
				PutJobs: []store.Job{job}, CheckJobs: []store.Job{newJob(mail)}, PutRecords: []store.Record{{Key: key}, {Key: key + "b"}},
			}))
			jobs, err := s.JobsByID(ctx, []store.ID{job.ID}, false, 0)
			must(t, err)
			records, err := s.Records(ctx, []string{key, key + "b"})
			must(t, err)
			must(t, s.Commit(ctx, store.Change{DeleteJobs: jobs, PutRecords: records[:1], DeleteRecords: records[1:], DeletePrefixes: []string{"a"}}))
		},
		"scan": func() { _, err := s.Scan(ctx, "k", "l", 5); must(t, err) },
		"due":  func() { _, err := s.DueRecords(ctx, store.EndOfTime, 5); must(t, err) },
	}
	for _, l := range []storetest.Listing{
		storetest.Jobs(store.Filter{}),
		storetest.Jobs(store.Filter{Order: store.Oldest}),
		storetest.DueJobs(store.EndOfTime),
		storetest.JobsByLabel("common", store.Filter{}),
		storetest.Jobs(store.Filter{Kinds: []string{"rare"}}),
		storetest.RunningJobs(store.ID{2}),
	} {
		calls[l.Name] = func() { _, _, err := l.Read(ctx, s, store.Page{Limit: 5}); must(t, err) }
	}
	return calls
}

// Plans are made once for a connection, and then the tables grow.
func TestPlansMadeForEmptyTablesReadLittle(t *testing.T) {
	t.Parallel()
	pg := testserver.StartPostgres(t, "autovacuum=off")
	for schema, statistics := range map[string]string{"none": "SELECT", "analyzed": "VACUUM ANALYZE"} {
		t.Run(schema, func(t *testing.T) {
			s, conn := open(t, pg.URL, pgstore.Schema(schema)), connect(t, pg.URL)
			fill(t, s, 8, 8, kinds(2)...)
			execute(t, pg.URL, statistics)
			calls := func(check func(call string, read int)) {
				tx, err := conn.Begin(t.Context())
				must(t, err)
				for name, call := range everything(t, in(t, s, transaction{handle: tx})) {
					before := queryOne[int](t, conn, entriesRead, schema)
					call()
					check(name, queryOne[int](t, conn, entriesRead, schema)-before)
				}
				must(t, tx.Rollback(t.Context()))
			}
			calls(func(string, int) {})

			var change store.Change
			for i, key := range kinds(12000) {
				job := newJob(store.Lane{Queue: mail.Queue, Kind: fmt.Sprint("kind-", i%3)})
				job.Labels, job.Priority = []string{"common"}, int32(i%5)
				if i%2 == 0 {
					job.State, job.Due = 3, job.Changed
				}
				change.PutJobs, change.PutRecords = append(change.PutJobs, job), append(change.PutRecords, store.Record{Key: key, Due: 1})
			}
			must(t, s.Commit(t.Context(), change))
			calls(func(call string, read int) {
				if read > 500 {
					t.Errorf("%s read %d entries", call, read)
				}
			})
		})
	}
}

func TestOldSnapshotDoesNotLengthenClaims(t *testing.T) {
	t.Parallel()
	pg := testserver.StartPostgres(t, "autovacuum=off")
	s, admin := open(t, pg.URL), connect(t, pg.URL)
	holdSnapshot(t, pg.URL)
	const jobs = 10_000
	fill(t, s, jobs, 1000, mail.Kind)
	drain(t, s, 100, mail.Kind)
	wantCount(t, s, store.FirstEnded, jobs)

	// Backends report what they read as they end.
	must(t, s.Close())
	await(t, admin, "SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'errand'")
	const read = "SELECT sum(idx_tup_read)::int FROM pg_stat_user_indexes WHERE indexrelname IN ('errand_jobs_queue', 'errand_jobs_stream')"
	await(t, admin, "SELECT ("+read+") >= $1", jobs)
	// Claims that began at the start of the index would read 100 entries a job.
	if n := queryOne[int](t, admin, read); n > 10*jobs {
		t.Errorf("claiming %d jobs read %d index entries", jobs, n)
	}
}

func TestClaimsSeeWhatOthersPutBehindThem(t *testing.T) {
	url := testserver.SharedPostgres(t).StoreURL()
	server, producer := open(t, url), open(t, url)
	old, urgent := newJob(mail), newJob(mail)
	urgent.Priority, urgent.Changed = 1, store.EndOfTime-1
	for _, writes := range []int{1, 600} { // the second is enough to fold the counts
		fill(t, producer, 10, 10, mail.Kind)
		claim(t, server, 4, mail.Kind)
		claim(t, server, 4, mail.Kind)
		old.ID, urgent.ID = newJob(mail).ID, newJob(mail).ID
		must(t, producer.Insert(t.Context(), []store.Job{old, urgent}))
		fill(t, producer, writes, 1, mail.Kind)
		if got := ids(claim(t, server, 2, mail.Kind)); !slices.Equal(got, []store.ID{urgent.ID, old.ID}) {
			t.Errorf("after %d writes, claimed %x", writes, got)
		}
	}
}

func TestCountsAreFolded(t *testing.T) {
	pg, schema := testserver.SharedPostgres(t), testserver.NewSchema()
	s, admin := open(t, pg.URL, pgstore.Schema(schema)), connect(t, pg.URL)
	rowsUnder := "SELECT count(*) < $1 FROM " + schema + ".errand_counts"
	fill(t, s, 500, 1, mail.Kind)
	await(t, admin, rowsUnder, 400) // by the writer

	fill(t, s, 150, 1, mail.Kind)
	wantCount(t, s, store.Enqueued, 650)
	await(t, admin, rowsUnder, 2) // by the reader
	wantCount(t, s, store.Enqueued, 650)
}

func TestRareMatchesOfACommonLabel(t *testing.T) {
	s := open(t, testserver.SharedPostgres(t).StoreURL())
	jobs := make([]store.Job, 25_000)
	var ended, early []store.ID
	for i := range jobs {
		job := newJob(mail)
		job.Labels = []string{"common"}
		// The 10,000th is the last that the first page looks at.
		if i%5000 == 4999 {
			job.Changed, early = 1, append(early, job.ID)
		} else if i%12000 == 0 {
			job.State, ended = store.FirstEnded, append(ended, job.ID)
		}
		jobs[i] = job
	}
	must(t, s.Insert(t.Context(), jobs))

	found, cursor, err := s.JobsByLabel(t.Context(), "common", store.Filter{States: []store.State{store.FirstEnded}, Order: store.Oldest}, store.Page{Limit: 50})
	if err != nil || cursor != "" || !slices.Equal(ids(found), ended) {
		t.Errorf("by state: found %x with the cursor %q, %v; want %x on one page", ids(found), cursor, err, ended)
	}

	var paged []store.ID
	for page := (store.Page{Limit: 50}); ; {
		found, page.Cursor, err = s.JobsByLabel(t.Context(), "common", store.Filter{Until: 1, Order: store.Oldest}, page)
		must(t, err)
		paged = append(paged, ids(found)...)
		if page.Cursor == "" {
			break
		}
	}
	if !slices.Equal(paged, early) {
		t.Errorf("by time: found %x; want %x", paged, early)
	}
	_, _, err = s.Jobs(t.Context(), store.Filter{}, store.Page{Cursor: "?", Limit: 1})
	wantError(t, err, "not a cursor")
}

func TestClaimsJumpOverOtherKinds(t *testing.T) {
	t.Parallel()
	pg := testserver.StartPostgres(t, "autovacuum=off")
	s, conn := open(t, pg.URL), connect(t, pg.URL)
	var want []store.ID
	for range 3 {
		job := newJob(mail)
		want = append(want, job.ID)
		must(t, s.Insert(t.Context(), []store.Job{job}))
		fill(t, s, 5000, 1000, "unhandled")
	}
	tx, err := conn.Begin(t.Context())
	must(t, err)
	if got := ids(claim(t, in(t, s, transaction{handle: tx}), 10, mail.Kind, "absent")); !slices.Equal(got, want) {
		t.Errorf("claimed %x; want %x", got, want)
	}
	if read := queryOne[int](t, conn, entriesRead, "errand"); read > 2000 {
		t.Errorf("a claim beside 15,000 other jobs read %d entries", read)
	}
}

func TestClaimThatRollsBackLosesNoJob(t *testing.T) {
	pg := testserver.SharedPostgres(t)
	s, tx := open(t, pg.StoreURL()), nativeTx(t, pg.URL)
	fill(t, s, 1000, 1000, kinds(2)...)
	held := ids(claim(t, in(t, s, tx), 600, kinds(2)...))
	for range 2 {
		if got := claim(t, s, 100, kinds(2)...); len(got) != 100 {
			t.Fatalf("claimed %d jobs beyond those held; want 100", len(got))
		}
	}
	must(t, tx.rollback())
	if got := ids(claim(t, s, 600, kinds(2)...)); !slices.Equal(got, held) {
		t.Errorf("after the rollback, claimed %d jobs that are not those held", len(got))
	}
}
