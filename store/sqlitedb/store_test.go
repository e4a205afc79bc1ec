package sqlitedb

import (
	"database/sql"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/storetest"
)

func TestContractWithOneConnection(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store { return open(t, newPool(t, newPath(t)+wal, 1)) })
}

// Under a rollback journal readers and writers block each other, even at a commit.
func TestRollbackJournalWithoutBusyTimeout(t *testing.T) {
	path := newPath(t)
	var wg sync.WaitGroup
	for range 4 {
		db := newPool(t, path, 0)
		wg.Go(func() {
			s, err := Open(t.Context(), db)
			if err == nil {
				defer s.Close()
			}
			for i := 0; i < 10 && err == nil; i++ {
				_, _, err = s.Jobs(t.Context(), store.Filter{}, store.Page{Limit: 50})
				err = errors.Join(err, s.Insert(t.Context(), newJobs(1)))
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	wantJobs(t, open(t, newPool(t, path, 0)), 40)
}

func TestProgramsDatabaseIsLeftAsItWas(t *testing.T) {
	db := newPool(t, newPath(t)+"?_pragma=synchronous(OFF)&_pragma=busy_timeout(1234)", 1)
	run(t, db, "PRAGMA user_version = 42; CREATE TABLE jobs (name); INSERT INTO jobs VALUES ('mine')")
	s := open(t, db)
	must(t, s.Insert(t.Context(), newJobs(1)))
	must(t, s.Close())
	for query, want := range map[string]string{
		"PRAGMA user_version":   "42",
		"PRAGMA synchronous":    "0",
		"PRAGMA busy_timeout":   "1234",
		"PRAGMA journal_mode":   "delete",
		"SELECT name FROM jobs": "mine",
		"SELECT group_concat(name) FROM sqlite_schema WHERE tbl_name NOT GLOB 'errand_*'": "jobs",
	} {
		wantAnswer(t, db, query, want)
	}
}

func TestCommitsAreSyncedWhateverThePoolSays(t *testing.T) {
	for _, opts := range [][]Option{nil, {Dedicated()}} {
		db := newPool(t, newPath(t)+wal+"&_pragma=synchronous(OFF)", 0)
		s := open(t, db, opts...)
		run(t, db, `CREATE TABLE seen (level);
			CREATE TRIGGER spy AFTER INSERT ON errand_jobs BEGIN INSERT INTO seen SELECT * FROM pragma_synchronous; END`)
		must(t, s.Insert(t.Context(), newJobs(1)))
		wantAnswer(t, db, "SELECT level >= 2 FROM seen", "1")
	}
}

func TestFullDatabase(t *testing.T) {
	db := newPool(t, newPath(t)+wal, 1)
	s := open(t, db)
	run(t, db, "PRAGMA max_page_count = 30")
	jobs := newJobs(2000)
	err := s.Insert(t.Context(), jobs)
	wantError(t, err, "disk is full")
	if errors.Is(err, store.ErrUnknown) {
		t.Error("the outcome is known")
	}
	wantJobs(t, s, 0)
	run(t, db, "PRAGMA max_page_count = 10000")
	must(t, s.Insert(t.Context(), jobs))
	wantJobs(t, s, len(jobs))
}

func TestReadOnlyFile(t *testing.T) {
	path := newPath(t)
	must(t, open(t, newPool(t, path, 0)).Insert(t.Context(), newJobs(1)))
	s := open(t, newPool(t, "file:"+path+"?mode=ro", 0))
	wantError(t, s.Insert(t.Context(), newJobs(1)), "readonly")
	wantJobs(t, s, 1)
}

func TestCheck(t *testing.T) {
	for dsn, want := range map[string]string{
		newPath(t) + wal: "",
		newPath(t):       "block readers",
		newPath(t) + "?_pragma=journal_mode(OFF)": "corrupt",
		":memory:": "not in a file",
	} {
		warnings, err := open(t, newPool(t, dsn, 1)).Check(t.Context())
		must(t, err)
		if got := strings.Join(warnings, "\n"); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", dsn, got, want)
		}
	}
}

func TestDamagedJobsCanBeClaimedAndDeleted(t *testing.T) {
	db := newPool(t, newPath(t)+wal, 0)
	s := open(t, db)
	jobs := newJobs(3)
	jobs[0].Args = make([]byte, maxInlineArgs+1)
	must(t, s.Insert(t.Context(), jobs))
	run(t, db, "DELETE FROM errand_args; UPDATE errand_jobs SET meta = NULL WHERE seq = 2; UPDATE errand_counts SET n = 1")
	for _, damaged := range []bool{true, true, false} {
		_, claimed, err := s.Exchange(t.Context(), store.Exchange{
			Want: []store.Want{{Queue: "q", Kinds: []string{"k"}, N: 1}}, Owner: store.ID{1}, Now: 2,
		})
		must(t, err)
		if len(claimed) != 1 || (claimed[0].Meta == nil) != damaged {
			t.Fatalf("claimed %v, want one job with damaged=%t", claimed, damaged)
		}
		must(t, s.Commit(t.Context(), store.Change{DeleteJobs: claimed}))
	}
	wantJobs(t, s, 0)
}

func TestLabelWithMoreJobsThanAPageLooksAt(t *testing.T) {
	s := open(t, newPool(t, newPath(t), 0), Dedicated())
	jobs := newJobs(2*labelWork + 200)
	for i := range jobs {
		if i <= labelWork+100 || i%100 == 0 {
			jobs[i].Labels = []string{"big"}
		}
		if i%5000 == 0 {
			jobs[i].Queue = "rare"
		}
		if i > labelWork+50 {
			jobs[i].Kind = "late"
		}
	}
	must(t, s.Insert(t.Context(), jobs))
	for size, q := range map[int]store.Filter{
		2:   {Queues: []string{"rare"}},
		100: {Kinds: []string{"late"}},
	} {
		var want []store.ID
		for _, j := range jobs {
			if j.Labels != nil && (q.Queues != nil && j.Queue == "rare" || q.Kinds != nil && j.Kind == "late") {
				want = append(want, j.ID)
			}
		}
		for _, q.Order = range []store.Order{store.Oldest, store.Newest} {
			var got []store.ID
			p := store.Page{Limit: size}
			for more := true; more; more = p.Cursor != "" {
				page, cursor, err := s.JobsByLabel(t.Context(), "big", q, p)
				must(t, err)
				for _, j := range page {
					got = append(got, j.ID)
				}
				p.Cursor = cursor
			}
			if !slices.Equal(got, want) {
				t.Errorf("%+v: got %d jobs, want %d in order", q, len(got), len(want))
			}
			slices.Reverse(want)
		}
	}
}

func TestLogIsTrimmedDespiteOverlappingReaders(t *testing.T) {
	// The bubble's clock moves only while the store waits for the readers.
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		s, readers := open(t, newPool(t, path, 0), Dedicated()), newPool(t, path, 0)
		snapshot := func() *sql.Tx {
			tx, err := readers.Begin()
			must(t, err)
			wantAnswer(t, tx, "SELECT count(*) FROM errand_store", "1")
			return tx
		}
		held := snapshot()
		for walSize(path) <= walLimit {
			jobs := newJobs(8)
			for i := range jobs {
				jobs[i].Args = make([]byte, 1<<20)
			}
			must(t, s.Insert(t.Context(), jobs))
		}
		time.Sleep(walLookEvery)
		inserted := make(chan error)
		go func() { inserted <- s.Insert(t.Context(), newJobs(1)) }()
		for {
			select {
			case err := <-inserted:
				must(t, errors.Join(err, held.Rollback()))
				if size := walSize(path); size > 1<<20 {
					t.Fatalf("the log still has %d bytes", size)
				}
				return
			case <-time.After(10 * time.Millisecond):
				next := snapshot()
				must(t, held.Rollback())
				held = next
			}
		}
	})
}

func TestContinuousWriterLeavesGaps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p pace
		gaps := func(writes int) (n int) {
			for range writes {
				before := time.Now()
				p.stepAside()
				if time.Since(before) >= gap {
					n++
				}
				time.Sleep(longestRun / 10)
				p.wrote()
			}
			return n
		}
		if n := gaps(40); n != 3 {
			t.Errorf("%d gaps in four runs, want 3", n)
		}
		defer p.makeWay()()
		if n := gaps(10); n != 10 {
			t.Errorf("%d gaps for a guest in 10 writes", n)
		}
	})
}
