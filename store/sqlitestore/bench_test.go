package sqlitestore_test

import (
	"fmt"
	"testing"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/storetest"
)

// In these benchmarks an op is one job.

func reportRate(b *testing.B) { b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "jobs/s") }

// fill stores n jobs, which shape may change first.
func fill(b *testing.B, s store.Store, n, perCall int, shape func(i int, j *store.Job)) {
	for stored := 0; stored < n; stored += perCall {
		jobs := newJobs(min(perCall, n-stored))
		for i := range jobs {
			shape(stored+i, &jobs[i])
		}
		must(b, s.Insert(b.Context(), jobs))
	}
}

func plain(int, *store.Job) {}

func BenchmarkInsert(b *testing.B) {
	for _, perCall := range []int{1, 50, 1000} {
		b.Run(fmt.Sprint(perCall), func(b *testing.B) {
			s := open(b, newPath(b))
			b.ResetTimer()
			fill(b, s, b.N, perCall, plain)
			reportRate(b)
		})
	}
}

func BenchmarkDrain(b *testing.B) {
	for _, c := range []struct{ perCall, kinds int }{{100, 1}, {2000, 1}, {100, 10}, {100, 100}} {
		b.Run(fmt.Sprintf("%d,kinds=%d", c.perCall, c.kinds), func(b *testing.B) {
			s := open(b, newPath(b))
			kinds := make([]string, c.kinds)
			for i := range kinds {
				kinds[i] = fmt.Sprint("kind-", i)
			}
			fill(b, s, b.N, 1000, func(i int, j *store.Job) { j.Kind = kinds[i%len(kinds)] })
			b.ResetTimer()
			var running []store.Job
			for more := true; more; more = len(running) > 0 {
				var err error
				running, err = finishAndClaim(b.Context(), s, running, c.perCall, kinds...)
				must(b, err)
			}
			reportRate(b)
			if n := count(b, s, done); n != b.N {
				b.Fatalf("finished %d of %d jobs", n, b.N)
			}
		})
	}
}

// BenchmarkPickup inserts a job, claims it and finishes it, in three commits.
func BenchmarkPickup(b *testing.B) {
	s := open(b, newPath(b))
	for b.Loop() {
		must(b, s.Insert(b.Context(), newJobs(1)))
		running, err := finishAndClaim(b.Context(), s, nil, 100, lane.Kind)
		must(b, err)
		_, err = finishAndClaim(b.Context(), s, running, 100, lane.Kind)
		must(b, err)
	}
}

func BenchmarkSweep(b *testing.B) {
	s := open(b, newPath(b))
	fill(b, s, b.N, 1000, func(_ int, j *store.Job) { j.State = done })
	b.ResetTimer()
	for count(b, s, done) > 0 {
		jobs, _, err := s.Jobs(b.Context(), store.Filter{States: []store.State{done}, Order: store.Oldest}, store.Page{Limit: 1000})
		must(b, err)
		must(b, s.Commit(b.Context(), store.Change{DeleteJobs: jobs}))
	}
	reportRate(b)
}

// BenchmarkPage reads the first two pages of queries over a million jobs in
// 300 lanes. Here an op is both pages.
func BenchmarkPage(b *testing.B) {
	s := open(b, newPath(b))
	fill(b, s, 1_000_000, 2000, func(i int, j *store.Job) {
		j.Kind, j.Labels, j.Priority = fmt.Sprint("kind-", i/100%300), []string{"common"}, int32(i/7%3)
		switch {
		case i%10_000 == 0:
			j.Kind = "rare"
		case i < 300_000:
			j.State, j.Changed = done, 1
		case i < 500_000:
			j.State, j.Due = 3, store.EndOfTime-1
		}
	})
	for name, l := range map[string]storetest.Listing{
		"all":         storetest.Jobs(store.Filter{}),
		"oldest":      storetest.Jobs(store.Filter{Order: store.Oldest}),
		"state":       storetest.Jobs(store.Filter{States: []store.State{done}}),
		"rare":        storetest.Jobs(store.Filter{Kinds: []string{"rare"}}),
		"due":         storetest.DueJobs(store.EndOfTime),
		"label":       storetest.JobsByLabel("common", store.Filter{}),
		"label,rare":  storetest.JobsByLabel("common", store.Filter{Kinds: []string{"rare"}}),
		"label,state": storetest.JobsByLabel("common", store.Filter{States: []store.State{done}}),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				page := store.Page{Limit: 50}
				for range 2 {
					var err error
					_, page.Cursor, err = l.Read(b.Context(), s, page)
					must(b, err)
				}
			}
		})
	}
}
