package errand_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/errand/errand"
)

func TestEachConditionMeetsEachEnd(t *testing.T) {
	tellStory(t, func(s *story) {
		hold := errand.Delay(time.Hour)
		done, failed, cancelled := s.add("done", hold), s.add("fail", hold), s.add("cancelled", hold)
		skipped := s.add("skipped", errand.After(cancelled))
		want := map[errand.ID]errand.State{}
		addChildren := func() {
			for _, parent := range []errand.ID{done, failed, cancelled, skipped} {
				runsIf := map[bool]errand.State{true: errand.Succeeded, false: errand.Skipped}
				want[s.add("", errand.After(parent))] = runsIf[parent == done]
				want[s.add("", errand.AfterFailure(parent))] = runsIf[parent == failed]
				want[s.add("", errand.AfterEnd(parent))] = errand.Succeeded
			}
		}
		addChildren()
		s.works()
		s.same("awaiting", s.total(errand.Awaiting), 13)
		s.check(s.Cancel(s.ctx, cancelled))
		s.jump(2 * time.Hour)
		s.workWith(errand.ServerConfig{})
		addChildren() // of parents that have ended
		s.workWith(errand.ServerConfig{})
		for id, state := range want {
			if job := s.is(id, state); state == errand.Skipped {
				s.says(s.reason(id), job.Parents[0].String(), "runs only after")
			}
		}
	})
}

func TestAChildWaitsForAllParentsAndReadsThem(t *testing.T) {
	tellStory(t, func(s *story) {
		join := errand.Define[int]("join")
		storyHandles(s, join, func(ctx context.Context, _ int) error {
			parents, err := errand.Parents(ctx)
			for _, p := range parents {
				s.note(fmt.Sprintf("%s %s%s", p.State, p.Result, p.Error))
			}
			return err
		})
		a, failed, deleted := s.add("a"), s.add("fail"), s.add("deleted")
		flaky := s.add("flaky", errand.Retries(1), errand.Backoff(10*time.Hour, 10*time.Hour))
		child := s.enqueue(join.With(0, errand.AfterFailure(flaky, failed), errand.After(a, deleted, a), errand.Delay(time.Hour)))
		s.says(s.job(child).WaitingFor, flaky.String()+" to fail, and 3 more")
		s.works("a", "fail", "deleted", "flaky")
		s.check(s.Delete(s.ctx, deleted))
		s.is(child, errand.Awaiting)

		s.jump(12 * time.Hour)
		s.works("flaky")
		s.same("the delay counts from the last parent's end", s.is(child, errand.Scheduled).RunAt, s.job(flaky).Changed.Add(time.Hour))
		s.jump(2 * time.Hour)
		s.works("failed flaky slipped", "failed fail broke", `succeeded "did a"`)
	})
}

func TestRequeueingAParentBringsBackWhatItSkipped(t *testing.T) {
	tellStory(t, func(s *story) {
		first, second := s.add("first"), s.add("second")
		child := s.add("child", errand.After(first, second))
		grandchild, dropped := s.add("grandchild", errand.After(child)), s.add("dropped", errand.After(first))
		for _, id := range []errand.ID{dropped, first, second} {
			s.check(s.Cancel(s.ctx, id))
		}
		s.is(grandchild, errand.Skipped)
		_, err := s.Requeue(s.ctx, child)
		s.refuses(err, errand.ErrState, "requeue the parent")

		s.requeue(first)
		s.works("first")
		s.says(s.reason(child), second.String())
		s.is(grandchild, errand.Skipped)
		s.requeue(second)
		s.is(grandchild, errand.Awaiting)
		s.works("second", "child", "grandchild")
		s.is(dropped, errand.Cancelled)
	})
}

func TestAParentWithThousandsOfChildren(t *testing.T) {
	tellStory(t, func(s *story) {
		const n = 2100
		parent := s.add("parent")
		s.addAll(slices.Repeat([]errand.Request{errand.Define[int]("unhandled").With(0, errand.After(parent))}, n))
		s.works("parent")
		s.same("children let go", s.total(errand.Enqueued), n)
		s.check(s.Delete(s.ctx, parent))
		s.same("jobs and records left", []int{s.total(), s.records("job/") + s.records("follow/")}, []int{n, 0})
	})
}

func TestChildrenAddedAsTheirParentRunsAndEnds(t *testing.T) {
	tellStory(t, func(s *story) {
		forking := errand.Define[int]("forking")
		storyHandles(s, forking, func(ctx context.Context, _ int) error {
			_, err := s.Enqueue(ctx, chore.With("from inside", errand.After(errand.Current(ctx).ID)))
			return err
		})
		s.serve(errand.ServerConfig{})
		s.serve(errand.ServerConfig{})
		const rounds = 10
		for range rounds {
			parent := s.enqueue(forking.With(0))
			for range 3 {
				s.add("from outside", errand.After(parent))
			}
		}
		s.eventually("all have succeeded", func() bool { return s.total(errand.Succeeded) == 5*rounds })
		s.same("runs of children", len(s.noted()), 4*rounds)
	})
}
