package errand_test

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
	s.t.Helper()
	id, err := s.EnqueueBatch(s.ctx, b)
	s.check(err)
	return id
}

// batchIs checks a batch's state, its counts and how often it has ended.
func (s *story) batchIs(id errand.ID, state errand.State, members errand.MemberCounts, ends int) {
	s.t.Helper()
	s.same("the batch's members", *s.is(id, state).Members, members)
	s.same("the batch's ends", len(slices.DeleteFunc(s.path(id), func(s errand.State) bool { return !s.Final() })), ends)
}

// worksInAnyOrder is works for jobs that have no order among them.
func (s *story) worksInAnyOrder(want ...string) {
	s.t.Helper()
	s.same("what ran", slices.Sorted(slices.Values(s.workWith(errand.ServerConfig{}))), slices.Sorted(slices.Values(want)))
}

// serveTwice starts two servers that share nothing but the store.
func (s *story) serveTwice(config errand.ServerConfig) {
	s.serve(config)
	own := s.Client
	s.Client = s.elsewhere()
	s.serve(config)
	s.Client = own
}

func TestABatchRunsAGraphBetweenItsParentAndItsContinuation(t *testing.T) {
	tellStory(t, func(s *story) {
		outer := errand.NewBatch("outer", errand.After(s.add("before", errand.Delay(time.Hour))))
		first := outer.Add(chore.With("first"))
		inner := errand.NewBatch("inner", errand.After(first))
		left := inner.Add(chore.With("left"))
		inner.Add(chore.With("right", errand.After(left)))
		outer.Add(chore.With("last", errand.After(first, outer.AddBatch(inner))))
		id := s.addBatch(outer)
		s.add("after", errand.After(id))
		s.works()
		s.batchIs(id, errand.Awaiting, errand.MemberCounts{Total: 3}, 0)

		s.jump(time.Hour)
		s.works("before", "first", "left", "right", "last", "after")
		s.batchIs(id, errand.Succeeded, errand.MemberCounts{Total: 3, Succeeded: 3}, 1)
		s.batchIs(inner.ID(), errand.Succeeded, errand.MemberCounts{Total: 2, Succeeded: 2}, 1)
		s.check(s.Delete(s.ctx, id))
		s.gone(id, first, inner.ID(), left)
	})
}

func TestABatchEndsByItsMembers(t *testing.T) {
	tellStory(t, func(s *story) {
		s.batchIs(s.addBatch(errand.NewBatch("empty")), errand.Succeeded, errand.MemberCounts{}, 1)

		ok := s.add("ok")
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
		s.add("mourn", errand.AfterFailure(failed.ID()))
		s.check(errors.Join(s.Cancel(s.ctx, failedIDs[2]), s.Cancel(s.ctx, cancelledIDs[1])))
		s.same("progress", s.is(failed.ID(), errand.Awaiting).Progress, errand.Progress{Done: 1, Total: 3})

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
		s.serve(errand.ServerConfig{})
		s.ends(ids[0], errand.Succeeded)
		s.reaches(ids[1], errand.Running)

		s.check(s.Cancel(s.ctx, id))
		s.ends(id, errand.Cancelled)
		s.batchIs(id, errand.Cancelled, errand.MemberCounts{Total: 3, Succeeded: 1, Cancelled: 2}, 1)
		s.is(later, errand.Cancelled)
	})
}

func TestRequeueingABatchRunsWhatFailedAndWhatThatSkipped(t *testing.T) {
	fragile := errand.Define[int]("fragile", errand.Retries(0))
	tellStory(t, func(s *story) {
		var mended atomic.Bool
		storyHandles(s, fragile, func(context.Context, int) error {
			s.note("fragile")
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
		after := s.add("after", errand.After(id))
		s.worksInAnyOrder("sound", "fragile")
		s.is(after, errand.Skipped)

		mended.Store(true)
		s.same("the ID that runs", s.requeue(id), id)
		s.works("fragile", "child", "after")
		s.batchIs(id, errand.Succeeded, errand.MemberCounts{Total: 2, Succeeded: 2}, 2)
		_, err := s.Requeue(s.ctx, id)
		s.refuses(err, errand.ErrState, "no member to requeue")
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
				s.same("the ID", s.addBatch(b), b.ID())
			}
			s.same("the ID under a known key", s.addBatch(fanOut()), keyed.ID())
		}
		outer, _ := batchOf("never")
		outer.AddBatch(plain)
		_, err := s.EnqueueBatch(s.ctx, outer)
		s.refuses(err, errand.ErrInvalid, "already stored")
		plain.Add(chore.With("too late"))
		_, err = s.EnqueueBatch(s.ctx, plain)
		s.refuses(err, errand.ErrInvalid, "has grown", "InBatch")
		s.same("jobs stored", s.total(), 5)
		s.worksInAnyOrder("keyed", "plain")
	})
}

