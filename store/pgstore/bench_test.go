package pgstore_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand/internal/dev/testserver"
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
			b.ReportMetric(float64(drain(b, s, c.workers, kinds(c.kinds)...))/float64(b.N), "refused/op")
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
		_, err = s.JobsByID(b.Context(), ids(claimed[len(claimed)/2:]), false, 0)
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
				jobs, _, err := s.Jobs(b.Context(), store.Filter{States: []store.State{16, 18, 19}, Order: store.Oldest}, store.Page{Limit: 1000})
				must(b, err)
				must(b, s.Commit(b.Context(), store.Change{DeleteJobs: jobs}))
			}
		})
	}
}
