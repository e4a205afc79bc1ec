package systemtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testrig"
)

// batchOf returns a batch of chores, and their IDs.
func batchOf(names ...string) (*errand.Batch, []errand.ID) {
	b := errand.NewBatch("lot")
	ids := make([]errand.ID, len(names))
	for i, name := range names {
		ids[i] = b.Add(chore.With(name))
	}
	return b, ids
}

func (s *story) addBatch(b *errand.Batch) errand.ID {
	s.T.Helper()
	id, err := s.EnqueueBatch(s.Ctx, b)
	s.Check(err)
	return id
}

// batchIs checks a batch's state, its counts and how often it has ended.
func (s *story) batchIs(id errand.ID, state errand.State, members errand.MemberCounts, ends int) {
	s.T.Helper()
	s.Same("the batch's members", *s.Is(id, state).Members, members)
	s.Same("the batch's ends", len(slices.DeleteFunc(s.path(id), func(s errand.State) bool { return !s.Final() })), ends)
}

// worksInAnyOrder is works for jobs that have no order among them.
func (s *story) worksInAnyOrder(want ...string) {
	s.T.Helper()
	s.Same("what ran", slices.Sorted(slices.Values(s.WorkWith(errand.ServerConfig{}))), slices.Sorted(slices.Values(want)))
}

// serveTwice starts two servers that share nothing but the store.
func (s *story) serveTwice(config errand.ServerConfig) {
	s.Serve(config)
	own := s.Client
	s.Client = s.elsewhere()
	s.Serve(config)
	s.Client = own
}

func TestABatchRunsAGraphBetweenItsParentAndItsContinuation(t *testing.T) {
	tellStory(t, func(s *story) {
		outer := errand.NewBatch("outer", errand.After(s.Add("before", errand.Delay(time.Hour))))
		first := outer.Add(chore.With("first"))
		inner := errand.NewBatch("inner", errand.After(first))
		left := inner.Add(chore.With("left"))
		inner.Add(chore.With("right", errand.After(left)))
		outer.Add(chore.With("last", errand.After(first, outer.AddBatch(inner))))
		id := s.addBatch(outer)
		s.Add("after", errand.After(id))
		s.Works()
		s.batchIs(id, errand.Awaiting, errand.MemberCounts{Total: 3}, 0)

		s.Jump(time.Hour)
		s.Works("before", "first", "left", "right", "last", "after")
		s.batchIs(id, errand.Succeeded, errand.MemberCounts{Total: 3, Succeeded: 3}, 1)
		s.batchIs(inner.ID(), errand.Succeeded, errand.MemberCounts{Total: 2, Succeeded: 2}, 1)
		s.Check(s.Delete(s.Ctx, id))
		s.gone(id, first, inner.ID(), left)
	})
}

func TestABatchEndsByItsMembers(t *testing.T) {
	tellStory(t, func(s *story) {
		s.batchIs(s.addBatch(errand.NewBatch("empty")), errand.Succeeded, errand.MemberCounts{}, 1)

		ok := s.Add("ok")
		failed, failedIDs := batchOf("ok", "fail", "cancelled")
		cancelled, cancelledIDs := batchOf("ok", "cancelled")
		some, _ := batchOf("ok")
		all := errand.NewBatch("all")
		for _, b := range []*errand.Batch{some, all} {
			b.Add(chore.With("never", errand.AfterFailure(ok)))
		}
		ruledOut := errand.NewBatch("ruled out", errand.AfterFailure(ok))
		ruledOut.Add(chore.With("never"))
		for _, b := range []*errand.Batch{failed, cancelled, some, all, ruledOut} {
			s.addBatch(b)
		}
		s.Add("mourn", errand.AfterFailure(failed.ID()))
		s.Check(errors.Join(s.Cancel(s.Ctx, failedIDs[2]), s.Cancel(s.Ctx, cancelledIDs[1])))
		s.Same("progress", s.Is(failed.ID(), errand.Awaiting).Progress, errand.Progress{Done: 1, Total: 3})

		s.worksInAnyOrder("ok", "ok", "ok", "ok", "fail", "mourn")
		s.batchIs(failed.ID(), errand.Failed, errand.MemberCounts{Total: 3, Succeeded: 1, Failed: 1, Cancelled: 1}, 1)
		s.batchIs(cancelled.ID(), errand.Cancelled, errand.MemberCounts{Total: 2, Succeeded: 1, Cancelled: 1}, 1)
		s.batchIs(some.ID(), errand.Succeeded, errand.MemberCounts{Total: 2, Succeeded: 1, Skipped: 1}, 1)
		s.batchIs(all.ID(), errand.Skipped, errand.MemberCounts{Total: 1, Skipped: 1}, 1)
		s.batchIs(ruledOut.ID(), errand.Skipped, errand.MemberCounts{Total: 1, Skipped: 1}, 1)
	})
}