func TestABadBatchIsRefusedAndNothingIsStored(t *testing.T) {
	tellStory(t, func(s *story) {
		refused := func(class error, why string, spoil func(b *errand.Batch)) {
			s.t.Helper()
			b, _ := batchOf("sound")
			spoil(b)
			_, err := s.EnqueueBatch(s.ctx, b)
			s.refuses(err, class, why)
		}
		refused(errand.ErrInvalid, "Unique", func(b *errand.Batch) { b.Add(chore.With("", errand.Unique("k"))) })
		refused(errand.ErrInvalid, "Debounce", func(b *errand.Batch) { b.Add(chore.With("", errand.Debounce("k", 1e9))) })
		refused(errand.ErrInvalid, "cycle", func(b *errand.Batch) { b.Add(chore.With("", errand.After(b.ID()))) })
		refused(errand.ErrInvalid, "cycle", func(b *errand.Batch) { b.AddBatch(b) })
		refused(errand.ErrInvalid, "cycle", func(b *errand.Batch) {
			inner, _ := batchOf()
			inner.Add(chore.With("", errand.AfterEnd(b.Add(chore.With("", errand.After(inner.ID()))))))
			b.AddBatch(inner)
		})
		refused(errand.ErrNotFound, "parent", func(b *errand.Batch) { b.Add(chore.With("", errand.After(errand.ID{9}))) })
		s.same("jobs stored", s.total(), 0)
	})
}

func TestAddingToAStoredBatchRefusesCycles(t *testing.T) {
	tellStory(t, func(s *story) {
		a, members := batchOf("a")
		b, _ := batchOf("b")
		s.addBatch(a)
		s.addBatch(b)
		grandchild := s.add("grandchild", errand.After(s.add("child", errand.After(a.ID()))))
		join := func(batch errand.ID, opts ...errand.Option) errand.Request {
			return chore.With("new", errand.InBatch(batch)).With(opts...)
		}
		refused := func(class error, why string, requests ...errand.Request) {
			s.t.Helper()
			_, err := s.EnqueueMany(s.ctx, requests)
			s.refuses(err, class, why)
		}
		refused(errand.ErrInvalid, "cycle", join(a.ID(), errand.After(a.ID())))
		refused(errand.ErrInvalid, "cycle", join(a.ID(), errand.After(grandchild)))
		refused(errand.ErrInvalid, "cycle", join(a.ID(), errand.After(b.ID())), join(b.ID(), errand.After(a.ID())))
		refused(errand.ErrInvalid, "Unique", join(a.ID(), errand.Unique("k")))
		refused(errand.ErrInvalid, "not a batch", join(grandchild))
		refused(errand.ErrNotFound, "no batch", join(errand.ID{9}))
		s.same("jobs stored", s.total(), 6)

		s.addAll([]errand.Request{join(a.ID(), errand.After(members[0], b.ID())), chore.With("next", errand.After(a.ID()))})
		s.worksInAnyOrder("a", "b", "new", "child", "grandchild", "next")
		refused(errand.ErrState, "has ended", join(a.ID()))
	})
}

func TestABatchLargerThanAWrite(t *testing.T) {
	const members = 1100 // with their edges, more than one write or one follow-up takes
	tellStory(t, func(s *story) {
		gate := s.add("gate", errand.Delay(time.Hour))
		build := func(more ...errand.Request) *errand.Batch {
			b := errand.NewBatch("large", errand.IdempotencyKey("k"))
			for _, r := range append(slices.Repeat([]errand.Request{chore.With("", errand.After(gate))}, members), more...) {
				b.Add(r)
			}
			return b
		}
		_, err := s.EnqueueBatch(s.ctx, build(chore.With("", errand.After(errand.ID{9}))))
		s.refuses(err, errand.ErrNotFound, "parent")
		s.same("jobs after a refusal", s.total(), 1)

		id := s.addBatch(build())
		s.same("the ID of a repeat", s.addBatch(build()), id)
		s.add("after", errand.After(id))
		s.check(s.RunNow(s.ctx, gate))
		ran := s.workWith(errand.ServerConfig{})
		s.same("the runs, the first and the last", fmt.Sprint(len(ran), ran[0], ran[len(ran)-1]), fmt.Sprint(members+2, "gate", "after"))
		s.batchIs(id, errand.Succeeded, errand.MemberCounts{Total: members, Succeeded: members}, 1)
		s.check(s.Delete(s.ctx, id))
		s.same("jobs and records left", []int{s.total(), s.records("job/"), s.records("stage"), s.records("follow/")}, []int{2, 0, 0, 0})
	})
}

