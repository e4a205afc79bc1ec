package errand_test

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
	s.t.Helper()
	id, err := s.blind().Enqueue(s.ctx, r)
	s.check(err)
	return id
}

func (s *story) enqueueBatchVia(client *errand.Client, b *errand.Batch) errand.ID {
	s.t.Helper()
	id, err := client.EnqueueBatch(s.ctx, b)
	s.check(err)
	return id
}

func TestADuplicatesIDStandsForTheOriginal(t *testing.T) {
	tellStory(t, func(s *story) {
		keyed := func(name, key string) errand.Request { return chore.With(name, errand.IdempotencyKey(key)) }
		original, duplicate := s.enqueueUnresolved(keyed("fail", "a")), s.enqueueUnresolved(keyed("fail", "a"))
		child := s.add("child", errand.AfterFailure(duplicate))
		s.works("fail", "child")
		s.same("Job", s.job(duplicate).ID, original)
		s.same("Wait", s.ends(duplicate, errand.Failed).ID, original)
		s.same("IDs", s.find(errand.Filter{IDs: []errand.ID{duplicate}})[0].ID, original)
		s.same("ChildOf", s.find(errand.Filter{ChildOf: duplicate})[0].ID, child)
		s.same("jobs listed and counted", []int{len(s.find(errand.Filter{})), s.total()}, []int{2, 2})

		// It lasts for as long as the original does.
		s.jump(3 * fastBy)
		s.works()
		s.same("Requeue", s.requeue(duplicate), original)
		s.check(s.Delete(s.ctx, duplicate))
		s.gone(original)

		// No server need have looked at it.
		original, duplicate = s.enqueueUnresolved(keyed("b", "b")), s.enqueueUnresolved(keyed("b", "b"))
		s.check(s.Cancel(s.ctx, duplicate))
		s.works()
		s.is(original, errand.Cancelled)
	})
}

func TestMembersJoinTheBatchThatADuplicateStandsFor(t *testing.T) {
	tellStory(t, func(s *story) {
		var ids []errand.ID
		for range 2 {
			b := errand.NewBatch("import", errand.IdempotencyKey("k"))
			b.Add(chore.With("member"))
			ids = append(ids, s.enqueueBatchVia(s.blind(), b))
			s.add("late", errand.InBatch(ids[len(ids)-1]))
		}
		s.same("what ran", sorted(s.workWith(errand.ServerConfig{})), []string{"late", "late", "member"})
		s.same("members", len(s.find(errand.Filter{Batch: ids[1]})), 3)
		s.same("jobs", s.total(), 4)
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
			_, err := s.Enqueue(s.ctx, chore.With("c", errand.InBatch(first.ID()), errand.After(second)))
			s.refuses(err, errand.ErrInvalid, "cycle")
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
		_, err := s.blind().EnqueueMany(s.ctx, []errand.Request{
			chore.With("first", inOrder), chore.With("second", inOrder, errand.IdempotencyKey("k"), ask), chore.With("third", inOrder),
		})
		s.check(err)
		s.enqueueUnresolved(chore.With("older", burst))
		s.enqueueUnresolved(chore.With("newer", burst, ask))
		s.works("first", "second", "third")
		s.jump(2 * time.Hour)
		s.works("newer")
	})
}

func TestDuplicatesPushNoHistoryOut(t *testing.T) {
	tellStory(t, func(s *story) {
		id := s.add("a")
		s.works("a")
		for range 5 {
			s.enqueueUnresolved(chore.With("b", errand.Debounce("k", time.Hour)))
		}
		s.works()
		s.jump(2 * time.Minute)
		s.workWith(errand.ServerConfig{Retention: errand.Retention{Count: 2}})
		s.is(id, errand.Succeeded)
	})
}