func TestABatchIsCancelledAsAWhole(t *testing.T) {
	tellStory(t, func(s *story) {
		b, ids := batchOf("done", "hang")
		inner, _ := batchOf()
		later := inner.Add(chore.With("later", errand.Delay(time.Hour)))
		b.AddBatch(inner)
		id := s.addBatch(b)
		s.Serve(errand.ServerConfig{})
		s.Ends(ids[0], errand.Succeeded)
		s.reaches(ids[1], errand.Running)

		s.Check(s.Cancel(s.Ctx, id))
		s.Ends(id, errand.Cancelled)
		s.batchIs(id, errand.Cancelled, errand.MemberCounts{Total: 3, Succeeded: 1, Cancelled: 2}, 1)
		s.Is(later, errand.Cancelled)
	})
}

func TestRequeueingABatchRunsWhatFailedAndWhatThatSkipped(t *testing.T) {
	fragile := errand.Define[int]("fragile", errand.Retries(0))
	tellStory(t, func(s *story) {
		var mended atomic.Bool
		testrig.Handle(s.Rig, fragile, func(context.Context, int) error {
			s.Note("fragile")
			if !mended.Load() {
				return errors.New("broken")
			}
			return nil
		})
		b, _ := batchOf("sound")
		inner, _ := batchOf()
		inner.Add(chore.With("child", errand.After(inner.Add(fragile.With(0)))))
		b.AddBatch(inner)
		id := s.addBatch(b)
		after := s.Add("after", errand.After(id))
		s.worksInAnyOrder("sound", "fragile")
		s.Is(after, errand.Skipped)

		mended.Store(true)
		s.Same("the ID that runs", s.MustRequeue(id), id)
		s.Works("fragile", "child", "after")
		s.batchIs(id, errand.Succeeded, errand.MemberCounts{Total: 2, Succeeded: 2}, 2)
		_, err := s.Requeue(s.Ctx, id)
		s.Refuses(err, errand.ErrState, "no member to requeue")
	})
}

func TestABatchIsStoredOnce(t *testing.T) {
	tellStory(t, func(s *story) {
		fanOut := func() *errand.Batch {
			b := errand.NewBatch("fan-out", errand.IdempotencyKey("k"))
			b.Add(chore.With("keyed"))
			return b
		}
		keyed := fanOut()
		plain, _ := batchOf("plain")
		empty := errand.NewBatch("empty", errand.Delay(time.Hour))
		for range 2 {
			for _, b := range []*errand.Batch{keyed, plain, empty} {
				s.Same("the ID", s.addBatch(b), b.ID())
			}
			s.Same("the ID under a known key", s.addBatch(fanOut()), keyed.ID())
		}
		outer, _ := batchOf("never")
		outer.AddBatch(plain)
		_, err := s.EnqueueBatch(s.Ctx, outer)
		s.Refuses(err, errand.ErrInvalid, "already stored")
		plain.Add(chore.With("too late"))
		_, err = s.EnqueueBatch(s.Ctx, plain)
		s.Refuses(err, errand.ErrInvalid, "has grown", "InBatch")
		s.Same("jobs stored", s.Total(), 5)
		s.worksInAnyOrder("keyed", "plain")
	})
}