func TestScenarioTwentyMembersEndAtOnceOnTwoServers(t *testing.T) {
	together := errand.Define[int]("together")
	tellStory(t, func(s *story) {
		var started sync.WaitGroup
		started.Add(20)
		all := make(chan struct{})
		go func() { started.Wait(); close(all) }()
		storyHandles(s, together, func(ctx context.Context, _ int) error {
			started.Done()
			select {
			case <-all:
				s.note("member")
			case <-ctx.Done():
			}
			return ctx.Err()
		})
		b, _ := batchOf()
		for i := range 20 {
			b.Add(together.With(i))
		}
		after := s.add("after", errand.After(s.addBatch(b)))
		s.serveTwice(errand.ServerConfig{Workers: 10})
		s.ends(after, errand.Succeeded)
		s.same("what ran", s.noted(), append(slices.Repeat([]string{"member"}, 20), "after"))
		s.batchIs(b.ID(), errand.Succeeded, errand.MemberCounts{Total: 20, Succeeded: 20}, 1)
	})
}

func TestScenarioMembersEndWhileTheBatchIsStillGrowing(t *testing.T) {
	grow := errand.Define[int]("grow")
	tellStory(t, func(s *story) {
		client := s.Client
		storyHandles(s, grow, func(ctx context.Context, depth int) error {
			for range min(depth, 2) {
				id, err := client.Enqueue(ctx, grow.With(depth-1, errand.InBatch(errand.Current(ctx).Batch)))
				if err == nil && depth == 2 {
					_, err = client.Wait(ctx, id)
				}
				if err != nil {
					return errand.Permanent(err)
				}
			}
			s.note("member")
			return nil
		})
		b, _ := batchOf()
		b.Add(grow.With(4))
		after := s.add("after", errand.After(s.addBatch(b)))
		s.serveTwice(errand.ServerConfig{})
		s.ends(after, errand.Succeeded)
		const members = 1 + 2 + 4 + 8 + 8
		s.same("what ran", s.noted(), append(slices.Repeat([]string{"member"}, members), "after"))
		s.batchIs(b.ID(), errand.Succeeded, errand.MemberCounts{Total: members, Succeeded: members}, 1)
	})
}

func TestScenarioRetentionIsShorterThanABatchTakes(t *testing.T) {
	gather := errand.Define[int]("gather")
	tellStory(t, func(s *story) {
		storyHandles(s, gather, func(ctx context.Context, _ int) error {
			parents, err := errand.Parents(ctx)
			if err != nil {
				return err
			}
			for _, member := range s.find(errand.Filter{Batch: parents[0].ID}) {
				s.note(string(member.Result))
			}
			return nil
		})
		b, _ := batchOf("early")
		b.Add(chore.With("late", errand.Delay(48*time.Hour)))
		after := s.enqueue(gather.With(0, errand.After(s.addBatch(b)), errand.Delay(48*time.Hour)))
		for _, name := range []string{"early", "late"} {
			witness := s.add("witness")
			s.worksInAnyOrder(name, "witness")
			s.jump(24 * time.Hour)
			stop := s.serve(errand.ServerConfig{Retention: errand.Retention{Age: time.Second}})
			s.eventually("a sweep has passed", func() bool {
				_, err := s.Job(s.ctx, witness)
				return errors.Is(err, errand.ErrNotFound)
			})
			stop()
			s.jump(25 * time.Hour)
		}
		s.worksInAnyOrder(`"did early"`, `"did late"`)
		s.is(after, errand.Succeeded)
	})
}

func TestAClientsFirstActionReachesAWholeBatch(t *testing.T) {
	onEveryStore(t, func(t *testing.T, r *rig) {
		batch := errand.NewBatch("import")
		for range 200 {
			batch.Add(errand.Define[int]("row").With(0))
		}
		id, err := r.EnqueueBatch(r.ctx, batch)
		r.check(err)
		r.check(errand.NewClient(r.Store()).Cancel(r.ctx, id))
		if j := r.job(id); j.State != errand.Cancelled {
			t.Errorf("with no server, the batch is %s with %+v", j.State, j.Members)
		}
	})
}
