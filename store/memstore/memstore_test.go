package memstore

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/storetest"
)

var mail = store.Lane{Queue: "default", Kind: "mail"}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func newJob(n int) store.Job {
	j := store.Job{Lane: mail, State: store.Enqueued, Changed: store.Time(1 + n/20), Args: args, Meta: args[:15]}
	binary.BigEndian.PutUint64(j.ID[4:], uint64(n))
	return j
}

var args = make([]byte, 60)

// fill inserts n jobs, each as adjust leaves it.
func fill(tb testing.TB, s *Store, n int, adjust func(i int, j *store.Job)) {
	jobs := make([]store.Job, 1)
	for i := range n {
		jobs[0] = newJob(i)
		adjust(i, &jobs[0])
		must(tb, s.Insert(tb.Context(), jobs))
	}
}

func TestContract(t *testing.T) {
	storetest.Run(t, func(*testing.T) store.Store { return New() })
}

// The bubble would also fail if the store left a goroutine behind.
func TestFollowsTheClockOfABubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New()
		before, err := s.Now(t.Context())
		must(t, err)
		time.Sleep(time.Hour)
		after, err := s.Now(t.Context())
		must(t, err)
		if after.Sub(before) != time.Hour || after != store.TimeOf(time.Now()) {
			t.Errorf("an hour took the clock from %v to %v", before.Std(), after.Std())
		}
	})
}

func TestSaysWhatItLacks(t *testing.T) {
	s := New()
	if _, err := s.In(store.CallerTx{}); err == nil || !strings.Contains(err.Error(), "no transactions") {
		t.Errorf("In returned %v", err)
	}
	warnings, err := s.Check(t.Context())
	must(t, err)
	if len(warnings) != 1 || !strings.Contains(warnings[0], "durable") {
		t.Errorf("Check returned %q", warnings)
	}
	if !s.Traits().InMemory {
		t.Error("Traits().InMemory is false")
	}
}

func TestRefusesBadQueries(t *testing.T) {
	for cause, page := range map[string]store.Page{"cursor": {Cursor: "nonsense", Limit: 1}, "limit": {}} {
		if _, _, err := New().Jobs(t.Context(), store.Filter{}, page); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("Jobs(%+v) returned %v", page, err)
		}
	}
}

func TestRareMatchesOfALabelComeInShortPages(t *testing.T) {
	s := New()
	var want []store.ID
	fill(t, s, 3*labelScan, func(i int, j *store.Job) {
		j.Labels = []string{"batch"}
		if i%labelScan == 0 || i == labelScan+1 {
			j.State = store.FirstEnded
			want = append(want, j.ID)
		}
	})
	for _, order := range []store.Order{store.Oldest, store.Newest} {
		f, page := store.Filter{States: []store.State{store.FirstEnded}, Order: order}, store.Page{Limit: 50}
		var got []store.ID
		pages := 0
		for ; pages == 0 || page.Cursor != ""; pages++ {
			jobs, cursor, err := s.JobsByLabel(t.Context(), "batch", f, page)
			must(t, err)
			for _, j := range jobs {
				got = append(got, j.ID)
			}
			page.Cursor = cursor
		}
		if pages != 3 || !slices.Equal(got, want) {
			t.Errorf("order %d: got %x in %d pages; want %x in 3", order, got, pages, want)
		}
		slices.Reverse(want)
	}
}

func TestDeletedJobsLeaveNothingBehind(t *testing.T) {
	s := New()
	fill(t, s, 1000, func(i int, j *store.Job) {
		j.Kind, j.Labels, j.Priority = string(rune('a'+i%7)), []string{string(rune('a' + i%11))}, int32(i%3)
		if i%2 == 0 {
			j.State, j.Due = store.FirstEnded, 5
		}
	})
	jobs, _, err := s.Jobs(t.Context(), store.Filter{}, store.Page{Limit: math.MaxInt})
	must(t, err)
	must(t, s.Commit(t.Context(), store.Change{DeleteJobs: jobs}))
	if left := s.jobs; left.byID.Len()+len(left.lanes)+len(left.byLabel)+left.byDue.Len() != 0 {
		t.Errorf("left %d jobs, %d lanes, %d labels and %d due", left.byID.Len(), len(left.lanes), len(left.byLabel), left.byDue.Len())
	}
}