func TestAddingToAStoredBatchRefusesCycles(t *testing.T) {
	tellStory(t, func(s *story) {
		a, members := batchOf("a")
		b, _ := batchOf("b")
		s.addBatch(a)
		s.addBatch(b)
		grandchild := s.Add("grandchild", errand.After(s.Add("child", errand.After(a.ID()))))
		join := func(batch errand.ID, opts ...errand.Option) errand.Request {
			return chore.With("new", errand.InBatch(batch)).With(opts...)
		}
		refused := func(class error, why string, requests ...errand.Request) {
			s.T.Helper()
			_, err := s.EnqueueMany(s.Ctx, requests)
			s.Refuses(err, class, why)
		}
		refused(errand.ErrInvalid, "cycle", join(a.ID(), errand.After(a.ID())))
		refused(errand.ErrInvalid, "cycle", join(a.ID(), errand.After(grandchild)))
		refused(errand.ErrInvalid, "cycle", join(a.ID(), errand.After(b.ID())), join(b.ID(), errand.After(a.ID())))
		refused(errand.ErrInvalid, "Unique", join(a.ID(), errand.Unique("k")))
		refused(errand.ErrInvalid, "not a batch", join(grandchild))
		refused(errand.ErrNotFound, "no batch", join(errand.ID{9}))
		s.Same("jobs stored", s.Total(), 6)

		s.AddAll([]errand.Request{join(a.ID(), errand.After(members[0], b.ID())), chore.With("next", errand.After(a.ID()))})
		s.worksInAnyOrder("a", "b", "new", "child", "grandchild", "next")
		refused(errand.ErrState, "has ended", join(a.ID()))
	})
}

func TestABatchLargerThanAWrite(t *testing.T) {
	const members = 1100 // with their edges, more than one write or one follow-up takes
	tellStory(t, func(s *story) {
		gate := s.Add("gate", errand.Delay(time.Hour))
		build := func(more ...errand.Request) *errand.Batch {
			b := errand.NewBatch("large", errand.IdempotencyKey("k"))
			for _, r := range append(slices.Repeat([]errand.Request{chore.With("", errand.After(gate))}, members), more...) {
				b.Add(r)
			}
			return b
		}
		_, err := s.EnqueueBatch(s.Ctx, build(chore.With("", errand.After(errand.ID{9}))))
		s.Refuses(err, errand.ErrNotFound, "parent")
		s.Same("jobs after a refusal", s.Total(), 1)

		id := s.addBatch(build())
		s.Same("the ID of a repeat", s.addBatch(build()), id)
		s.Add("after", errand.After(id))
		s.Check(s.RunNow(s.Ctx, gate))
		ran := s.WorkWith(errand.ServerConfig{})
		s.Same("the runs, the first and the last", fmt.Sprint(len(ran), ran[0], ran[len(ran)-1]), fmt.Sprint(members+2, "gate", "after"))
		s.batchIs(id, errand.Succeeded, errand.MemberCounts{Total: members, Succeeded: members}, 1)
		s.Check(s.Delete(s.Ctx, id))
		s.Same("jobs and records left", []int{s.Total(), s.Records("job/"), s.Records("stage"), s.Records("follow/")}, []int{2, 0, 0, 0})
	})
}

