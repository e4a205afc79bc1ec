package systemtest

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/store"
)

// openStore takes any transaction, and commits each write of it at once.
type openStore struct{ store.Store }

func (s openStore) In(store.CallerTx) (store.Store, error) { return s.Store, nil }

// blind returns a client that enqueues as one in a PostgreSQL transaction does.
func (s *story) blind() *errand.Client {
	return errand.NewClient(openStore{s.Store()}).In(store.CallerTx{})
}

func (s *story) enqueueUnresolved(r errand.Request) errand.ID {
	s.T.Helper()
	id, err := s.blind().Enqueue(s.Ctx, r)
	s.Check(err)
	return id
}

func (s *story) enqueueBatchVia(client *errand.Client, b *errand.Batch) errand.ID {
	s.T.Helper()
	id, err := client.EnqueueBatch(s.Ctx, b)
	s.Check(err)
	return id
}

func TestADuplicatesIDStandsForTheOriginal(t *testing.T) {
	tellStory(t, func(s *story) {
		keyed := func(name, key string) errand.Request { return chore.With(name, errand.IdempotencyKey(key)) }
		original, duplicate := s.enqueueUnresolved(keyed("fail", "a")), s.enqueueUnresolved(keyed("fail", "a"))
		child := s.Add("child", errand.AfterFailure(duplicate))
		s.Works("fail", "child")
		s.Same("Job", s.MustJob(duplicate).ID, original)
		s.Same("Wait", s.Ends(duplicate, errand.Failed).ID, original)
		s.Same("IDs", s.FindAll(errand.Filter{IDs: []errand.ID{duplicate}})[0].ID, original)
		s.Same("ChildOf", s.FindAll(errand.Filter{ChildOf: duplicate})[0].ID, child)
		s.Same("jobs listed and counted", []int{len(s.FindAll(errand.Filter{})), s.Total()}, []int{2, 2})

		// It lasts for as long as the original does.
		s.Jump(3 * fastBy)
		s.Works()
		s.Same("Requeue", s.MustRequeue(duplicate), original)
		s.Check(s.Delete(s.Ctx, duplicate))
		s.gone(original)

		// No server need have looked at it.
		original, duplicate = s.enqueueUnresolved(keyed("b", "b")), s.enqueueUnresolved(keyed("b", "b"))
		s.Check(s.Cancel(s.Ctx, duplicate))
		s.Works()
		s.Is(original, errand.Cancelled)
	})
}

func TestMembersJoinTheBatchThatADuplicateStandsFor(t *testing.T) {
	tellStory(t, func(s *story) {
		var ids []errand.ID
		for range 2 {
			b := errand.NewBatch("import", errand.IdempotencyKey("k"))
			b.Add(chore.With("member"))
			ids = append(ids, s.enqueueBatchVia(s.blind(), b))
			s.Add("late", errand.InBatch(ids[len(ids)-1]))
		}
		s.Same("what ran", sorted(s.WorkWith(errand.ServerConfig{})), []string{"late", "late", "member"})
		s.Same("members", len(s.FindAll(errand.Filter{Batch: ids[1]})), 3)
		s.Same("jobs", s.Total(), 4)
	})
}

func TestACycleThroughJobsThatNoServerHasSeenIsRefused(t *testing.T) {
	tellStory(t, func(s *story) {
		first := errand.NewBatch("first")
		first.Add(chore.With("a"))
		s.enqueueBatchVia(s.Client, first)
		waitsForFirst := func(fillers int) *errand.Batch {
			b := errand.NewBatch("second")
			for _, r := range slices.Repeat([]errand.Request{chore.With("filler")}, fillers) {
				b.Add(r)
			}
			b.Add(chore.With("b", errand.After(first.ID())))
			return b
		}
		for _, second := range []errand.ID{
			s.enqueueBatchVia(s.blind(), waitsForFirst(0)),
			s.enqueueBatchVia(errand.NewClient(&diesAfterStaging{Store: s.Store()}), waitsForFirst(2001)),
		} {
			_, err := s.Enqueue(s.Ctx, chore.With("c", errand.InBatch(first.ID()), errand.After(second)))
			s.Refuses(err, errand.ErrInvalid, "cycle")
		}
	})
}

// diesAfterStaging takes no commit after the one that decides a large call.
type diesAfterStaging struct {
	store.Store
	dead bool
}

func (s *diesAfterStaging) Commit(ctx context.Context, c store.Change) error {
	if s.dead {
		return context.Canceled
	}
	s.dead = len(c.PutJobs) > 0
	return s.Store.Commit(ctx, c)
}

func TestAskingForDuplicatesKeepsTheOrderOfCalls(t *testing.T) {
	tellStory(t, func(s *story) {
		ask, inOrder, burst := errand.ReportDuplicate(new(bool)), errand.LimitInOrder("account", 1), errand.Debounce("k", time.Hour)
		_, err := s.blind().EnqueueMany(s.Ctx, []errand.Request{
			chore.With("first", inOrder), chore.With("second", inOrder, errand.IdempotencyKey("k"), ask), chore.With("third", inOrder),
		})
		s.Check(err)
		s.enqueueUnresolved(chore.With("older", burst))
		s.enqueueUnresolved(chore.With("newer", burst, ask))
		s.Works("first", "second", "third")
		s.Jump(2 * time.Hour)
		s.Works("newer")
	})
}

func TestDuplicatesPushNoHistoryOut(t *testing.T) {
	tellStory(t, func(s *story) {
		id := s.Add("a")
		s.Works("a")
		for range 5 {
			s.enqueueUnresolved(chore.With("b", errand.Debounce("k", time.Hour)))
		}
		s.Works()
		s.Jump(2 * time.Minute)
		s.WorkWith(errand.ServerConfig{Retention: errand.Retention{Count: 2}})
		s.Is(id, errand.Succeeded)
	})
}
