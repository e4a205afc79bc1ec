package systemtest

import (
	"sync"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/store"
)

// claimAndDie claims a job for a server that is never heard of again.
func (s *story) claimAndDie(kind string) {
	s.T.Helper()
	_, claimed, err := s.Store().Exchange(s.Ctx, store.Exchange{
		Want:  []store.Want{{Queue: job.DefaultQueue, Kinds: []string{kind}, N: 1}},
		Owner: job.NewID(), Now: store.TimeOf(s.clock()),
	})
	s.Check(err)
	s.Same("jobs claimed", len(claimed), 1)
}

func TestUniqueReturnsTheUnfinishedJob(t *testing.T) {
	tellStory(t, func(s *story) {
		var duplicate bool
		first := s.Add("first", errand.Unique("k"), errand.ReportDuplicate(&duplicate))
		s.Same("the first is a duplicate", duplicate, false)
		s.Same("the second's ID", s.Add("second", errand.Unique("k"), errand.ReportDuplicate(&duplicate)), first)
		s.Same("the second is a duplicate", duplicate, true)
		s.Add("other key", errand.Unique("l"))
		s.MustEnqueue(errand.Define[int]("other-kind").With(0, errand.Unique("k")))
		s.Same("jobs stored", s.Total(), 3)
		s.Works("first", "other key")
		s.Add("third", errand.Unique("k"))
		s.Works("third")
	})
}

func TestUniqueHoldsAmongRacingClients(t *testing.T) {
	tellStory(t, func(s *story) {
		clients := []*errand.Client{s.Client, s.elsewhere()}
		ids, errs := make([]errand.ID, 16), make([]error, 16)
		var wg sync.WaitGroup
		for i := range ids {
			wg.Go(func() { ids[i], errs[i] = clients[i%2].Enqueue(s.Ctx, chore.With("once", errand.Unique("k"))) })
		}
		wg.Wait()
		for i := range ids {
			s.Check(errs[i])
			s.Same("the ID", ids[i], ids[0])
		}
		s.Works("once")
	})
}

func TestUniqueForHoldsAfterTheEnd(t *testing.T) {
	tellStory(t, func(s *story) {
		key := errand.UniqueFor("k", time.Hour)
		first := s.Add("first", key)
		s.Works("first")
		s.Same("the ID within the period", s.Add("second", key), first)
		s.Jump(time.Hour)
		s.Add("third", key)
		s.Works("third")
		s.Jump(time.Hour)
		s.Works()
		s.Same("keys left", s.Records("unique/"), 0)
	})
}

func TestARequeueIsRefusedWhileAnotherJobHoldsTheKey(t *testing.T) {
	tellStory(t, func(s *story) {
		failed := s.Add("fail", errand.Unique("k"))
		s.Works("fail")
		holder := s.Add("holder", errand.Unique("k"))
		_, err := s.Requeue(s.Ctx, failed)
		s.Refuses(err, errand.ErrState, holder.String(), "holds the key")
		s.Works("holder")
		s.MustRequeue(failed)
		s.Same("the holder after the requeue", s.Add("another", errand.Unique("k")), failed)
		_, err = s.Requeue(s.Ctx, holder)
		s.Refuses(err, errand.ErrState, failed.String())
	})
}

func TestScenarioAUniqueKeyIsFreeHoweverItsJobEnds(t *testing.T) {
	tellStory(t, func(s *story) {
		for how, end := range map[string]func(errand.ID){
			"fails":     func(errand.ID) { s.Works("fail") },
			"cancelled": func(id errand.ID) { s.Check(s.Cancel(s.Ctx, id)) },
			"deleted":   func(id errand.ID) { s.Check(s.Delete(s.Ctx, id)) },
			"lost": func(id errand.ID) {
				s.claimAndDie(chore.Name())
				defer s.Serve(errand.ServerConfig{})()
				s.Says(s.Ends(id, errand.Failed).Error, "lost")
			},
		} {
			var duplicate bool
			end(s.Add("fail", errand.Unique("k"), errand.AtMostOnce(), errand.ReportDuplicate(&duplicate)))
			s.Same("the key was taken before it "+how, duplicate, false)
			s.Same("keys left after it "+how, s.Records("unique/"), 0)
		}
	})
}
