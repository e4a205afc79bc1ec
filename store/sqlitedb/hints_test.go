package sqlitedb

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand/store"
)

// openSending returns a store that sends hints although it is in a bubble. It must not be watched.
func openSending(t *testing.T) *Store {
	s := open(t, newPool(t, newPath(t)+wal, 0))
	s.shared = startSharedHints(t.Context(), s.db.file)
	return s
}

func TestAListenerRestsWhileItsClaimsComeBackEmpty(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openSending(t)
		claim := func() {
			_, _, err := s.Exchange(t.Context(), store.Exchange{
				Want: []store.Want{{Queue: "q", Kinds: []string{"k"}, N: 1}}, Owner: store.ID{1}, Now: 2,
			})
			if err != nil {
				t.Error(err)
			}
		}
		wantRest := func(when string, want time.Duration) {
			t.Helper()
			start := time.Now()
			s.shared.losses.rest(t.Context())
			if got := time.Since(start); got != want {
				t.Errorf("%s, the listener rested for %v, want %v", when, got, want)
			}
		}
		claim()
		wantRest("after one empty claim", 0)
		for range 5 {
			claim()
		}
		wantRest("after many", restFor)
		wantRest("after a rest", 0)

		claim()
		must(t, s.Insert(t.Context(), newJobs(1)))
		time.AfterFunc(restFor/10, claim)
		wantRest("with a job claimed meanwhile", restFor/10)
	})
}

func TestOtherProcessesHearOfEndedJobsOnceInAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openSending(t)
		other := newHintFile(s.db.file)
		must(t, other.create())
		for i, want := range []store.Topic{store.Work | store.Ended, store.Work, store.Work | store.Ended} {
			s.Notify(store.Hint{Topic: store.Ended})
			s.Notify(store.Hint{Topic: store.Work})
			time.Sleep(endedGap / 2)
			if heard, err := other.update(0); err != nil || heard != want {
				t.Errorf("in round %d the topics were %b, want %b: %v", i, heard, want, err)
			}
		}
	})
}
