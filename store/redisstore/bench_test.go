//go:build unix

package redisstore_test

import (
	"fmt"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/storetest"
)

// bench is a store on a server of its own.
type bench struct {
	*testing.B
	store  store.Store
	client *redis.Client
}

func newBench(b *testing.B) bench {
	server := testserver.StartRedis(b)
	return bench{b, open(b, server.URL), connect(b, server.RedisEndpoint)}
}

// cpu returns the time used by Redis and by this process, which holds still on a busy machine.
func (b bench) cpu() (server, own time.Duration) {
	info, err := b.client.InfoMap(b.Context(), "cpu").Result()
	must(b, err)
	for _, name := range []string{"used_cpu_user", "used_cpu_sys"} {
		seconds, err := strconv.ParseFloat(info["CPU"][name], 64)
		must(b, err)
		server += time.Duration(seconds * float64(time.Second))
	}
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return server, time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func (b bench) measure(work func()) {
	server, own := b.cpu()
	b.ResetTimer()
	work()
	b.StopTimer()
	serverAfter, ownAfter := b.cpu()
	b.ReportMetric(float64(serverAfter-server)/1000/float64(b.N), "redis-µs/op")
	b.ReportMetric(float64(ownAfter-own)/1000/float64(b.N), "go-µs/op")
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "op/s")
}

func (b bench) fill(n, size int, kinds ...string) {
	for done := 0; done < n; done += size {
		if err := b.store.Insert(b.Context(), newJobs(min(size, n-done), kinds...)); err != nil {
			b.Fatal(err)
		}
	}
}

// drain finishes every job, with two exchanges in flight.
func (b bench) drain(workers int, kinds ...string) {
	var group sync.WaitGroup
	for range 2 {
		group.Go(func() {
			for claimed := []store.Job(nil); ; {
				var err error
				if _, claimed, err = b.store.Exchange(b.Context(), exchange(ended(claimed, succeeded), workers/2, kinds...)); err != nil {
					b.Error(err)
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
	for _, size := range []int{1, 32, 1000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			r := newBench(b)
			r.measure(func() { r.fill(b.N, size) })
		})
	}
}

func BenchmarkDrain(b *testing.B) {
	for _, c := range []struct{ workers, kinds int }{{100, 1}, {2000, 1}, {100, 5}, {100, 300}, {2000, 300}} {
		b.Run(fmt.Sprintf("workers=%d,kinds=%d", c.workers, c.kinds), func(b *testing.B) {
			r := newBench(b)
			r.fill(b.N, 1000, numbered(c.kinds)...)
			r.measure(func() { r.drain(c.workers, numbered(c.kinds)...) })
		})
	}
}

// BenchmarkPickup is an insert, its claim and its finish.
func BenchmarkPickup(b *testing.B) {
	r := newBench(b)
	r.measure(func() {
		for range b.N {
			r.fill(1, 1)
			_, _, err := r.store.Exchange(b.Context(), store.Exchange{Put: ended(claim(b, r.store, 100), succeeded)})
			must(b, err)
		}
	})
}

// BenchmarkCommit claims jobs in pairs, and finishes each pair together with a record, 100 at a time.
func BenchmarkCommit(b *testing.B) {
	r, keys := newBench(b), numbered(100)
	r.fill(2*b.N, 1000)
	r.measure(func() {
		for done := 0; done < b.N; done += 100 {
			claimed := claim(b, r.store, 200)
			records, err := r.store.Records(b.Context(), keys)
			must(b, err)
			lookUp(b, r.store, ids(claimed[len(claimed)/2:]))
			must(b, r.store.Commit(b.Context(), store.Change{PutJobs: ended(claimed, succeeded), PutRecords: records}))
		}
	})
}

func BenchmarkSweep(b *testing.B) {
	for _, n := range []int{1, 30} {
		b.Run(fmt.Sprint("kinds=", n), func(b *testing.B) {
			r := newBench(b)
			r.fill(b.N, 1000, numbered(n)...)
			r.drain(2000, numbered(n)...)
			r.measure(func() {
				for done := 0; done < b.N; done += 1000 {
					jobs, _, err := r.store.Jobs(b.Context(), store.Filter{States: []store.State{16, 18, 19}, Order: store.Oldest}, store.Page{Limit: 1000})
					must(b, err)
					must(b, r.store.Commit(b.Context(), store.Change{DeleteJobs: jobs}))
				}
			})
		})
	}
}

// BenchmarkPage reads 50 of a million jobs in 300 lanes, all with one label.
func BenchmarkPage(b *testing.B) {
	r, kinds := newBench(b), numbered(300)
	for range 1000 {
		jobs := newJobs(1000, kinds...)
		for i := range jobs {
			jobs[i].Labels = []string{"import"}
		}
		insert(b, r.store, jobs)
	}
	_, claimed, err := r.store.Exchange(b.Context(), exchange(nil, 1000, kinds...))
	must(b, err)
	must(b, r.store.Commit(b.Context(), store.Change{PutJobs: ended(claimed[:500], failed)}))
	_, cursor, err := r.store.Jobs(b.Context(), store.Filter{}, store.Page{Limit: 5000})
	must(b, err)
	for _, c := range []struct {
		name    string
		listing storetest.Listing
		cursor  string
	}{
		{"first", storetest.Jobs(store.Filter{}), ""},
		{"later", storetest.Jobs(store.Filter{}), cursor},
		{"kind", storetest.Jobs(store.Filter{Kinds: kinds[:1]}), ""},
		{"label", storetest.JobsByLabel("import", store.Filter{}), ""},
		{"label and rare state", storetest.JobsByLabel("import", store.Filter{States: []store.State{failed}}), ""},
		{"label and kind", storetest.JobsByLabel("import", store.Filter{Kinds: kinds[:1]}), ""},
	} {
		b.Run(c.name, func(b *testing.B) {
			bench{b, r.store, r.client}.measure(func() {
				for range b.N {
					jobs, _, err := c.listing.Read(b.Context(), r.store, store.Page{Cursor: c.cursor, Limit: 50})
					must(b, err)
					b.ReportMetric(float64(len(jobs)), "jobs")
				}
			})
		})
	}
	b.Run("counts", func(b *testing.B) {
		for b.Loop() {
			_, err := r.store.Counts(b.Context())
			must(b, err)
		}
	})
}
