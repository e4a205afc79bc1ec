package errand_test

import (
	"sync"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/store"
)

// claimAndDie claims a job for a server that is never heard of again.
func (s *story) claimAndDie(kind string) {
	s.t.Helper()
	_, claimed, err := s.Store().Exchange(s.ctx, store.Exchange{
		Want:  []store.Want{{Queue: lifecycle.DefaultQueue, Kinds: []string{kind}, N: 1}},
		Owner: lifecycle.NewID(), Now: store.TimeOf(s.clock()),
	})
	s.check(err)
	s.same("jobs claimed", len(claimed), 1)
}

func TestUniqueReturnsTheUnfinishedJob(t *testing.T) {
	tellStory(t, func(s *story) {
		var duplicate bool
		first := s.add("first", errand.Unique("k"), errand.ReportDuplicate(&duplicate))
		s.same("the first is a duplicate", duplicate, false)
		s.same("the second's ID", s.add("second", errand.Unique("k"), errand.ReportDuplicate(&duplicate)), first)
		s.same("the second is a duplicate", duplicate, true)
		s.add("other key", errand.Unique("l"))
		s.enqueue(errand.Define[int]("other-kind").With(0, errand.Unique("k")))
		s.same("jobs stored", s.total(), 3)
		s.works("first", "other key")
		s.add("third", errand.Unique("k"))
		s.works("third")
	})
}

func TestUniqueHoldsAmongRacingClients(t *testing.T) {
	tellStory(t, func(s *story) {
		clients := []*errand.Client{s.Client, s.elsewhere()}
		ids, errs := make([]errand.ID, 16), make([]error, 16)
		var wg sync.WaitGroup
		for i := range ids {
			wg.Go(func() { ids[i], errs[i] = clients[i%2].Enqueue(s.ctx, chore.With("once", errand.Unique("k"))) })
		}
		wg.Wait()
		for i := range ids {
			s.check(errs[i])
			s.same("the ID", ids[i], ids[0])
		}
		s.works("once")
	})
}

func TestUniqueForHoldsAfterTheEnd(t *testing.T) {
	tellStory(t, func(s *story) {
		key := errand.UniqueFor("k", time.Hour)
		first := s.add("first", key)
		s.works("first")
		s.same("the ID within the period", s.add("second", key), first)
		s.jump(time.Hour)
		s.add("third", key)
		s.works("third")
		s.jump(time.Hour)
		s.works()
		s.same("keys left", s.records("unique/"), 0)
	})
}

func TestARequeueIsRefusedWhileAnotherJobHoldsTheKey(t *testing.T) {
	tellStory(t, func(s *story) {
		failed := s.add("fail", errand.Unique("k"))
		s.works("fail")
		holder := s.add("holder", errand.Unique("k"))
		_, err := s.Requeue(s.ctx, failed)
		s.refuses(err, errand.ErrState, holder.String(), "holds the key")
		s.works("holder")
		s.requeue(failed)
		s.same("the holder after the requeue", s.add("another", errand.Unique("k")), failed)
		_, err = s.Requeue(s.ctx, holder)
		s.refuses(err, errand.ErrState, failed.String())
	})
}

func TestScenarioAUniqueKeyIsFreeHoweverItsJobEnds(t *testing.T) {
	tellStory(t, func(s *story) {
		for how, end := range map[string]func(errand.ID){
			"fails":     func(errand.ID) { s.works("fail") },
			"cancelled": func(id errand.ID) { s.check(s.Cancel(s.ctx, id)) },
			"deleted":   func(id errand.ID) { s.check(s.Delete(s.ctx, id)) },
			"lost": func(id errand.ID) {
				s.claimAndDie(chore.Name())
				defer s.serve(errand.ServerConfig{})()
				s.says(s.ends(id, errand.Failed).Error, "lost")
			},
		} {
			var duplicate bool
			end(s.add("fail", errand.Unique("k"), errand.AtMostOnce(), errand.ReportDuplicate(&duplicate)))
			s.same("the key was taken before it "+how, duplicate, false)
			s.same("keys left after it "+how, s.records("unique/"), 0)
		}
	})
}

func TestBadKeysLimitsAndRatesAreRefused(t *testing.T) {
	tellStory(t, func(s *story) {
		for why, options := range map[string][]errand.Option{
			"the key is empty": {
				errand.Unique(""), errand.UniqueFor("", time.Hour), errand.Debounce("", time.Hour), errand.IdempotencyKey(""),
				errand.Limit("", 1), errand.LimitInOrder("", 1), errand.Rate("", 1, time.Hour),
			},
			"n is 0":     {errand.Limit("k", 0), errand.LimitInOrder("k", 0), errand.Rate("k", 0, time.Hour)},
			"n is -1":    {errand.Limit("k", -1), errand.Rate("k", -1, time.Hour)},
			"per is 0s":  {errand.Rate("k", 1, 0)},
			"d is 0s":    {errand.Debounce("k", 0), errand.UniqueFor("k", 0)},
			"longest is": {errand.DebounceWithin("k", time.Hour, time.Minute)},
		} {
			for _, option := range options {
				_, err := s.EnqueueMany(s.ctx, []errand.Request{chore.With("sound"), chore.With("bad", option)})
				s.refuses(err, errand.ErrInvalid, why)
			}
		}
		s.same("jobs stored", s.total(), 0)
	})
}
