package stats_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/internal/engine/stats"
	"github.com/errand/errand/internal/engine/timers"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/memstore"
)

func TestPercentilesSurviveStorage(t *testing.T) {
	for scale := 100 * time.Microsecond; scale < 1000*time.Hour; scale *= 7 {
		var all []time.Duration
		sum := stats.ByKind{}
		for range 10 {
			part := stats.ByKind{}
			for range 100 {
				all = append(all, scale/2+rand.N(scale))
				part.Of("kind").Run.Add(all[len(all)-1])
			}
			sum.Add(part.Encode())
		}
		slices.Sort(all)
		for share, want := range map[float64]time.Duration{0.5: all[499], 0.9: all[899], 0.99: all[989], 1: all[999]} {
			if got := sum["kind"].Run.Quantile(share); (got - want).Abs() > want/100*7 {
				t.Errorf("the quantile %v is %s, want %s", share, got, want)
			}
		}
	}
}

func TestServersCountApartAndPastPeriodsAreMerged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, one := lifecycle.New(memstore.New()), stats.ByKind{"kind": {Tally: stats.Tally{Succeeded: 1}}}.Encode()
		servers := []store.ID{job.NewID(), job.NewID(), job.NewID()}
		expect := func(records int, ago time.Duration, attempts int64) {
			t.Helper()
			stored, badScan := e.ScanAll(t.Context(), "expiring/runs/")
			runs, err := stats.KindsSince(t.Context(), e.DB, store.TimeOf(time.Now().Add(-ago)))
			if got := runs.Of("kind").Succeeded; badScan != nil || err != nil || len(stored) != records || got != attempts {
				t.Fatalf("%d records hold %d attempts in %s, want %d and %d: %v, %v", len(stored), got, ago, records, attempts, badScan, err)
			}
		}
		round := func(servers ...store.ID) {
			for _, server := range servers {
				if err := stats.AddKinds(t.Context(), e.DB, server, one); err != nil {
					t.Fatal(err)
				}
			}
			if err := stats.MergeKinds(t.Context(), e.DB, servers[0]); err != nil {
				t.Fatal(err)
			}
		}
		round(servers...)
		round(servers...)
		expect(3+3, 0, 6)
		time.Sleep(time.Hour)
		round(servers[1])
		expect(1+1+3, 0, 1)
		expect(1+1+3, 24*time.Hour, 7)

		time.Sleep(48 * time.Hour)
		if _, err := new(timers.Records).Fire(t.Context(), e, 0); err != nil {
			t.Fatal(err)
		}
		round(job.NewID())
		expect(1+1+1, 24*time.Hour, 1)
		expect(1+1+1, 29*24*time.Hour, 8)
		for range stats.CrowdedPeriod - 1 {
			round(job.NewID())
		}
		expect(1+1+1, 24*time.Hour, stats.CrowdedPeriod)
	})
}

func BenchmarkCountingAnAttempt(b *testing.B) {
	runs, j := stats.ByKind{}, new(job.Job)
	j.History.Add(job.Event{Time: 1_800_000_000_000_000, State: job.Enqueued})
	j.Kind, j.Changed = "send-welcome", 1_800_000_000_001_000
	for b.Loop() {
		k := runs.Of(j.Kind)
		k.Wait.Add(j.Waited())
		k.Run.Add(time.Millisecond)
		k.Succeeded++
	}
}

func TestSumsKeepALaterVersionsFields(t *testing.T) {
	later := []byte{1, 12, 1, 2, 'k', 2, 2, 99} // One success of the kind k, and a flag with a later tag.
	sum := stats.ByKind{}
	sum.Add(append(later, later...))
	again := stats.ByKind{}
	again.Add(sum.Encode())
	if again["k"].Succeeded != 2 || bytes.Count(again.Encode(), []byte{'k', 99}) != 2 {
		t.Errorf("the sum is %x", again.Encode())
	}
}
