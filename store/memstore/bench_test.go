package memstore

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/storetest"
)

// Run these with -benchtime=1000000x for a store of a million jobs.

func BenchmarkInsert(b *testing.B) {
	b.ReportAllocs()
	fill(b, New(), b.N, func(int, *store.Job) {})
}

// BenchmarkDrain measures the claim and the finish of one job.
func BenchmarkDrain(b *testing.B) {
	for _, c := range []struct{ batch, kinds, priorities int }{{1, 1, 1}, {100, 1, 1}, {2000, 1, 1}, {100, 1, 5}, {100, 200, 1}} {
		b.Run(fmt.Sprintf("batch=%d,kinds=%d,priorities=%d", c.batch, c.kinds, c.priorities), func(b *testing.B) {
			s, random := New(), rand.New(rand.NewPCG(1, 2))
			want := store.Want{Queue: mail.Queue, N: c.batch}
			for i := range c.kinds {
				want.Kinds = append(want.Kinds, fmt.Sprint("kind", i))
			}
			fill(b, s, b.N, func(i int, j *store.Job) { j.Kind, j.Priority = want.Kinds[i%c.kinds], int32(i%c.priorities) })
			b.ReportAllocs()
			b.ResetTimer()

			x := store.Exchange{Want: []store.Want{want}, Owner: store.ID{1}}
			for finished := 0; finished < b.N; {
				x.Now++
				refused, claimed, err := s.Exchange(b.Context(), x)
				if err != nil || len(refused) > 0 {
					b.Fatal(refused, err)
				}
				finished += len(x.Put)
				// Handlers do not finish in the order in which they started.
				random.Shuffle(len(claimed), func(i, j int) { claimed[i], claimed[j] = claimed[j], claimed[i] })
				for i := range claimed {
					j := &claimed[i]
					j.State, j.Owner, j.Args, j.Meta = store.FirstEnded, store.ID{}, nil, args
				}
				x.Put = claimed
			}
		})
	}
}

// BenchmarkReads measures what people and idle servers ask of a million jobs
// in 300 lanes.
func BenchmarkReads(b *testing.B) {
	s, labels := New(), []string{"batch"}
	fill(b, s, 1_000_000, func(i int, j *store.Job) {
		j.Kind, j.Labels = fmt.Sprint("kind", i%300), labels
		j.State, j.Priority = []store.State{store.Enqueued, 3, store.FirstEnded}[i/300%3], int32(i)
		if i%100_000 == 0 {
			j.Kind = "rare"
		}
		if j.State == 3 {
			j.Due = j.Changed
		}
	})
	page := func(l storetest.Listing, p store.Page) func() error {
		return func() error {
			for p, found := p, 0; ; {
				jobs, cursor, err := l.Read(b.Context(), s, p)
				found += len(jobs)
				if found >= p.Limit || cursor == "" {
					return err
				}
				p.Cursor = cursor
			}
		}
	}
	for name, read := range map[string]func() error{
		"Counts":        func() error { _, err := s.Counts(b.Context()); return err },
		"Lanes":         func() error { _, err := s.Lanes(b.Context()); return err },
		"Due":           page(storetest.DueJobs(store.EndOfTime), store.Page{Limit: 1}),
		"Newest":        page(storetest.Jobs(store.Filter{}), store.Page{Limit: 50}),
		"EnqueuedSince": page(storetest.Jobs(store.Filter{States: []store.State{store.Enqueued}, Order: store.Oldest, Since: 25_000}), store.Page{Limit: 50}),
		"RareKind":      page(storetest.Jobs(store.Filter{Kinds: []string{"rare"}}), store.Page{Limit: 50}),
		"Label":         page(storetest.JobsByLabel("batch", store.Filter{}), store.Page{Limit: 50}),
		"RareInLabel":   page(storetest.JobsByLabel("batch", store.Filter{Kinds: []string{"rare"}}), store.Page{Limit: 50}),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				must(b, read())
			}
		})
	}
}
