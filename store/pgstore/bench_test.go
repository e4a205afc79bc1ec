package pgstore_test

import (
	"encoding/binary"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand/errand/internal/testserver"
	"github.com/errand/errand/store"
)

// reportCPU reports the CPU time of the server's backends for each operation,
// which holds still on a busy machine. Linux only.
func reportCPU(b *testing.B, pg *testserver.Postgres) (done func()) {
	used := func() (total time.Duration) {
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pg.Pid()))
		for pid := range strings.FieldsSeq(string(children)) {
			stat, _ := os.ReadFile("/proc/" + pid + "/schedstat")
			running, _, _ := strings.Cut(string(stat), " ")
			nanoseconds, _ := strconv.ParseInt(running, 10, 64)
			total += time.Duration(nanoseconds)
		}
		return total
	}
	before := used()
	b.ResetTimer()
	return func() {
		b.StopTimer()
		b.ReportMetric(float64((used()-before).Nanoseconds())/1000/float64(b.N), "server-µs/op")
		b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "op/s")
	}
}

var lastID atomic.Uint64

var mail = store.Lane{Queue: "default", Kind: "send-welcome"}

func newJob(lane store.Lane) store.Job {
	job := store.Job{Lane: lane, State: store.Enqueued, Changed: store.TimeOf(time.Now()), Meta: []byte("fifteen bytes..")}
	n := lastID.Add(1)
	binary.BigEndian.PutUint64(job.ID[:], n)
	job.Args = fmt.Appendf(nil, `{"user":%d,"email":"someone@example.com","plan":"team"}`, n)
	return job
}

func kinds(n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint("kind-", i))
	}
	return names
}

// fill inserts n jobs, size at a time, taking the kinds in turn.
func fill(tb testing.TB, s store.Store, n, size int, kinds ...string) {
	tb.Helper()
	for done := 0; done < n; done += size {
		jobs := make([]store.Job, min(size, n-done))
		for i := range jobs {
			jobs[i] = newJob(store.Lane{Queue: mail.Queue, Kind: kinds[(done+i)%len(kinds)]})
		}
		must(tb, s.Insert(tb.Context(), jobs))
	}
}

func finished(jobs []store.Job) []store.Job {
	now := store.TimeOf(time.Now())
	for i := range jobs {
		j := &jobs[i]
		j.State, j.Owner, j.Changed, j.Args = store.FirstEnded, store.ID{}, now+store.Time(i), nil
		j.Meta = append(j.ID[:16:16], "and the history of one successful attempt..."...)
	}
	return jobs
}

func exchange(put []store.Job, n int, kinds ...string) store.Exchange {
	return store.Exchange{
		Put: put, Want: []store.Want{{Queue: mail.Queue, Kinds: kinds, N: n}}, Owner: store.ID{1}, Now: store.TimeOf(time.Now()),
	}
}

// drain finishes every job, with two exchanges in flight.
func drain(tb testing.TB, s store.Store, workers int, kinds ...string) {
	var group sync.WaitGroup
	for range 2 {
		group.Go(func() {
			for claimed := []store.Job(nil); ; {
				var err error
				if _, claimed, err = s.Exchange(tb.Context(), exchange(finished(claimed), workers/2, kinds...)); err != nil {
					tb.Error(err)
				}
				if len(claimed) == 0 {
					return
				}
			}
		})
	}
	group.Wait()
}

func BenchmarkInsert(b *testing.B) {
	pg := testserver.SharedPostgres(b)
	for _, size := range []int{1, 32, 1000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			s := open(b, pg.StoreURL())
			defer reportCPU(b, pg)()
			fill(b, s, b.N, size, mail.Kind)
		})
	}
}

func BenchmarkDrain(b *testing.B) {
	pg := testserver.SharedPostgres(b)
	for _, c := range []struct {
		workers, kinds int
		oldSnapshot    bool
	}{{100, 1, false}, {2000, 1, false}, {100, 1, true}, {100, 5, false}, {100, 300, false}, {2000, 300, false}} {
		b.Run(fmt.Sprintf("workers=%d,kinds=%d,old=%t", c.workers, c.kinds, c.oldSnapshot), func(b *testing.B) {
			s := open(b, pg.StoreURL())
			if c.oldSnapshot {
				holdSnapshot(b, pg.URL)
			}
			fill(b, s, b.N, 1000, kinds(c.kinds)...)
			defer reportCPU(b, pg)()
			drain(b, s, c.workers, kinds(c.kinds)...)
		})
	}
}

// BenchmarkPickup is an insert, its claim and its finish.
func BenchmarkPickup(b *testing.B) {
	pg := testserver.SharedPostgres(b)
	s := open(b, pg.StoreURL())
	defer reportCPU(b, pg)()
	var untilClaimed time.Duration
	for range b.N {
		start := time.Now()
		fill(b, s, 1, 1, mail.Kind)
		claimed := claim(b, s, 50, mail.Kind)
		untilClaimed += time.Since(start)
		_, _, err := s.Exchange(b.Context(), store.Exchange{Put: finished(claimed)})
		must(b, err)
	}
	b.ReportMetric(float64(untilClaimed.Microseconds())/float64(b.N), "µs-to-claim")
}

// BenchmarkCommit finishes each job together with a record and a second job, 100 at a time.
func BenchmarkCommit(b *testing.B) {
	pg := testserver.SharedPostgres(b)
	s := open(b, pg.StoreURL())
	fill(b, s, 2*b.N, 1000, mail.Kind)
	defer reportCPU(b, pg)()
	keys := kinds(100)
	for done := 0; done < b.N; done += 100 {
		claimed := claim(b, s, 200, mail.Kind)
		records, err := s.Records(b.Context(), keys)
		must(b, err)
		_, _, err = s.Jobs(b.Context(), store.Query{IDs: ids(claimed[len(claimed)/2:])})
		must(b, err)
		must(b, s.Commit(b.Context(), store.Change{PutJobs: finished(claimed), PutRecords: records}))
	}
}

func BenchmarkSweep(b *testing.B) {
	pg := testserver.SharedPostgres(b)
	for _, n := range []int{1, 30} {
		b.Run(fmt.Sprint("kinds=", n), func(b *testing.B) {
			s := open(b, pg.StoreURL())
			fill(b, s, b.N, 1000, kinds(n)...)
			drain(b, s, 2000, kinds(n)...)
			defer reportCPU(b, pg)()
			for done := 0; done < b.N; done += 1000 {
				jobs, _, err := s.Jobs(b.Context(), store.Query{States: []store.State{16, 18, 19}, Order: store.Oldest, Limit: 1000})
				must(b, err)
				must(b, s.Commit(b.Context(), store.Change{DeleteJobs: jobs}))
			}
		})
	}
}
