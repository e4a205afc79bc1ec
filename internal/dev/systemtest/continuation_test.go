package systemtest

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testrig"
)

func TestEachConditionMeetsEachEnd(t *testing.T) {
	tellStory(t, func(s *story) {
		hold := errand.Delay(time.Hour)
		done, failed, cancelled := s.Add("done", hold), s.Add("fail", hold), s.Add("cancelled", hold)
		skipped := s.Add("skipped", errand.After(cancelled))
		want := map[errand.ID]errand.State{}
		addChildren := func() {
			for _, parent := range []errand.ID{done, failed, cancelled, skipped} {
				runsIf := map[bool]errand.State{true: errand.Succeeded, false: errand.Skipped}
				want[s.Add("", errand.After(parent))] = runsIf[parent == done]
				want[s.Add("", errand.AfterFailure(parent))] = runsIf[parent == failed]
				want[s.Add("", errand.AfterEnd(parent))] = errand.Succeeded
			}
		}
		addChildren()
		s.Works()
		s.Same("awaiting", s.Total(errand.Awaiting), 13)
		s.Check(s.Cancel(s.Ctx, cancelled))
		s.Jump(2 * time.Hour)
		s.WorkWith(errand.ServerConfig{})
		addChildren() // of parents that have ended
		s.WorkWith(errand.ServerConfig{})
		for id, state := range want {
			if job := s.Is(id, state); state == errand.Skipped {
				s.Says(s.reason(id), job.Parents[0].String(), "runs only after")
			}
		}
	})
}

func TestAChildWaitsForAllParentsAndReadsThem(t *testing.T) {
	tellStory(t, func(s *story) {
		join := errand.Define[int]("join")
		testrig.Handle(s.Rig, join, func(ctx context.Context, _ int) error {
			parents, err := errand.Parents(ctx)
			for _, p := range parents {
				s.Note(fmt.Sprintf("%s %s%s", p.State, p.Result, p.Error))
			}
			return err
		})
		a, failed, deleted := s.Add("a"), s.Add("fail"), s.Add("deleted")
		flaky := s.Add("flaky", errand.Retries(1), errand.Backoff(10*time.Hour, 10*time.Hour))
		child := s.MustEnqueue(join.With(0, errand.AfterFailure(flaky, failed), errand.After(a, deleted, a), errand.Delay(time.Hour)))
		s.Says(s.MustJob(child).WaitingFor, flaky.String()+" to fail, and 3 more")
		s.Works("a", "fail", "deleted", "flaky")
		s.Check(s.Delete(s.Ctx, deleted))
		s.Is(child, errand.Awaiting)

		s.Jump(12 * time.Hour)
		s.Works("flaky")
		s.Same("the delay counts from the last parent's end", s.Is(child, errand.Scheduled).RunAt, s.MustJob(flaky).Changed.Add(time.Hour))
		s.Jump(2 * time.Hour)
		s.Works("failed flaky slipped", "failed fail broke", `succeeded "did a"`)
	})
}

func TestRequeueingAParentBringsBackWhatItSkipped(t *testing.T) {
	tellStory(t, func(s *story) {
		first, second := s.Add("first"), s.Add("second")
		child := s.Add("child", errand.After(first, second))
		grandchild, dropped := s.Add("grandchild", errand.After(child)), s.Add("dropped", errand.After(first))
		for _, id := range []errand.ID{dropped, first, second} {
			s.Check(s.Cancel(s.Ctx, id))
		}
		s.Is(grandchild, errand.Skipped)
		_, err := s.Requeue(s.Ctx, child)
		s.Refuses(err, errand.ErrState, "requeue the parent")

		s.MustRequeue(first)
		s.Works("first")
		s.Says(s.reason(child), second.String())
		s.Is(grandchild, errand.Skipped)
		s.MustRequeue(second)
		s.Is(grandchild, errand.Awaiting)
		s.Works("second", "child", "grandchild")
		s.Is(dropped, errand.Cancelled)
	})
}

func TestAParentWithThousandsOfChildren(t *testing.T) {
	tellStory(t, func(s *story) {
		const n = 2100
		parent := s.Add("parent")
		s.AddAll(slices.Repeat([]errand.Request{errand.Define[int]("unhandled").With(0, errand.After(parent))}, n))
		s.Works("parent")
		s.Same("children let go", s.Total(errand.Enqueued), n)
		s.Check(s.Delete(s.Ctx, parent))
		s.Same("jobs and records left", []int{s.Total(), s.Records("job/") + s.Records("follow/")}, []int{n, 0})
	})
}

func TestChildrenAddedAsTheirParentRunsAndEnds(t *testing.T) {
	tellStory(t, func(s *story) {
		forking := errand.Define[int]("forking")
		testrig.Handle(s.Rig, forking, func(ctx context.Context, _ int) error {
			_, err := s.Enqueue(ctx, chore.With("from inside", errand.After(errand.Current(ctx).ID)))
			return err
		})
		s.Serve(errand.ServerConfig{})
		s.Serve(errand.ServerConfig{})
		const rounds = 10
		for range rounds {
			parent := s.MustEnqueue(forking.With(0))
			for range 3 {
				s.Add("from outside", errand.After(parent))
			}
		}
		s.Eventually("all have succeeded", func() bool { return s.Total(errand.Succeeded) == 5*rounds })
		s.Same("runs of children", len(s.Noted()), 4*rounds)
	})
}