func TestScenarioTwentyMembersEndAtOnceOnTwoServers(t *testing.T) {
	together := errand.Define[int]("together")
	tellStory(t, func(s *story) {
		var started sync.WaitGroup
		started.Add(20)
		all := make(chan struct{})
		go func() { started.Wait(); close(all) }()
		testrig.Handle(s.Rig, together, func(ctx context.Context, _ int) error {
			started.Done()
			select {
			case <-all:
				s.Note("member")
			case <-ctx.Done():
			}
			return ctx.Err()
		})
		b, _ := batchOf()
		for i := range 20 {
			b.Add(together.With(i))
		}
		after := s.Add("after", errand.After(s.addBatch(b)))
		s.serveTwice(errand.ServerConfig{Workers: 10})
		s.Ends(after, errand.Succeeded)
		s.Same("what ran", s.Noted(), append(slices.Repeat([]string{"member"}, 20), "after"))
		s.batchIs(b.ID(), errand.Succeeded, errand.MemberCounts{Total: 20, Succeeded: 20}, 1)
	})
}

func TestScenarioMembersEndWhileTheBatchIsStillGrowing(t *testing.T) {
	grow := errand.Define[int]("grow")
	tellStory(t, func(s *story) {
		client := s.Client
		testrig.Handle(s.Rig, grow, func(ctx context.Context, depth int) error {
			for range min(depth, 2) {
				id, err := client.Enqueue(ctx, grow.With(depth-1, errand.InBatch(errand.Current(ctx).Batch)))
				if err == nil && depth == 2 {
					_, err = client.Wait(ctx, id)
				}
				if err != nil {
					return errand.Permanent(err)
				}
			}
			s.Note("member")
			return nil
		})
		b, _ := batchOf()
		b.Add(grow.With(4))
		after := s.Add("after", errand.After(s.addBatch(b)))
		s.serveTwice(errand.ServerConfig{})
		s.Ends(after, errand.Succeeded)
		const members = 1 + 2 + 4 + 8 + 8
		s.Same("what ran", s.Noted(), append(slices.Repeat([]string{"member"}, members), "after"))
		s.batchIs(b.ID(), errand.Succeeded, errand.MemberCounts{Total: members, Succeeded: members}, 1)
	})
}

func TestScenarioRetentionIsShorterThanABatchTakes(t *testing.T) {
	gather := errand.Define[int]("gather")
	tellStory(t, func(s *story) {
		testrig.Handle(s.Rig, gather, func(ctx context.Context, _ int) error {
			parents, err := errand.Parents(ctx)
			if err != nil {
				return err
			}
			for _, member := range s.FindAll(errand.Filter{Batch: parents[0].ID}) {
				s.Note(string(member.Result))
			}
			return nil
		})
		b, _ := batchOf("early")
		b.Add(chore.With("late", errand.Delay(48*time.Hour)))
		after := s.MustEnqueue(gather.With(0, errand.After(s.addBatch(b)), errand.Delay(48*time.Hour)))
		for _, name := range []string{"early", "late"} {
			witness := s.Add("witness")
			s.worksInAnyOrder(name, "witness")
			s.Jump(24 * time.Hour)
			stop := s.Serve(errand.ServerConfig{Retention: errand.Retention{Age: time.Second}})
			s.Eventually("a sweep has passed", func() bool {
				_, err := s.Job(s.Ctx, witness)
				return errors.Is(err, errand.ErrNotFound)
			})
			stop()
			s.Jump(25 * time.Hour)
		}
		s.worksInAnyOrder(`"did early"`, `"did late"`)
		s.Is(after, errand.Succeeded)
	})
}

func TestAClientsFirstActionReachesAWholeBatch(t *testing.T) {
	tellStory(t, func(r *story) {
		batch := errand.NewBatch("import")
		for range 200 {
			batch.Add(errand.Define[int]("row").With(0))
		}
		id, err := r.EnqueueBatch(r.Ctx, batch)
		r.Check(err)
		r.Check(errand.NewClient(r.Store()).Cancel(r.Ctx, id))
		if j := r.MustJob(id); j.State != errand.Cancelled {
			r.T.Errorf("with no server, the batch is %s with %+v", j.State, j.Members)
		}
	})
}
